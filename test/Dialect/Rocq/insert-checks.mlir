// RUN: rocq-opt %s --split-input-file --verify-diagnostics --rocq-insert-checks --rocq-insert-checks --mlir-print-local-scope | FileCheck %s

// CHECK-LABEL: @a_slice_needs_its_rows
// CHECK-NEXT: rocq.require "at_most" affine_map<()[s0] -> (s0, 4, s0)> arguments [1] axes [0] "insert-checks.mlir:{{[0-9]+}}:8: 'tensor.extract_slice' needs
// CHECK-NOT: rocq.require
func.func @a_slice_needs_its_rows(%table: tensor<4xf32>, %x: tensor<?xf32>) -> tensor<?xf32> {
  %first = arith.constant 0 : index
  %rows = tensor.dim %x, %first : tensor<?xf32>
  %y = tensor.extract_slice %table[0] [%rows] [1] : tensor<4xf32> to tensor<?xf32>
  return %y : tensor<?xf32>
}

// -----

// CHECK-LABEL: @what_always_holds_is_not_stated
// CHECK-NOT: rocq.
func.func @what_always_holds_is_not_stated(%x: tensor<?x8xf32>) -> tensor<?x4xf32> {
  %first = arith.constant 0 : index
  %rows = tensor.dim %x, %first : tensor<?x8xf32>
  %half = tensor.extract_slice %x[0, 4] [%rows, 4] [1, 1] : tensor<?x8xf32> to tensor<?x4xf32>
  %y = arith.addf %half, %half : tensor<?x4xf32>
  return %y : tensor<?x4xf32>
}

// -----

// CHECK-LABEL: @a_gather_checks_its_ids_where_they_lie
// CHECK: %[[ROWS:.*]] = arith.constant 11 : index
// CHECK: rocq.check gather %arg0 bound %[[ROWS]] from "{{.*}}'tensor.extract'"
// CHECK-NOT: rocq.check
func.func @a_gather_checks_its_ids_where_they_lie(%ids: tensor<5xi32>, %table: tensor<11x8xf32>) -> tensor<5x8xf32> {
  %empty = tensor.empty() : tensor<5x8xf32>
  %y = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i)>, affine_map<(i, j) -> (i, j)>],
                       iterator_types = ["parallel", "parallel"]}
      ins(%ids : tensor<5xi32>) outs(%empty : tensor<5x8xf32>) {
  ^bb0(%id: i32, %_: f32):
    %row = arith.index_cast %id : i32 to index
    %column = linalg.index 1 : index
    %element = tensor.extract %table[%row, %column] : tensor<11x8xf32>
    linalg.yield %element : f32
  } -> tensor<5x8xf32>
  return %y : tensor<5x8xf32>
}

// -----

// CHECK-LABEL: @a_computed_index_is_marked_along_its_own_loops
// CHECK: tensor.extract {{.*}} {rocq.checked}
// CHECK: %[[MARKS:.*]] = linalg.generic {{.*}} ins(%arg0 : tensor<8xi32>) outs(%{{.*}} : tensor<8xi8>)
// CHECK: arith.cmpi uge
// CHECK: rocq.check gather %[[MARKS]]
// CHECK-NOT: rocq.check
func.func @a_computed_index_is_marked_along_its_own_loops(%order: tensor<8xi32>, %x: tensor<5x8xf32>) -> tensor<5x8xf32> {
  %y = linalg.generic {indexing_maps = [affine_map<(i, j) -> (j)>, affine_map<(i, j) -> (i, j)>],
                       iterator_types = ["parallel", "parallel"]}
      ins(%order : tensor<8xi32>) outs(%x : tensor<5x8xf32>) {
  ^bb0(%place: i32, %_: f32):
    %row = linalg.index 0 : index
    %column = arith.index_castui %place : i32 to index
    %element = tensor.extract %x[%row, %column] : tensor<5x8xf32>
    linalg.yield %element : f32
  } -> tensor<5x8xf32>
  return %y : tensor<5x8xf32>
}

// -----

func.func @rejects_an_element_that_is_never_there(%x: tensor<4xf32>) -> f32 {
  %past = arith.constant 4 : index
  // expected-error @+1 {{needs to read within axis 0 of its tensor, but 5 is more than 4}}
  %y = tensor.extract %x[%past] : tensor<4xf32>
  return %y : f32
}

// -----

func.func @rejects_counts_with_no_bound(%counts: tensor<4xi32>) {
  // expected-error @+1 {{of kind 'counts' needs a bound}}
  rocq.check counts %counts from "" : tensor<4xi32>
  return
}

// -----

func.func @rejects_a_mask_of_floats(%x: tensor<4xf32>) {
  // expected-error @+1 {{of kind 'mask' cannot take this 'tensor<4xf32>'}}
  rocq.check mask %x from "" : tensor<4xf32>
  return
}
