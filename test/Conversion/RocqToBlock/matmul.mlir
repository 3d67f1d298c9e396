// RUN: rocq-opt %s --rocq-fuse --convert-rocq-to-block --split-input-file --verify-diagnostics | FileCheck %s

// One rolled loop, whose mma takes the scales. The tiling's waves and stages go with it.

// CHECK:       #[[$METHOD:.*]] = #rocq_block.mma<"v_mfma_scale_f32_16x16x128_f8f6f4", waves = [1, 4]
// CHECK-LABEL: gpu.func @matmul_64x64x128
// CHECK:         %[[ZERO:.*]] = arith.constant dense<0.0{{.*}}> : tensor<64x64xf32>
// CHECK:         scf.for unsigned %[[K:.*]] = %c0_i32 to %c2048_i32 step %c128_i32 iter_args(%[[C:.*]] = %[[ZERO]])
// CHECK-DAG:       %[[A:.*]] = rocq_block.load %{{.*}}[0, %[[K]]] {{.*}} -> tensor<64x128xf6E2M3FN>
// CHECK-DAG:       %[[B:.*]] = rocq_block.load %{{.*}}[0, %[[K]]] {{.*}} -> tensor<64x128xf4E2M1FN>
// CHECK:           %[[D:.*]] = rocq_block.mma %[[A]] scale({{.*}}), %[[B]] scale({{.*}}), %[[C]] by #[[$METHOD]]
// CHECK-NEXT:      scf.yield %[[D]]
// CHECK-NEXT:    rocq_block.stages = 3
// CHECK:         rocq_block.store {{.*}} -> <[64, 64], bf16>
!x = !rocq.tensor<64x2048, mxfp6_e2m3>
!w = !rocq.tensor<64x2048, mxfp4>
#tiling = #rocq.tiling<block = [64, 64, 128], waves = [1, 4], stages = 3>
module attributes {rocq.target = "gfx950"} {
  func.func @native(%x: !x, %w: !w {rocq.weight}) -> tensor<64x64xbf16> {
    %y = rocq.matmul %x, %w {tiling = #tiling} : !x, !w -> tensor<64x64xbf16>
    return %y : tensor<64x64xbf16>
  }
}

// -----

// Weights that no instruction reads are widened in the loop. The epilogue works on the tile.

// CHECK-LABEL: gpu.func @matmul_32x64x128
// CHECK:         %[[SUMS:.*]] = scf.for
// CHECK:           %[[CODES:.*]] = rocq_block.load {{.*}} -> tensor<64x128xi4>
// CHECK:           %[[B:.*]] = rocq_block.widen <uint4_g128> %[[CODES]][0, 0] scale({{.*}}) zero_point(
// CHECK:           rocq_block.mma %{{.*}}, %[[B]],
// CHECK:         %[[Y:.*]] = arith.truncf %[[SUMS]]
// CHECK:         %[[Z:.*]] = math.absf %[[Y]] : tensor<32x64xf16>
// CHECK:         rocq_block.store %[[Z]], {{.*}} -> <[s0, 64], f16>
!x = tensor<?x512xf16>
!w = !rocq.tensor<64x512, uint4_g128>
#tiling = #rocq.tiling<block = [32, 64, 128], waves = [1, 4], stages = 2>
module attributes {rocq.target = "gfx942"} {
  func.func @widened(%x: !x, %w: !w {rocq.weight}) -> tensor<?x64xf16> {
    %y = rocq.matmul %x, %w {tiling = #tiling} : !x, !w -> tensor<?x64xf16>
    %z = math.absf %y : tensor<?x64xf16>
    return %z : tensor<?x64xf16>
  }
}

// -----

!t = tensor<64x64xf16>
module attributes {rocq.target = "gfx942"} {
  func.func @no_tiling(%x: !t, %w: !t {rocq.weight}) -> !t {
    // expected-error @+1 {{has no tiling; run --rocq-select-tiling first}}
    %y = rocq.matmul %x, %w : !t, !t -> !t
    return %y : !t
  }
}
