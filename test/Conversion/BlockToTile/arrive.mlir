// RUN: rocq-opt %s --rocq-set-target=target=gfx942 --rocq-block-distribute | FileCheck %s

gpu.module @kernels {
  // Every wave's stores have completed before the count, and the last arrival clears it.
  // CHECK-LABEL: @waves
  // CHECK-SAME:  rocq_tile.lds_bytes = 4
  // CHECK:       rocq_tile.fence release workgroup
  // CHECK-NEXT:  rocq_tile.barrier
  // CHECK:       %[[EARLIER:.*]] = rocq_tile.atomic_rmw add
  // CHECK:       rocq_tile.lds_write %[[EARLIER]]
  // CHECK:       rocq_tile.barrier
  // CHECK:       rocq_tile.lds_read
  // CHECK:       %[[LAST:.*]] = arith.cmpi eq, %{{.*}}, %c3_i32
  // CHECK:       scf.if %[[LAST]]
  // CHECK:         rocq_tile.store %c0_i32{{.*}} coherent
  gpu.func @waves(%p: !llvm.ptr<1>, %i: i32) kernel attributes {known_block_size = array<i32: 256, 1, 1>} {
    %four = arith.constant 4 : i32
    %last = rocq_block.arrive %p[%i] of %four
    gpu.return
  }

  // CHECK-LABEL: @one_wave
  // CHECK-NOT:   rocq_tile.{{barrier|lds_}}
  // CHECK:       rocq_tile.atomic_rmw add
  // CHECK-NOT:   rocq_tile.{{barrier|lds_}}
  // CHECK:       gpu.return
  gpu.func @one_wave(%p: !llvm.ptr<1>, %i: i32) kernel attributes {known_block_size = array<i32: 64, 1, 1>} {
    %four = arith.constant 4 : i32
    %last = rocq_block.arrive %p[%i] of %four
    gpu.return
  }
}
