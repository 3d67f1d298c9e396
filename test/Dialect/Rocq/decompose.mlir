// RUN: rocq-opt %s --rocq-decompose | FileCheck %s

// CHECK-LABEL: @scalar(%arg0: tensor<?x?x0xi8> {rocq.scalar = f32})
// CHECK-COUNT-2: tensor.dim %arg0
// CHECK:         %[[X:.*]] = arith.bitcast %{{.*}} : i32 to f32
// CHECK:         linalg.fill ins(%[[X]] : f32)
func.func @scalar(%x: f32) -> tensor<4xf32> {
  %empty = tensor.empty() : tensor<4xf32>
  %y = linalg.fill ins(%x : f32) outs(%empty : tensor<4xf32>) -> tensor<4xf32>
  return %y : tensor<4xf32>
}

// CHECK-LABEL: @concat
// CHECK:       %[[FIRST:.*]] = tensor.insert_slice %arg0 into %{{.*}}[0] [4]
// CHECK:       tensor.insert_slice %arg1 into %[[FIRST]][4] [3]
func.func @concat(%a: tensor<4xf32>, %b: tensor<3xf32>) -> tensor<7xf32> {
  %y = tensor.concat dim(0) %a, %b : (tensor<4xf32>, tensor<3xf32>) -> tensor<7xf32>
  return %y : tensor<7xf32>
}

// CHECK-LABEL: @pad
// CHECK:       %[[PADDING:.*]] = linalg.generic
// CHECK:       tensor.insert_slice %arg0 into %[[PADDING]][2] [4]
func.func @pad(%x: tensor<4xf32>) -> tensor<7xf32> {
  %zero = arith.constant 0.0 : f32
  %y = tensor.pad %x low[2] high[1] {
  ^bb0(%i: index):
    tensor.yield %zero : f32
  } : tensor<4xf32> to tensor<7xf32>
  return %y : tensor<7xf32>
}
