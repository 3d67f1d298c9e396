// RUN: rocq-opt %s --rocq-split-reductions --canonicalize | FileCheck %s

// CHECK-LABEL: @rows_come_first
// CHECK: %[[ROWS:.*]] = linalg.generic {{.*}} ["parallel", "reduction"]} ins(%arg0 : tensor<14336x4096xbf16>) outs(%{{.*}} : tensor<14336xf32>)
// CHECK: %[[ALL:.*]] = linalg.generic {{.*}} ["reduction"]} ins(%[[ROWS]] : tensor<14336xf32>)
// CHECK: arith.truncf %[[ALL]]
func.func @rows_come_first(%x: tensor<14336x4096xbf16>, %start: tensor<bf16>) -> tensor<bf16> {
  %y = linalg.reduce { arith.addf } ins(%x : tensor<14336x4096xbf16>) outs(%start : tensor<bf16>) dimensions = [0, 1]
  return %y : tensor<bf16>
}

// CHECK-LABEL: @a_long_row_is_cut_into_chunks
// CHECK: %[[REST:.*]] = tensor.extract_slice %arg0[999424] [579] [1]
// CHECK: linalg.generic {{.*}} ins(%[[REST]] :
// CHECK: linalg.generic {{.*}} ins(%arg0, {{.*}} outs(%{{.*}} : tensor<244xi32>)
func.func @a_long_row_is_cut_into_chunks(%x: tensor<1000003xi32>, %start: tensor<i32>) -> tensor<i32> {
  %y = linalg.reduce { arith.maxsi } ins(%x : tensor<1000003xi32>) outs(%start : tensor<i32>) dimensions = [0]
  return %y : tensor<i32>
}

// CHECK-LABEL: @many_results_stay
// CHECK-NEXT: linalg.reduce
func.func @many_results_stay(%x: tensor<128x?xf32>, %start: tensor<128xf32>) -> tensor<128xf32> {
  %y = linalg.reduce { arith.addf } ins(%x : tensor<128x?xf32>) outs(%start : tensor<128xf32>) dimensions = [1]
  return %y : tensor<128xf32>
}
