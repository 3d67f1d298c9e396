// RUN: rocq-opt %s | rocq-opt --mlir-print-op-generic | rocq-opt --emit-bytecode | rocq-opt | FileCheck %s

// CHECK-LABEL: rocq_plan.program @every_op target "mi300x"
// CHECK-SAME: <tensor<?x64xf16>, [s0, 64]>, {{.*}}<!rocq.tensor<32x64, mxfp4>, [32, 64], weight = true>]
rocq_plan.program @every_op target "mi300x"
    arguments [#rocq_plan.tensor<tensor<?x64xf16>, [s0, 64]>,
               #rocq_plan.tensor<!rocq.tensor<32x64, mxfp4>, [32, 64], weight = true>]
    results [#rocq_plan.tensor<tensor<?x32xf16>, [s0, 32]>] {
  %x = rocq_plan.argument 0 part 0
  // CHECK: %[[SCALES:.*]] = rocq_plan.argument 1 part 1
  %scales = rocq_plan.argument 1 part 1
  // CHECK: rocq_plan.check_mask %[[SCALES]] columns [2]
  rocq_plan.check_mask %scales columns [2]
  // CHECK: rocq_plan.check_indices %[[SCALES]] columns [16]
  rocq_plan.check_indices %scales columns [16]
  %y = rocq_plan.result 0 part 0
  // CHECK: rocq_plan.constant dense<[1, 2]> : tensor<2xi16>
  %table = rocq_plan.constant dense<[1, 2]> : tensor<2xi16>
  // CHECK: %[[SUMS:.*]] = rocq_plan.workspace bytes [s0 * 128] slot 3
  %sums = rocq_plan.workspace bytes [s0 * 128] slot 3
  // CHECK: rocq_plan.workspace bytes [4] zeroed
  %count = rocq_plan.workspace bytes [4] zeroed
  // CHECK: %[[PACKED:.*]] = rocq_plan.prepared bytes [64]
  %packed = rocq_plan.prepared bytes [64]
  // CHECK: rocq_plan.launch prepare @pack(%[[SCALES]], write %[[PACKED]]) grid [1, 1, 1] block [64, 1, 1]
  %p = rocq_plan.launch prepare @pack(%scales, write %packed) grid [1, 1, 1] block [64, 1, 1]
  // CHECK: %[[A:.*]] = rocq_plan.launch @a({{.*}}, write %[[SUMS]]) scalars [s0] grid [s0 ceildiv 16, 2, 1] block [256, 1, 1] when <[s0] from 1 to 64>
  %a = rocq_plan.launch @a(%x, %packed, write %sums) scalars [s0]
      grid [s0 ceildiv 16, 2, 1] block [256, 1, 1] when <[s0] from 1 to 64>
  // CHECK: rocq_plan.launch @b({{.*}} stream 1 after(%[[A]]) {fill = 2.500000e-01 : f64
  %b = rocq_plan.launch @b(%sums, %table, write %count, write %y) grid [1, 1, 1] block [64, 1, 1]
      stream 1 after(%a) {microseconds = 9.5, wavefronts = 512, fill = 0.25}
}
