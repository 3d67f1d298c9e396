// RUN: rocq-opt %s --rocq-set-target=target=gfx950 --rocq-fuse --rocq-select-tiling --convert-rocq-to-block --split-input-file | FileCheck %s

// CHECK-LABEL: rocq_plan.program @the_grid_follows_the_rows
// CHECK:         rocq_plan.launch @quantize_mxfp4({{.*}}) scalars [s0] grid [s0 ceildiv 2, 1, 1] block [256, 1, 1]
func.func @the_grid_follows_the_rows(%x: tensor<?x4096xbf16>) -> !rocq.tensor<?x4096, mxfp4> {
  %q = rocq.quantize %x : tensor<?x4096xbf16> -> !rocq.tensor<?x4096, mxfp4>
  return %q : !rocq.tensor<?x4096, mxfp4>
}

// -----

// CHECK-LABEL: rocq_plan.program @views_move_no_data
// CHECK-NEXT:    %[[DATA:.*]] = rocq_plan.argument 0 part 0
// CHECK-NEXT:    %[[SCALES:.*]] = rocq_plan.argument 1 part 0
// CHECK-NEXT:    %[[RESULT:.*]] = rocq_plan.result 0 part 0
// CHECK-NEXT:    rocq_plan.launch @dequantize_mxfp4(%[[DATA]], %[[SCALES]], write %[[RESULT]])
// CHECK-NOT:     rocq_plan.launch
func.func @views_move_no_data(%data: tensor<8x32xi8>, %scales: tensor<8x2xi8>) -> tensor<512xf32> {
  %q = rocq.assemble %data, %scales : tensor<8x32xi8>, tensor<8x2xi8> -> !rocq.tensor<8x64, mxfp4>
  %x = rocq.dequantize %q : !rocq.tensor<8x64, mxfp4> -> tensor<8x64xf32>
  %flat = tensor.collapse_shape %x [[0, 1]] : tensor<8x64xf32> into tensor<512xf32>
  return %flat : tensor<512xf32>
}

// -----

// CHECK-LABEL: rocq_plan.program @a_scale_per_tensor_is_found_first
// CHECK:         rocq_plan.launch @find_scales
// CHECK-NEXT:    rocq_plan.launch @join_scales
// CHECK-NEXT:    rocq_plan.launch @quantize_fp8_tensor
func.func @a_scale_per_tensor_is_found_first(%x: tensor<?x64xf16>) -> !rocq.tensor<?x64, fp8_tensor> {
  %q = rocq.quantize %x : tensor<?x64xf16> -> !rocq.tensor<?x64, fp8_tensor>
  return %q : !rocq.tensor<?x64, fp8_tensor>
}

// -----

// CHECK:       gpu.func @elementwise
// CHECK-NOT:   gpu.func
// CHECK-LABEL: rocq_plan.program @equal_kernels_are_shared
// CHECK-COUNT-2: rocq_plan.launch @elementwise(
func.func @equal_kernels_are_shared(%a: tensor<?xf32>, %b: tensor<?xf32>) -> (tensor<?xf32>, tensor<?xf32>) {
  %c = arith.negf %a : tensor<?xf32>
  %d = arith.negf %b : tensor<?xf32>
  return %c, %d : tensor<?xf32>, tensor<?xf32>
}

// -----

// CHECK-LABEL: rocq_plan.program @a_value_between_kernels_is_in_the_workspace
// CHECK:         %[[SUMS:.*]] = rocq_plan.workspace bytes [65536]
// CHECK:         rocq_plan.launch @elementwise{{.*}}(%{{.*}}, write %[[SUMS]])
// CHECK:         rocq_plan.launch @attention{{.*}}(%[[SUMS]],
!t = tensor<1x256x2x64xf16>
func.func @a_value_between_kernels_is_in_the_workspace(%x: !t) -> !t {
  %q = arith.addf %x, %x : !t
  %o = rocq.attention %q, %x, %x : !t, !t, !t -> !t
  return %o : !t
}

// -----

// CHECK-LABEL: rocq_plan.program @sizes_are_checked_before_the_launch
// CHECK:         rocq_plan.require "equal" {{.*}} arguments [0, 1] axes [0, 0]
// CHECK-NEXT:    rocq_plan.launch
func.func @sizes_are_checked_before_the_launch(%a: tensor<?xf32>, %b: tensor<?xf32>) -> tensor<?xf32> {
  %c = arith.addf %a, %b : tensor<?xf32>
  return %c : tensor<?xf32>
}
