// RUN: rocq-opt %s --loop-invariant-code-motion --control-flow-sink --cse --canonicalize | FileCheck %s

// CHECK-LABEL: @hoists_descriptors_but_no_access
// CHECK: rocq_tile.descriptor
// CHECK: rocq_tile.opaque_copy
// CHECK: scf.for
// CHECK-NEXT: rocq_tile.load
// CHECK-NEXT: rocq_tile.lds_write
func.func @hoists_descriptors_but_no_access(%p: !llvm.ptr<1>, %size: i64, %i: i32, %n: i32) {
  scf.for %k = %i to %n step %i : i32 {
    %d = rocq_tile.descriptor %p[%size] size %size
    %j = rocq_tile.opaque_copy %i : i32
    %x = rocq_tile.load %d[%j] : i32
    rocq_tile.lds_write %x, [%i] : i32
  }
  return
}

// CHECK-LABEL: @reads_again_after_each_synchronization
// CHECK-COUNT-4: rocq_tile.lds_read
// CHECK-NOT: rocq_tile.lds_read
func.func @reads_again_after_each_synchronization(%i: i32, %t: !rocq_tile.token) -> (i32, i32, i32, i32, i32) {
  %0 = rocq_tile.lds_read [%i] : i32
  %same = rocq_tile.lds_read [%i] : i32
  rocq_tile.barrier
  %1 = rocq_tile.lds_read [%i] : i32
  rocq_tile.await %t
  %2 = rocq_tile.lds_read [%i] : i32
  rocq_tile.fence acquire workgroup
  %3 = rocq_tile.lds_read [%i] : i32
  return %0, %same, %1, %2, %3 : i32, i32, i32, i32, i32
}

// CHECK-LABEL: @drops_only_what_has_no_effect
// CHECK-NEXT: rocq_tile.load_to_lds
// CHECK-NEXT: rocq_tile.atomic_rmw
// CHECK-NEXT: rocq_tile.sched_barrier
// CHECK-NEXT: return
func.func @drops_only_what_has_no_effect(%d: !llvm.ptr<8>, %i: i32, %a: vector<2xi32>, %c: vector<4xf32>) {
  %0 = rocq_tile.load %d[%i] : i32
  %1 = rocq_tile.shuffle_xor %0, 1 : i32
  %2 = rocq_tile.mma <v_mfma_f32_16x16x16_f16, f16, f16> %a, %a, %c : vector<2xi32>, vector<2xi32>, vector<4xf32>
  %3 = rocq_tile.load_to_lds %d[%i + %i] to %i skip 0 : !rocq_tile.token
  %4 = rocq_tile.atomic_rmw add %i, %d[%i] relaxed device : i32
  rocq_tile.sched_barrier
  return
}

// CHECK-LABEL: @sinks_nothing_that_needs_other_lanes
// CHECK-NEXT: rocq_tile.shuffle_xor
// CHECK-NEXT: rocq_tile.mma
// CHECK-NEXT: scf.if
func.func @sinks_nothing_that_needs_other_lanes(%some: i1, %i: i32, %a: vector<2xi32>, %c: vector<4xf32>) {
  %0 = rocq_tile.shuffle_xor %i, 1 : i32
  %1 = rocq_tile.mma <v_mfma_f32_16x16x16_f16, f16, f16> %a, %a, %c : vector<2xi32>, vector<2xi32>, vector<4xf32>
  scf.if %some {
    rocq_tile.lds_write %1, [%0] : vector<4xf32>
  }
  return
}
