// RUN: rocq-opt %s --resolve-ranked-shaped-type-result-dims | FileCheck %s

// CHECK-LABEL: @chain
// CHECK:       %[[ROWS:.*]] = tensor.dim %arg0
// CHECK:       %[[ALL:.*]] = affine.apply #{{.*}}[%[[ROWS]]]
// CHECK:       return %[[ALL]]
func.func @chain(%x: tensor<?x64xf16>, %w: !rocq.tensor<32x64, mxfp4>) -> index {
  %first = arith.constant 0 : index
  %h = rocq.hadamard %x block 32 : tensor<?x64xf16>
  %q = rocq.quantize %h : tensor<?x64xf16> -> !rocq.tensor<?x64, mxfp4>
  %y = rocq.matmul %q, %w : !rocq.tensor<?x64, mxfp4>, !rocq.tensor<32x64, mxfp4> -> tensor<?x32xf16>
  %all = rocq.all_gather %y ranks = 4 : tensor<?x32xf16> -> tensor<?x32xf16>
  %rows = tensor.dim %all, %first : tensor<?x32xf16>
  return %rows : index
}

// CHECK-LABEL: @quantized_argument
// CHECK:       %[[PARTS:.*]]:2 = rocq.disassemble %arg0
// CHECK:       tensor.dim %[[PARTS]]#0
func.func @quantized_argument(%q: !rocq.tensor<?x64, mxfp4>) -> index {
  %first = arith.constant 0 : index
  %x = rocq.dequantize %q : !rocq.tensor<?x64, mxfp4> -> tensor<?x64xf32>
  %rows = tensor.dim %x, %first : tensor<?x64xf32>
  return %rows : index
}
