// RUN: rocq-opt %s --rocq-set-target=target=gfx942 --rocq-tile-defer-scaling | FileCheck %s

!a = vector<2xi32>
!c = vector<4xf32>
#f16 = #rocq_tile.instruction<v_mfma_f32_16x16x16_f16, f16, f16>

// CHECK-LABEL: @scales_during_the_next_phase
// CHECK-NEXT: %[[FIRST:.*]] = rocq_tile.mma
// CHECK-NEXT: rocq_tile.sched_barrier
// CHECK-NEXT: math.fma %[[FIRST]]
// CHECK-NEXT: %[[SECOND:.*]] = rocq_tile.mma
// CHECK-NEXT: math.fma %[[SECOND]]
func.func @scales_during_the_next_phase(%a: !a, %zero: !c, %scale: !c, %sum: !c) -> !c {
  %0 = rocq_tile.mma #f16 %a, %a, %zero : !a, !a, !c
  %x = math.fma %0, %scale, %sum : !c
  rocq_tile.sched_barrier
  %1 = rocq_tile.mma #f16 %a, %a, %zero : !a, !a, !c
  %y = math.fma %1, %scale, %x : !c
  rocq_tile.sched_barrier
  return %y : !c
}

// CHECK-LABEL: @leaves_what_the_next_mma_needs
// CHECK-NEXT: rocq_tile.mma
// CHECK-NEXT: arith.mulf
// CHECK-NEXT: rocq_tile.sched_barrier
func.func @leaves_what_the_next_mma_needs(%a: !a, %zero: !c, %scale: !c) -> !c {
  %0 = rocq_tile.mma #f16 %a, %a, %zero : !a, !a, !c
  %x = arith.mulf %0, %scale : !c
  rocq_tile.sched_barrier
  %1 = rocq_tile.mma #f16 %a, %a, %x : !a, !a, !c
  rocq_tile.sched_barrier
  return %1 : !c
}
