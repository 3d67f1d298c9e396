// RUN: rocq-opt %s --rocq-tile-interleave | FileCheck %s

// CHECK-LABEL: @spreads_reads_between_instructions
// CHECK-NEXT: rocq_tile.mma
// CHECK-NEXT: rocq_tile.sched_barrier
// CHECK-NEXT: rocq_tile.lds_read
// CHECK-NEXT: rocq_tile.sched_barrier
// CHECK-NEXT: rocq_tile.mma
// CHECK-NEXT: rocq_tile.sched_barrier
// CHECK-NEXT: rocq_tile.lds_read
// CHECK-NEXT: rocq_tile.sched_barrier
// CHECK-NEXT: rocq_tile.mma
func.func @spreads_reads_between_instructions(%a: vector<2xi32>, %c: vector<4xf32>, %i: i32, %j: i32) {
  %0 = rocq_tile.lds_read [%i] : vector<2xi32>
  %1 = rocq_tile.lds_read [%j] : vector<2xi32>
  %2 = rocq_tile.mma <v_mfma_f32_16x16x16_f16, f16, f16> %a, %a, %c : vector<2xi32>, vector<2xi32>, vector<4xf32>
  %3 = rocq_tile.mma <v_mfma_f32_16x16x16_f16, f16, f16> %a, %a, %2 : vector<2xi32>, vector<2xi32>, vector<4xf32>
  %4 = rocq_tile.mma <v_mfma_f32_16x16x16_f16, f16, f16> %a, %a, %3 : vector<2xi32>, vector<2xi32>, vector<4xf32>
  rocq_tile.sched_barrier
  return
}

// CHECK-LABEL: @leaves_a_phase_that_needs_its_own_read
// CHECK-NEXT: rocq_tile.lds_write
// CHECK-NEXT: rocq_tile.lds_read
// CHECK-NEXT: rocq_tile.mma
// CHECK-NEXT: rocq_tile.sched_barrier
// CHECK-NEXT: return
func.func @leaves_a_phase_that_needs_its_own_read(%a: vector<2xi32>, %c: vector<4xf32>, %i: i32) {
  rocq_tile.lds_write %a, [%i] : vector<2xi32>
  %0 = rocq_tile.lds_read [%i] : vector<2xi32>
  %1 = rocq_tile.mma <v_mfma_f32_16x16x16_f16, f16, f16> %a, %0, %c : vector<2xi32>, vector<2xi32>, vector<4xf32>
  rocq_tile.sched_barrier
  return
}
