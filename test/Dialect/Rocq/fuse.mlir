// RUN: rocq-opt %s --rocq-fuse --split-input-file --verify-diagnostics | FileCheck %s

!x = tensor<?x64xbf16>
!w = !rocq.tensor<32x64, mxfp4>
!y = tensor<?x32xf32>

// CHECK-LABEL: @gate_up_and_quantize
// CHECK:      rocq.fused -> !rocq.tensor<?x32, mxfp6_e2m3> {
// CHECK-NEXT:   rocq.matmul
// CHECK-NEXT:   rocq.matmul
// CHECK-NEXT:   arith.mulf
// CHECK-NEXT:   rocq.quantize
// CHECK-NEXT:   rocq.yield
func.func @gate_up_and_quantize(%x: !x, %g: !w, %u: !w) -> !rocq.tensor<?x32, mxfp6_e2m3> {
  %gate = rocq.matmul %x, %g : !x, !w -> !y
  %up = rocq.matmul %x, %u : !x, !w -> !y
  %y = arith.mulf %gate, %up : !y
  %q = rocq.quantize %y : !y -> !rocq.tensor<?x32, mxfp6_e2m3>
  return %q : !rocq.tensor<?x32, mxfp6_e2m3>
}

// CHECK-LABEL: @a_scale_per_row_needs_its_own_kernel
// CHECK:      rocq.fused -> tensor<?x32xf32> {
// CHECK-NEXT:   rocq.matmul
// CHECK-NEXT:   rocq.matmul
// CHECK-NEXT:   arith.mulf
// CHECK:      rocq.fused -> !rocq.tensor<?x32, fp8> {
// CHECK-NEXT:   rocq.quantize
func.func @a_scale_per_row_needs_its_own_kernel(%x: !x, %g: !w, %u: !w) -> !rocq.tensor<?x32, fp8> {
  %gate = rocq.matmul %x, %g : !x, !w -> !y
  %up = rocq.matmul %x, %u : !x, !w -> !y
  %y = arith.mulf %gate, %up : !y
  %q = rocq.quantize %y : !y -> !rocq.tensor<?x32, fp8>
  return %q : !rocq.tensor<?x32, fp8>
}

// CHECK-LABEL: @nothing_joins_in_front_of_a_matmul
// CHECK:      rocq.fused
// CHECK-NEXT:   arith.negf
// CHECK:      rocq.fused
// CHECK-NEXT:   rocq.matmul
func.func @nothing_joins_in_front_of_a_matmul(%x: !x, %w: !w) -> !y {
  %negated = arith.negf %x : !x
  %y = rocq.matmul %negated, %w : !x, !w -> !y
  return %y : !y
}

// CHECK-LABEL: @matmuls_of_different_activations_stay_apart
// CHECK:      rocq.fused
// CHECK-NEXT:   rocq.matmul
// CHECK-NEXT:   rocq.yield
// CHECK:      rocq.fused
// CHECK-NEXT:   rocq.matmul
// CHECK-NEXT:   arith.addf
func.func @matmuls_of_different_activations_stay_apart(%a: !x, %b: !x, %w: !w) -> !y {
  %first = rocq.matmul %a, %w : !x, !w -> !y
  %second = rocq.matmul %b, %w : !x, !w -> !y
  %y = arith.addf %first, %second : !y
  return %y : !y
}

// CHECK-LABEL: @a_value_used_outside_is_yielded_too
// CHECK:      rocq.fused -> tensor<?x32xf32>, tensor<?x32xf32> {
// CHECK-NEXT:   %[[PRODUCT:.*]] = rocq.matmul
// CHECK-NEXT:   %[[POWER:.*]] = math.exp
// CHECK-NEXT:   rocq.yield %[[PRODUCT]], %[[POWER]]
func.func @a_value_used_outside_is_yielded_too(%x: !x, %w: !w) -> (!y, !y) {
  %y = rocq.matmul %x, %w : !x, !w -> !y
  %power = math.exp %y : !y
  return %y, %power : !y, !y
}

// -----

!x = tensor<8x64xf32>

// CHECK-LABEL: @a_row_total_stays_with_its_users
// CHECK:      rocq.fused
// CHECK-NEXT:   linalg.fill
// CHECK-NEXT:   linalg.reduce
// CHECK-NEXT:   linalg.broadcast
// CHECK-NEXT:   arith.divf
// CHECK-NEXT:   rocq.quantize
func.func @a_row_total_stays_with_its_users(%x: !x) -> !rocq.tensor<8x64, fp8> {
  %zeros = arith.constant dense<0.0> : tensor<8xf32>
  %sum = linalg.reduce { arith.addf } ins(%x : !x) outs(%zeros : tensor<8xf32>) dimensions = [1]
  %sums = linalg.broadcast ins(%sum : tensor<8xf32>) outs(%x : !x) dimensions = [1]
  %y = arith.divf %x, %sums : !x
  %q = rocq.quantize %y : !x -> !rocq.tensor<8x64, fp8>
  return %q : !rocq.tensor<8x64, fp8>
}

// CHECK-LABEL: @a_scale_per_tensor_reads_memory
// CHECK:      rocq.fused
// CHECK-NEXT:   arith.negf
// CHECK:      rocq.fused
// CHECK-NEXT:   rocq.quantize
func.func @a_scale_per_tensor_reads_memory(%x: !x) -> !rocq.tensor<8x64, fp8_tensor> {
  %y = arith.negf %x : !x
  %q = rocq.quantize %y : !x -> !rocq.tensor<8x64, fp8_tensor>
  return %q : !rocq.tensor<8x64, fp8_tensor>
}

// -----

func.func @rejects_a_size_from_data(%count: tensor<i32>) -> tensor<?xf32> {
  %number = tensor.extract %count[] : tensor<i32>
  %size = arith.index_cast %number : i32 to index
  // expected-error @+1 {{dimension 0 of its result does not follow from the arguments' shapes}}
  %y = tensor.empty(%size) : tensor<?xf32>
  return %y : tensor<?xf32>
}

// -----

func.func @rejects_sizes_that_cannot_agree(%x: tensor<?xf32>) -> tensor<?xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %size = tensor.dim %x, %c0 : tensor<?xf32>
  %less = arith.subi %size, %c1 : index
  %tail = tensor.extract_slice %x[1] [%less] [1] : tensor<?xf32> to tensor<?xf32>
  // expected-error @+1 {{needs the sizes s0 and s0 - 1 to be equal}}
  %y = arith.addf %x, %tail : tensor<?xf32>
  return %y : tensor<?xf32>
}

// -----

// expected-error @+1 {{it must have one block}}
func.func @rejects_branches(%x: tensor<8xf32>) -> tensor<8xf32> {
  cf.br ^next
^next:
  return %x : tensor<8xf32>
}
