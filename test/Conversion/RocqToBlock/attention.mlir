// RUN: rocq-opt %s --rocq-set-target=target=gfx942 --rocq-fuse --rocq-select-tiling --convert-rocq-to-block \
// RUN:   | FileCheck %s --implicit-check-not=gpu.thread_id

// Two matmuls and an online softmax. A head is a view whose pitch steps over the other heads.

// CHECK-LABEL: gpu.func @decode
// CHECK:      rocq_block.direct
// CHECK-LABEL: gpu.func @merge_splits

// CHECK-LABEL: gpu.func @attention
// CHECK:      %[[Q:.*]] = rocq_block.load {{.*}} : <[s0, 64], f16, pitch = [512]>
// CHECK:      scf.for
// CHECK:        %[[K:.*]] = rocq_block.load {{.*}} : <[s1, 64], f16, pitch = [128]>
// CHECK:        %[[SCORES:.*]] = rocq_block.mma %[[Q]], %[[K]],
// CHECK:        rocq_block.fold <maxnumf> %[[SCORES]]

// A wave seldom has to mask its scores, or to rescale its sums.

// CHECK:        %[[ADJUSTS:.*]] = rocq_block.any
// CHECK:        %[[STATE:.*]]:6 = scf.if %[[ADJUSTS]]
// CHECK:          rocq_block.iota 1
// CHECK:          rocq_block.reduce <maxnumf>
// CHECK:        %[[POWERS:.*]] = math.fma %[[STATE]]#5
// CHECK:        %[[WEIGHTS:.*]] = math.exp2 %[[POWERS]]
// CHECK:        %[[P:.*]] = arith.truncf %[[WEIGHTS]]
// CHECK:        rocq_block.fold <add> %[[WEIGHTS]]
// CHECK:        %[[V:.*]] = rocq_block.transpose
// CHECK:        rocq_block.mma %[[P]], %[[V]], %[[STATE]]#4
// CHECK:      rocq_block.bounded, rocq_block.stages
// CHECK:      rocq_block.store {{.*}} -> <[s0, 64], f16, pitch = [512]>
!q = tensor<1x?x8x64xf16>
!kv = tensor<1x?x2x64xf16>
func.func @causal(%q: !q, %k: !kv, %v: !kv) -> !q {
  %o = rocq.attention %q, %k, %v causal : !q, !kv, !kv -> !q
  return %o : !q
}
