// RUN: rocq-opt %s --rocq-form-scatters | FileCheck %s

// CHECK: #[[MAP:.*]] = affine_map<(d0) -> (d0 + 3)>

// CHECK-LABEL: @into_a_tied_argument
// CHECK:       rocq.scatter %arg1 into %arg0 by #[[MAP]]
func.func @into_a_tied_argument(%x: tensor<8xf32> {rocq.tied = 0}, %new: tensor<2xf32>) -> tensor<8xf32> {
  %y = tensor.insert_slice %new into %x[3] [2] [1] : tensor<2xf32> into tensor<8xf32>
  return %y : tensor<8xf32>
}

// CHECK-LABEL: @into_a_copy
// CHECK:       tensor.insert_slice
func.func @into_a_copy(%x: tensor<8xf32>, %new: tensor<2xf32>) -> tensor<8xf32> {
  %y = tensor.insert_slice %new into %x[3] [2] [1] : tensor<2xf32> into tensor<8xf32>
  return %y : tensor<8xf32>
}

// CHECK-LABEL: @scatter
// CHECK:       %[[AT:.*]] = tensor.extract_slice %arg2
// CHECK:       rocq.scatter %arg1 into %arg0 at %[[AT]] by
func.func @scatter(%x: tensor<8xf32>, %new: tensor<2xf32>, %at: tensor<2x1xi32>) -> tensor<8xf32> {
  %y = tensor.scatter %new into %x[%at] scatter_dims([0]) unique : (tensor<2xf32>, tensor<8xf32>, tensor<2x1xi32>) -> tensor<8xf32>
  return %y : tensor<8xf32>
}
