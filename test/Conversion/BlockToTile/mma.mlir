// RUN: rocq-opt %s --rocq-set-target=target=gfx950 --rocq-block-assign-layouts --rocq-block-distribute \
// RUN:   | FileCheck %s --implicit-check-not=rocq_block.

gpu.module @kernels {
  // Two fragments along N share the lhs, which is the instruction's B. Each takes two steps along K.
  // CHECK-LABEL: @fragments
  // CHECK: %[[LEFT:.*]] = rocq_tile.mma <v_mfma_f32_16x16x16_f16, f16, f16> %{{.*}}, %[[A0:.*]], %{{.*}} :
  // CHECK: %[[RIGHT:.*]] = rocq_tile.mma <{{.*}}> %{{.*}}, %[[A0]], %{{.*}} :
  // CHECK: rocq_tile.mma <{{.*}}> %{{.*}}, %[[A1:.*]], %[[LEFT]] :
  // CHECK: rocq_tile.mma <{{.*}}> %{{.*}}, %[[A1]], %[[RIGHT]] :
  // CHECK-NOT: rocq_tile.mma
  gpu.func @fragments() kernel attributes {known_block_size = array<i32: 64, 1, 1>} {
    %a = arith.constant dense<1.0> : tensor<16x32xf16>
    %b = arith.constant dense<2.0> : tensor<32x32xf16>
    %c = arith.constant dense<0.0> : tensor<16x32xf32>
    %d = rocq_block.mma %a, %b, %c by <"v_mfma_f32_16x16x16_f16", waves = [1, 1]>
        : tensor<16x32xf16>, tensor<32x32xf16> -> tensor<16x32xf32>
    gpu.return
  }

  // CHECK-LABEL: @scales_in_the_instruction
  // CHECK: rocq_tile.mma <v_mfma_scale_f32_16x16x128_f8f6f4, fp4, fp6> %{{[0-9]+}}, %{{[0-9]+}} scale %{{.*}}[0], %
  // CHECK-SAME: vector<4xi32>, vector<6xi32>, vector<4xf32>
  // CHECK-NOT: math.fma
  gpu.func @scales_in_the_instruction() kernel attributes {known_block_size = array<i32: 64, 1, 1>} {
    %a = arith.constant dense<1.0> : tensor<16x128xf6E2M3FN>
    %b = arith.constant dense<2.0> : tensor<16x128xf4E2M1FN>
    %s = arith.constant dense<4.0> : tensor<16x4xf8E8M0FNU>
    %c = arith.constant dense<0.0> : tensor<16x16xf32>
    %d = rocq_block.mma %a scale(%s : tensor<16x4xf8E8M0FNU>), %b, %c
        by <"v_mfma_scale_f32_16x16x128_f8f6f4", waves = [1, 1]>
        : tensor<16x128xf6E2M3FN>, tensor<16x128xf4E2M1FN> -> tensor<16x16xf32>
    gpu.return
  }

  // CHECK-LABEL: @scales_on_partial_sums
  // CHECK: %[[SUM:.*]] = rocq_tile.mma <v_mfma_i32_16x16x64_i8, i8, i8>
  // A packed FMA could not run beside an MFMA.
  // CHECK: %[[FIRST:.*]] = vector.extract %[[SUM]][0]
  // CHECK: %[[FLOAT:.*]] = arith.sitofp %[[FIRST]]
  // CHECK: math.fma %[[FLOAT]], {{.*}} : f32
  gpu.func @scales_on_partial_sums(%scale: f32) kernel attributes {known_block_size = array<i32: 64, 1, 1>} {
    %a = arith.constant dense<1> : tensor<16x64xi8>
    %s = rocq_block.broadcast %scale : f32 -> tensor<16x1xf32>
    %c = arith.constant dense<1.0> : tensor<16x16xf32>
    %d = rocq_block.mma %a scale(%s : tensor<16x1xf32>), %a, %c
        by <"v_mfma_i32_16x16x64_i8", waves = [1, 1]>
        : tensor<16x64xi8>, tensor<16x64xi8> -> tensor<16x16xf32>
    gpu.return
  }

  // CHECK-LABEL: @sparse
  // CHECK: rocq_tile.mma <v_smfmac_f32_16x16x64_f16, f16, f16> %{{.*}} indices %
  // CHECK-SAME: vector<4xi32>, vector<8xi32>, vector<4xf32>
  gpu.func @sparse() kernel attributes {known_block_size = array<i32: 64, 1, 1>} {
    %a = arith.constant dense<1.0> : tensor<16x64xf16>
    %b = arith.constant dense<2.0> : tensor<16x32xf16>
    %i = arith.constant dense<1> : tensor<16x32xi2>
    %c = arith.constant dense<0.0> : tensor<16x16xf32>
    %d = rocq_block.mma %a, %b indices(%i : tensor<16x32xi2>), %c
        by <"v_smfmac_f32_16x16x64_f16", waves = [1, 1]>
        : tensor<16x64xf16>, tensor<16x32xf16> -> tensor<16x16xf32>
    gpu.return
  }
}
