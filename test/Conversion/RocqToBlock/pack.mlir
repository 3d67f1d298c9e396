// RUN: rocq-opt %s --rocq-set-target=target=gfx942 --rocq-fuse --convert-rocq-to-block \
// RUN:   --split-input-file --verify-diagnostics | FileCheck %s

// Codes are arranged, and all parts are stored in the panels that the matmul then reads.

// CHECK-LABEL: gpu.func @pack_weights
// CHECK:         %[[CODES:.*]] = rocq_block.load {{.*}} : <[64, 512], f4E2M1FN> ->
// CHECK:         rocq_block.load {{.*}} : <[64, 16], f8E8M0FNU> ->
// CHECK:         %[[ARRANGED:.*]] = rocq_block.arrange <mxfp4> %[[CODES]] for f16
// CHECK:         rocq_block.store %[[ARRANGED]], {{.*}} -> [[$CODE_PANELS:<.*panel = .*>]]
// CHECK:         rocq_block.store %{{.*}}xf8E8M0FNU> -> [[$SCALE_PANELS:<.*panel = .*>]]
// CHECK-LABEL: gpu.func @matmul
// CHECK-DAG:     rocq_block.load {{.*}} : [[$CODE_PANELS]] ->
// CHECK-DAG:     rocq_block.load {{.*}} : [[$SCALE_PANELS]] ->
// CHECK-LABEL: rocq_plan.program @packed_once
// CHECK:         %[[PACKED:.*]] = rocq_plan.prepared bytes [16384] {argument = 1 : i32, {{.*}}packing = "f16;v_mfma_f32_16x16x16_f16;
// CHECK:         rocq_plan.launch prepare @pack_weights({{.*}}, write %[[PACKED]],
// CHECK:         rocq_plan.launch @matmul_16x64x128(%{{.*}}, %[[PACKED]],
!x = tensor<16x512xf16>
!w = !rocq.tensor<64x512, mxfp4>
#tiling = #rocq.tiling<block = [16, 64, 128], waves = [1, 4], stages = 2>
func.func @packed_once(%x: !x, %w: !w {rocq.weight}) -> tensor<16x64xf16> {
  %y = rocq.matmul %x, %w {tiling = #tiling} : !x, !w -> tensor<16x64xf16>
  return %y : tensor<16x64xf16>
}

// -----

// CHECK-LABEL: rocq_plan.program @packed_at_every_call
// CHECK:         %[[PACKED:.*]] = rocq_plan.workspace bytes [16384]
// CHECK:         rocq_plan.launch @pack_weights({{.*}}, write %[[PACKED]],
!x = tensor<16x512xf16>
!w = !rocq.tensor<64x512, mxfp4>
#tiling = #rocq.tiling<block = [16, 64, 128], waves = [1, 4], stages = 2>
func.func @packed_at_every_call(%x: !x, %w: !w) -> tensor<16x64xf16> {
  // expected-remark @+1 {{the weights are packed again at every call}}
  %y = rocq.matmul %x, %w {tiling = #tiling} : !x, !w -> tensor<16x64xf16>
  return %y : tensor<16x64xf16>
}
