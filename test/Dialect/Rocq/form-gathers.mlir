// RUN: rocq-opt %s --rocq-form-gathers --split-input-file | FileCheck %s

// CHECK-LABEL: @embedding
// CHECK-NOT:   rocq.dequantize
// CHECK:       rocq.gather_rows %arg1
// CHECK-NOT:   tensor.extract
func.func @embedding(%ids: tensor<3xi32>, %table: !rocq.tensor<999x256, q6_k>) -> tensor<3x256xf16> {
  %all = rocq.dequantize %table : !rocq.tensor<999x256, q6_k> -> tensor<999x256xf16>
  %empty = tensor.empty() : tensor<3x256xf16>
  %y = linalg.generic {indexing_maps = [affine_map<(t, k) -> (t)>, affine_map<(t, k) -> (t, k)>],
                       iterator_types = ["parallel", "parallel"]}
      ins(%ids : tensor<3xi32>) outs(%empty : tensor<3x256xf16>) {
  ^bb0(%id: i32, %out: f16):
    %k = linalg.index 1 : index
    %row = arith.index_cast %id : i32 to index
    %value = tensor.extract %all[%row, %k] : tensor<999x256xf16>
    linalg.yield %value : f16
  } -> tensor<3x256xf16>
  return %y : tensor<3x256xf16>
}

// -----

// CHECK-LABEL: @not_whole_rows
// CHECK:       rocq.dequantize
// CHECK:       tensor.extract
func.func @not_whole_rows(%ids: tensor<3xi32>, %table: !rocq.tensor<999x256, q6_k>) -> tensor<3x256xf16> {
  %all = rocq.dequantize %table : !rocq.tensor<999x256, q6_k> -> tensor<999x256xf16>
  %empty = tensor.empty() : tensor<3x256xf16>
  %y = linalg.generic {indexing_maps = [affine_map<(t, k) -> (t)>, affine_map<(t, k) -> (t, k)>],
                       iterator_types = ["parallel", "parallel"]}
      ins(%ids : tensor<3xi32>) outs(%empty : tensor<3x256xf16>) {
  ^bb0(%id: i32, %out: f16):
    %row = arith.index_cast %id : i32 to index
    %value = tensor.extract %all[%row, %row] : tensor<999x256xf16>
    linalg.yield %value : f16
  } -> tensor<3x256xf16>
  return %y : tensor<3x256xf16>
}
