// RUN: rocq-opt %s --split-input-file --verify-diagnostics | FileCheck %s

// CHECK: rocq.scatter %arg1 into %arg0 at %arg2 skip by
func.func @rows(%x: tensor<?x8xf16> {rocq.tied = 0, rocq.stride = 16}, %new: tensor<?x8xf16>, %at: tensor<?xi32>) -> tensor<?x8xf16> {
  %y = rocq.scatter %new into %x at %at skip by affine_map<(i, j, at) -> (at, j)> : tensor<?x8xf16> into tensor<?x8xf16> at tensor<?xi32>
  return %y : tensor<?x8xf16>
}

// -----

func.func @other_elements(%x: tensor<8xf16>, %new: tensor<2xf32>) {
  // expected-error @below {{cannot write 'tensor<2xf32>' into 'tensor<8xf16>'}}
  %y = rocq.scatter %new into %x by affine_map<(i) -> (i)> : tensor<2xf32> into tensor<8xf16>
  return
}

// -----

func.func @other_indices(%x: tensor<8xf16>, %new: tensor<2xf16>, %at: tensor<3xi32>) {
  // expected-error @below {{needs indices with the first axes of 2, not 3}}
  %y = rocq.scatter %new into %x at %at by affine_map<(i, at) -> (at)> : tensor<2xf16> into tensor<8xf16> at tensor<3xi32>
  return
}

// -----

!t = !rocq.tensor<4x64, mxfp4>
func.func @part_of_a_quantized_row(%x: !t, %new: !t) {
  // expected-error @below {{must move whole rows of a quantized tensor}}
  %y = rocq.scatter %new into %x by affine_map<(i, j) -> (i, j + 1)> : !t into !t
  return
}

// -----

// expected-error @below {{must be the number of a result}}
func.func @no_such_result(%x: tensor<8xf16> {rocq.tied = 1}) -> tensor<8xf16> {
  return %x : tensor<8xf16>
}

// -----

// expected-error @below {{cannot go with 'rocq.weight'}}
func.func @tied_weight(%x: tensor<8xf16> {rocq.tied = 0, rocq.weight}) -> tensor<8xf16> {
  return %x : tensor<8xf16>
}

// -----

// expected-error @below {{must be a multiple of 16 from 32 to 2^31 - 1}}
func.func @short_stride(%x: tensor<?x32xf16> {rocq.stride = 16}) {
  return
}
