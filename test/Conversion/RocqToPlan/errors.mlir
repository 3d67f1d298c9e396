// RUN: rocq-opt %s --rocq-set-target=target=gfx942 --convert-rocq-to-block --split-input-file --verify-diagnostics

// expected-error @+1 {{expected one function, but found 0}}
module {}

// -----

// expected-error @+1 {{it must have one block}}
func.func private @declaration(tensor<8xf32>) -> tensor<8xf32>

// -----

// expected-error @+1 {{must take ranked tensors and numbers, and return ranked tensors, not 'f32'; a tensor of rank 0 holds a number}}
func.func @scalar(%x: f32) -> f32 {
  return %x : f32
}

// -----

// expected-error @+1 {{the elements must be f8E4M3FN, f8E4M3FNUZ, f8E5M2, f16, bf16, f32, f64}}
func.func @element(%x: tensor<8xcomplex<f32>>) -> tensor<8xcomplex<f32>> {
  return %x : tensor<8xcomplex<f32>>
}

// -----

// expected-error @+1 {{must each be below 2^31}}
func.func @too_long(%x: tensor<2147483648xi8>) -> tensor<2147483648xi8> {
  return %x : tensor<2147483648xi8>
}

// -----

func.func @not_fused(%x: tensor<8xf32>) -> tensor<8xf32> {
  // expected-error @+1 {{cannot be compiled outside a rocq.fused; run --rocq-fuse first}}
  %y = arith.negf %x : tensor<8xf32>
  return %y : tensor<8xf32>
}

// -----

func.func @unknown_op(%x: tensor<8xf32>) -> tensor<16xf32> {
  // expected-error @+1 {{'tensor.concat' op cannot be compiled}}
  %y = tensor.concat dim(0) %x, %x : (tensor<8xf32>, tensor<8xf32>) -> tensor<16xf32>
  return %y : tensor<16xf32>
}

// -----

func.func @yields_an_argument(%x: tensor<8xf32>) -> tensor<8xf32> {
  // expected-error @+1 {{must yield distinct values that it computes}}
  %y = rocq.fused -> tensor<8xf32> {
    rocq.yield %x : tensor<8xf32>
  }
  return %y : tensor<8xf32>
}

// -----

func.func @not_one_kernel(%x: tensor<8x64xf32>) -> !rocq.tensor<8x64, nvfp4> {
  %y = rocq.fused -> !rocq.tensor<8x64, nvfp4> {
    // expected-error @+1 {{cannot share a kernel with the ops after it}}
    %negated = arith.negf %x : tensor<8x64xf32>
    %q = rocq.quantize %negated : tensor<8x64xf32> -> !rocq.tensor<8x64, nvfp4>
    rocq.yield %q : !rocq.tensor<8x64, nvfp4>
  }
  return %y : !rocq.tensor<8x64, nvfp4>
}

// -----

func.func @ordered_reduction(%x: tensor<8x64xf32>, %start: tensor<8xf32>) -> tensor<8xf32> {
  %y = rocq.fused -> tensor<8xf32> {
    // expected-error @+1 {{result 0 is not reduced by one add, multiply, minimum, maximum or bitwise op}}
    %rest = linalg.reduce { arith.subf } ins(%x : tensor<8x64xf32>) outs(%start : tensor<8xf32>) dimensions = [1]
    rocq.yield %rest : tensor<8xf32>
  }
  return %y : tensor<8xf32>
}

// -----

func.func @control_flow_in_a_body(%x: tensor<8xi1>) -> tensor<8xi1> {
  %y = rocq.fused -> tensor<8xi1> {
    %same = linalg.map ins(%x : tensor<8xi1>) outs(%x : tensor<8xi1>) (%bit: i1, %_: i1) {
      // expected-error @+1 {{'scf.if' op cannot be compiled into a kernel}}
      scf.if %bit {}
      linalg.yield %bit : i1
    }
    rocq.yield %same : tensor<8xi1>
  }
  return %y : tensor<8xi1>
}
