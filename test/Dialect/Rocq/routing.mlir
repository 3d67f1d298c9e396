// RUN: rocq-opt %s --split-input-file --verify-diagnostics --rocq-fuse | FileCheck %s

// A top-k ends the kernel of its operands.
// CHECK-LABEL: @route
// CHECK:      rocq.fused
// CHECK-NEXT:   math.exp
// CHECK-NEXT:   rocq.top_k {{.*}} by {{.*}} {normalize}
// CHECK-NEXT:   rocq.yield
func.func @route(%x: tensor<4x8xf32>) -> (tensor<4x2xf32>, tensor<4x2xi32>) {
  %e = math.exp %x : tensor<4x8xf32>
  %v, %i = rocq.top_k %e by %x {normalize} : tensor<4x8xf32>, tensor<4x8xf32> -> tensor<4x2xf32>, tensor<4x2xi32>
  return %v, %i : tensor<4x2xf32>, tensor<4x2xi32>
}

// -----

// What a sort gives needs no check. A bias and both halves of a merged weight share the matmul's kernel.
// CHECK-LABEL: @gate_and_up
// CHECK-NOT:  rocq.check
// CHECK:      rocq.fused -> tensor<3xi32>, tensor<8xi32>, tensor<8xi32> {
// CHECK-NEXT:   rocq.sort_by_expert
// CHECK:      rocq.fused -> tensor<8x64xf32> {
// CHECK-NEXT:   rocq.grouped_matmul {{.*}} rows(
// CHECK-NEXT:   rocq.gather_rows
// CHECK-NOT:  rocq.{{fused|check}}
!wide = tensor<8x128xf32>
func.func @gate_and_up(%x: tensor<4x32xf16>, %w: tensor<3x128x32xf16>, %b: tensor<3x128xf16>, %c: tensor<4x2xi32>)
    -> tensor<8x64xf32> {
  %counts, %tokens, %experts, %places = rocq.sort_by_expert %c
      : (tensor<4x2xi32>) -> (tensor<3xi32>, tensor<8xi32>, tensor<8xi32>, tensor<4x2xi32>)
  %p = rocq.grouped_matmul %x, %w, %counts rows(%tokens : tensor<8xi32>)
      : tensor<4x32xf16>, tensor<3x128x32xf16>, tensor<3xi32> -> !wide
  %bias = rocq.gather_rows %b[%experts] : tensor<3x128xf16>, tensor<8xi32> -> !wide
  %s = arith.addf %p, %bias : !wide
  %gate = tensor.extract_slice %s[0, 0] [8, 64] [1, 1] : !wide to tensor<8x64xf32>
  %up = tensor.extract_slice %s[0, 64] [8, 64] [1, 1] : !wide to tensor<8x64xf32>
  %h = arith.mulf %gate, %up : tensor<8x64xf32>
  return %h : tensor<8x64xf32>
}

// -----

// Slices that overlap are no merged weight.
// CHECK-LABEL: @overlapping
// CHECK:      rocq.matmul
// CHECK-NEXT: rocq.yield
func.func @overlapping(%x: tensor<8x32xf16>, %w: tensor<128x32xf16>) -> tensor<8x64xf32> {
  %p = rocq.matmul %x, %w : tensor<8x32xf16>, tensor<128x32xf16> -> tensor<8x128xf32>
  %a = tensor.extract_slice %p[0, 0] [8, 64] [1, 1] : tensor<8x128xf32> to tensor<8x64xf32>
  %b = tensor.extract_slice %p[0, 32] [8, 64] [1, 1] : tensor<8x128xf32> to tensor<8x64xf32>
  %h = arith.mulf %a, %b : tensor<8x64xf32>
  return %h : tensor<8x64xf32>
}

// -----

func.func @too_few_kept(%x: tensor<4x8xf32>) {
  // expected-error @+1 {{needs a static number of chosen columns from 1 to 2, not 3}}
  %v, %i = rocq.top_k %x {groups = 4 : i32} : tensor<4x8xf32> -> tensor<4x3xf32>, tensor<4x3xi32>
  return
}

// -----

func.func @unequal_groups(%x: tensor<4x8xf32>) {
  // expected-error @+1 {{cannot cut 8 columns into 3 groups}}
  %v, %i = rocq.top_k %x {groups = 3 : i32} : tensor<4x8xf32> -> tensor<4x1xf32>, tensor<4x1xi32>
  return
}

// -----

func.func @dynamic_experts(%c: tensor<4x2xi32>) {
  // expected-error @+1 {{needs a static number of experts from 1 to 4096, not ?}}
  %r:4 = rocq.sort_by_expert %c : (tensor<4x2xi32>) -> (tensor<?xi32>, tensor<8xi32>, tensor<8xi32>, tensor<4x2xi32>)
  return
}

// -----

func.func @other_columns(%t: tensor<4x8xf16>, %i: tensor<3xi32>) {
  // expected-error @+1 {{result has shape 3x4, but must have 3x8}}
  %r = rocq.gather_rows %t[%i] : tensor<4x8xf16>, tensor<3xi32> -> tensor<3x4xf16>
  return
}
