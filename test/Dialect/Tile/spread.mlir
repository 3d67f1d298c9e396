// RUN: rocq-opt %s --rocq-tile-spread | FileCheck %s

!a = vector<2xi32>
!c = vector<4xf32>
#f16 = #rocq_tile.instruction<v_mfma_f32_16x16x16_f16, f16, f16>

// CHECK-LABEL: @deals_loads_before_the_barrier_and_chains_to_the_end
// CHECK-NEXT: rocq_tile.load
// CHECK-NEXT: rocq_tile.load
// CHECK-NEXT: rocq_tile.mma
// CHECK-NEXT: rocq_tile.sched_barrier
// CHECK-NEXT: rocq_tile.lds_read
// CHECK-NEXT: arith.addi
// CHECK-NEXT: rocq_tile.load
// CHECK-NEXT: arith.shli
// CHECK-NEXT: arith.andi
// CHECK-NEXT: rocq_tile.mma
// CHECK-NEXT: rocq_tile.sched_barrier
// CHECK-NEXT: rocq_tile.barrier
// CHECK-NEXT: rocq_tile.lds_read
// CHECK-NEXT: arith.shrui
// CHECK-NEXT: arith.andi
// CHECK-NEXT: rocq_tile.mma
func.func @deals_loads_before_the_barrier_and_chains_to_the_end(
    %d: !llvm.ptr<8>, %i: i32, %j: i32, %a: !a, %c: !c) -> (i32, i32, i32, i32, i32) {
  %x = rocq_tile.load %d[%i] : i32
  %y = rocq_tile.load %d[%j] : i32
  %address = arith.addi %i, %j : i32
  %z = rocq_tile.load %d[%address] : i32
  %left = arith.shli %i, %j : i32
  %low = arith.andi %left, %j : i32
  %right = arith.shrui %i, %j : i32
  %high = arith.andi %right, %j : i32
  %0 = rocq_tile.mma #f16 %a, %a, %c : !a, !a, !c
  rocq_tile.sched_barrier
  %b = rocq_tile.lds_read [%i] : !a
  %1 = rocq_tile.mma #f16 %a, %a, %0 : !a, !a, !c
  rocq_tile.sched_barrier
  rocq_tile.barrier
  %next = rocq_tile.lds_read [%j] : !a
  %2 = rocq_tile.mma #f16 %a, %b, %1 : !a, !a, !c
  rocq_tile.sched_barrier
  return %x, %y, %z, %low, %high : i32, i32, i32, i32, i32
}

// CHECK-LABEL: @pairs_each_write_with_its_refill
// CHECK: scf.for
// CHECK-NEXT: rocq_tile.lds_write
// CHECK-NEXT: rocq_tile.load
// CHECK-NEXT: rocq_tile.mma
// CHECK-NEXT: rocq_tile.sched_barrier
// CHECK-NEXT: rocq_tile.lds_read
// CHECK-NEXT: rocq_tile.lds_write
// CHECK-NEXT: rocq_tile.load
// CHECK-NEXT: rocq_tile.mma
func.func @pairs_each_write_with_its_refill(%d: !llvm.ptr<8>, %i: i32, %a: !a, %c: !c) {
  %c0 = arith.constant 0 : i32
  %c8 = arith.constant 8 : i32
  %c16 = arith.constant 16 : i32
  scf.for %k = %c0 to %i step %c8 iter_args(%x = %a, %y = %a) -> (!a, !a) : i32 {
    rocq_tile.lds_write %x, [%c0] : !a
    rocq_tile.lds_write %y, [%c8] : !a
    %nextX = rocq_tile.load %d[%c0 + %k] : !a
    %nextY = rocq_tile.load %d[%c8 + %k] : !a
    %0 = rocq_tile.mma #f16 %a, %a, %c : !a, !a, !c
    rocq_tile.sched_barrier
    %b = rocq_tile.lds_read [%c16] : !a
    %1 = rocq_tile.mma #f16 %a, %a, %0 : !a, !a, !c
    rocq_tile.sched_barrier
    scf.yield %nextX, %nextY : !a, !a
  }
  return
}

// CHECK-LABEL: @keeps_a_write_before_a_read_that_it_may_overlap
// CHECK-COUNT-2: rocq_tile.lds_write
// CHECK-NEXT: rocq_tile.mma
func.func @keeps_a_write_before_a_read_that_it_may_overlap(%i: i32, %j: i32, %a: !a, %c: !c) {
  rocq_tile.lds_write %a, [%i] : !a
  rocq_tile.lds_write %a, [%j] : !a
  %0 = rocq_tile.mma #f16 %a, %a, %c : !a, !a, !c
  rocq_tile.sched_barrier
  %b = rocq_tile.lds_read [%i] : !a
  %1 = rocq_tile.mma #f16 %a, %a, %0 : !a, !a, !c
  rocq_tile.sched_barrier
  return
}

// CHECK-LABEL: @leaves_the_prologue_and_what_is_needed_next
// CHECK-NEXT: rocq_tile.load
// CHECK-NEXT: rocq_tile.load
// CHECK-NEXT: rocq_tile.sched_barrier
// CHECK-NEXT: arith.addi
// CHECK-NEXT: rocq_tile.mma
// CHECK-NEXT: arith.mulf
// CHECK-NEXT: rocq_tile.sched_barrier
func.func @leaves_the_prologue_and_what_is_needed_next(%d: !llvm.ptr<8>, %i: i32, %a: !a, %c: !c) -> (i32, i32, !c) {
  %x = rocq_tile.load %d[%i] : i32
  %y = rocq_tile.load %d[%i + %i] : i32
  rocq_tile.sched_barrier
  %b = arith.addi %a, %a : !a
  %0 = rocq_tile.mma #f16 %a, %a, %c : !a, !a, !c
  %scaled = arith.mulf %0, %0 : !c
  rocq_tile.sched_barrier
  %1 = rocq_tile.mma #f16 %a, %b, %c : !a, !a, !c
  rocq_tile.sched_barrier
  return %x, %y, %scaled : i32, i32, !c
}
