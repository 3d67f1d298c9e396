// RUN: rocq-opt %s --rocq-set-target=target=gfx942 --rocq-fuse --rocq-select-tiling --convert-rocq-to-block \
// RUN:   | FileCheck %s --implicit-check-not=rocq_tile. --implicit-check-not=gpu.thread_id

// Two matmuls and an online softmax. A head is a view whose pitch steps over the other heads.

// CHECK-LABEL: gpu.func @attention
// CHECK:      %[[Q:.*]] = rocq_block.load {{.*}} : <[s0, 64], f16, pitch = [512]>
// CHECK:      %[[SEEN:.*]]:3 = scf.for {{.*}} iter_args(%[[MAX:.*]] = %{{.*}}, %[[SUM:.*]] = %{{.*}}, %[[OUT:.*]] = %{{.*}}) ->
// CHECK:        %[[K:.*]] = rocq_block.load {{.*}} : <[s1, 64], f16, pitch = [128]>
// CHECK:        rocq_block.mma %[[Q]], %[[K]],
// CHECK-NOT:    arith.select
// CHECK:        %[[LARGEST:.*]] = rocq_block.reduce <maxnumf>
// CHECK:        %[[NEW_MAX:.*]] = arith.maxnumf %[[MAX]], %[[LARGEST]]
// CHECK:        %[[WEIGHTS:.*]] = math.exp2
// CHECK-DAG:    arith.mulf %[[SUM]],
// CHECK-DAG:    rocq_block.reduce <add> %[[WEIGHTS]]
// CHECK-DAG:    %[[P:.*]] = arith.truncf %[[WEIGHTS]]
// CHECK-DAG:    %[[RESCALED:.*]] = arith.mulf %[[OUT]],
// CHECK-DAG:    %[[V:.*]] = rocq_block.transpose
// CHECK:        %[[NEW_OUT:.*]] = rocq_block.mma %[[P]], %[[V]], %[[RESCALED]]
// CHECK:        scf.yield %[[NEW_MAX]], %{{.*}}, %[[NEW_OUT]]
// CHECK-NEXT: rocq_block.stages

// Only the keys near the diagonal are masked, in a loop of their own.

// CHECK:      %[[ALL:.*]]:3 = scf.for {{.*}} = %[[SEEN]]#0, %{{.*}} = %[[SEEN]]#1, %{{.*}} = %[[SEEN]]#2)
// CHECK:        rocq_block.mma %[[Q]],
// CHECK:        %[[MASKED:.*]] = arith.select
// CHECK:        rocq_block.reduce <maxnumf> %[[MASKED]]
// CHECK:      arith.divf %{{.*}}, %[[ALL]]#1
// CHECK:      rocq_block.store {{.*}} -> <[s0, 64], f16, pitch = [512]>
!q = tensor<1x?x8x64xf16>
!kv = tensor<1x?x2x64xf16>
func.func @causal(%q: !q, %k: !kv, %v: !kv) -> !q {
  %o = rocq.attention %q, %k, %v causal : !q, !kv, !kv -> !q
  return %o : !q
}
