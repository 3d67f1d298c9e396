// RUN: rocq-opt %s --rocq-join-launches | FileCheck %s

// CHECK-LABEL: gpu.module
gpu.module @kernels {
  // CHECK: gpu.func @write(
  gpu.func @write(%y: !llvm.ptr<1>) kernel attributes {rocq_tile.lds_bytes = 64} {
    %row = gpu.block_id y
    gpu.return
  }
  // CHECK:      gpu.func @write_joined(%{{.*}}: !llvm.ptr<1>, %{{.*}}: !llvm.ptr<1>)
  // CHECK-SAME:   rocq_tile.lds_bytes = 64
  // CHECK-COUNT-2: scf.if
}

// CHECK-LABEL: rocq_plan.program
rocq_plan.program @f target "mi355x" arguments []
    results [#rocq_plan.tensor<tensor<8xi8>, [8]>, #rocq_plan.tensor<tensor<8xi8>, [8]>] {
  %a = rocq_plan.result 0 part 0
  %b = rocq_plan.result 1 part 0
  // CHECK: launch @write_joined(write %0, write %1) grid [11, 1, 1]
  %first = rocq_plan.launch @write(write %a) grid [2, 3, 1] block [64, 1, 1]
  // This one must follow the first, and the last takes too long.
  // CHECK-NEXT: launch @write(write %0) grid [1, 1, 1]
  // CHECK-NEXT: launch @write(write %1) grid [7, 1, 1]
  %again = rocq_plan.launch @write(write %a) grid [1, 1, 1] block [64, 1, 1]
  %other = rocq_plan.launch @write(write %b) grid [5, 1, 1] block [64, 1, 1]
  %long = rocq_plan.launch @write(write %b) grid [7, 1, 1] block [64, 1, 1] {microseconds = 99.0}
}
