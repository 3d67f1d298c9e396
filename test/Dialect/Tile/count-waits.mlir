// RUN: rocq-opt %s --rocq-tile-count-waits | FileCheck %s --implicit-check-not=rocq_tile.token --implicit-check-not=rocq_tile.await

!t = !rocq_tile.token

// The first load is in the copy's own phase, where LLVM may swap the two.
// CHECK-LABEL: @counts_the_loads_of_later_phases
// CHECK: rocq_tile.wait_count 2
// CHECK: rocq_tile.wait_count 0
func.func @counts_the_loads_of_later_phases(%d: !llvm.ptr<8>, %i: i32, %j: i32) {
  %first = rocq_tile.load_to_lds %d[%i + %i] to %i skip 0 : !t
  %x = rocq_tile.load %d[%i] : i32
  rocq_tile.sched_barrier
  %second = rocq_tile.load_to_lds %d[%j + %j] to %j skip 0 : !t
  %y = rocq_tile.load %d[%j] : i32
  rocq_tile.await %first
  rocq_tile.await %first, %second
  rocq_tile.store %x, %d[%y] : i32
  return
}

// A load before the next copy belongs to the same step, and is waited for too.
// CHECK-LABEL: @counts_from_the_next_copy_on
// CHECK: rocq_tile.wait_count 0
func.func @counts_from_the_next_copy_on(%d: !llvm.ptr<8>, %i: i32) {
  %token = rocq_tile.load_to_lds %d[%i + %i] to %i skip 0 : !t
  rocq_tile.sched_barrier
  %x = rocq_tile.load %d[%i] : i32
  rocq_tile.await %token
  rocq_tile.store %x, %d[%i] : i32
  return
}

// From here on, a second copy starts each count at 1.

// LLVM issues a load where its sign is extended, which is after the wait.
// CHECK-LABEL: @counts_no_load_whose_sign_is_extended
// CHECK: rocq_tile.wait_count 2
func.func @counts_no_load_whose_sign_is_extended(%d: !llvm.ptr<8>, %i: i32, %j: i32) {
  %token = rocq_tile.load_to_lds %d[%i + %i] to %i skip 0 : !t
  rocq_tile.sched_barrier
  %next_copy = rocq_tile.load_to_lds %d[%i + %i] to %i skip 3072 : !t
  %signed = rocq_tile.load %d[%i] : i8
  %unsigned = rocq_tile.load %d[%j] : i8
  rocq_tile.await %token
  %dword = arith.extui %unsigned : i8 to i32
  %x = arith.sitofp %signed : i8 to f32
  %y = arith.sitofp %dword : i32 to f32
  rocq_tile.store %x, %d[%i] : f32
  rocq_tile.store %y, %d[%j] : f32
  rocq_tile.await %next_copy
  return
}

// CHECK-LABEL: @counts_no_load_that_is_dead_on_a_path
// CHECK: rocq_tile.wait_count 2
func.func @counts_no_load_that_is_dead_on_a_path(%d: !llvm.ptr<8>, %i: i32, %j: i32, %k: i32, %c: i1) {
  %token = rocq_tile.load_to_lds %d[%i + %i] to %i skip 0 : !t
  rocq_tile.sched_barrier
  %next_copy = rocq_tile.load_to_lds %d[%i + %i] to %i skip 3072 : !t
  %never = rocq_tile.load %d[%i] : i32
  %sometimes = rocq_tile.load %d[%j] : i32
  %always = rocq_tile.load %d[%k] : i32
  rocq_tile.await %token
  scf.if %c {
    rocq_tile.store %always, %d[%sometimes] : i32
  } else {
    rocq_tile.store %always, %d[%i] : i32
  }
  rocq_tile.await %next_copy
  return
}

// CHECK-LABEL: @counts_no_load_that_a_vector_loses
// CHECK: rocq_tile.wait_count 2
func.func @counts_no_load_that_a_vector_loses(%d: !llvm.ptr<8>, %i: i32, %j: i32) {
  %token = rocq_tile.load_to_lds %d[%i + %i] to %i skip 0 : !t
  rocq_tile.sched_barrier
  %next_copy = rocq_tile.load_to_lds %d[%i + %i] to %i skip 3072 : !t
  %x = rocq_tile.load %d[%i] : vector<2xi32>
  %y = rocq_tile.load %d[%j] : vector<2xi32>
  rocq_tile.await %token
  %both = vector.shuffle %x, %y [0, 1, 2, 3] : vector<2xi32>, vector<2xi32>
  %last = vector.extract %both[3] : i32 from vector<4xi32>
  rocq_tile.store %last, %d[%i] : i32
  rocq_tile.await %next_copy
  return
}

// 4 * (i + 1) is 4 bytes after i << 2.
// CHECK-LABEL: @counts_neighbours_once
// CHECK: rocq_tile.wait_count 2
func.func @counts_neighbours_once(%d: !llvm.ptr<8>, %i: i32) {
  %c1 = arith.constant 1 : i32
  %c2 = arith.constant 2 : i32
  %c4 = arith.constant 4 : i32
  %token = rocq_tile.load_to_lds %d[%i + %i] to %i skip 0 : !t
  rocq_tile.sched_barrier
  %next_copy = rocq_tile.load_to_lds %d[%i + %i] to %i skip 3072 : !t
  %low = arith.shli %i, %c2 : i32
  %next = arith.addi %i, %c1 : i32
  %high = arith.muli %c4, %next : i32
  %x = rocq_tile.load %d[%low] : i32
  %y = rocq_tile.load %d[%high] : i32
  rocq_tile.await %token
  rocq_tile.store %x, %d[%y] : i32
  rocq_tile.await %next_copy
  return
}

// CHECK-LABEL: @takes_the_shorter_branch
// CHECK: } else {
// CHECK: rocq_tile.wait_count 2
// CHECK-NEXT: rocq_tile.store
// CHECK-NEXT: rocq_tile.wait_count 0
// CHECK-NEXT: return
func.func @takes_the_shorter_branch(%d: !llvm.ptr<8>, %i: i32, %c: i1) {
  %none = rocq_tile.null_token
  %first = rocq_tile.load_to_lds %d[%i + %i] to %i skip 0 : !t
  rocq_tile.sched_barrier
  %copy1 = rocq_tile.load_to_lds %d[%i + %i] to %i skip 3072 : !t
  %x = rocq_tile.load %d[%i] : i32
  %later = scf.if %c -> !t {
    %second = rocq_tile.load_to_lds %d[%i + %i] to %i skip 1024 : !t
    rocq_tile.sched_barrier
    %third = rocq_tile.load_to_lds %d[%i + %i] to %i skip 2048 : !t
    rocq_tile.sched_barrier
    %copy2 = rocq_tile.load_to_lds %d[%i + %i] to %i skip 3072 : !t
    %y = rocq_tile.load %d[%i] : i32
    rocq_tile.store %y, %d[%i] : i32
    rocq_tile.await %copy2
    %either = arith.select %c, %second, %third : !t
    scf.yield %either : !t
  } else {
    scf.yield %none : !t
  }
  rocq_tile.await %first, %later
  rocq_tile.store %x, %d[%i] : i32
  rocq_tile.await %none
  rocq_tile.await %copy1
  return
}

// Each trip loads for the next, so five loads follow a copy; LLVM hoists a sixth.
// If the loop is not entered, the first load is needed only by the guarded step.
// CHECK-LABEL: @follows_a_loop_of_unknown_trips
// CHECK: scf.for {{.*}} -> (i32)
// CHECK: rocq_tile.wait_count 5
// CHECK: scf.if
// CHECK: rocq_tile.wait_count 2
// CHECK: rocq_tile.wait_count 1
func.func @follows_a_loop_of_unknown_trips(%d: !llvm.ptr<8>, %i: i32, %n: i32, %c: i1) {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %token0 = rocq_tile.load_to_lds %d[%i + %i] to %i skip 0 : !t
  rocq_tile.sched_barrier
  %copy1 = rocq_tile.load_to_lds %d[%i + %i] to %i skip 3072 : !t
  %x0 = rocq_tile.load %d[%i] : i32
  %last:2 = scf.for %k = %c0 to %n step %c1 iter_args(%token = %token0, %x = %x0) -> (!t, i32) : i32 {
    %next = rocq_tile.load_to_lds %d[%i + %k] to %k skip 0 : !t
    rocq_tile.sched_barrier
    %copy2 = rocq_tile.load_to_lds %d[%i + %i] to %i skip 3072 : !t
    %y = rocq_tile.load %d[%i + %k] : i32
    %invariant = rocq_tile.load %d[%n] : i32
    rocq_tile.await %token
    rocq_tile.store %x, %d[%invariant] : i32
    rocq_tile.await %copy2
    scf.yield %next, %y : !t, i32
  }
  scf.if %c {
    rocq_tile.await %last#0
    rocq_tile.store %last#1, %d[%i] : i32
  }
  rocq_tile.await %last#0
  rocq_tile.await %copy1
  return
}

// LLVM dissolves the second loop, and then its load is dead.
// CHECK-LABEL: @counts_no_load_for_a_trip_that_cannot_come
// CHECK: rocq_tile.wait_count 2
// CHECK: rocq_tile.wait_count 1
func.func @counts_no_load_for_a_trip_that_cannot_come(%d: !llvm.ptr<8>, %i: i32, %n: i32) {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %c2 = arith.constant 2 : i32
  scf.for %k = %c0 to %c2 step %c1 iter_args(%x = %i) -> i32 : i32 {
    %token = rocq_tile.load_to_lds %d[%i + %k] to %i skip 0 : !t
    rocq_tile.sched_barrier
    %copy1 = rocq_tile.load_to_lds %d[%i + %i] to %i skip 3072 : !t
    %y = rocq_tile.load %d[%k] : i32
    rocq_tile.await %token
    rocq_tile.store %x, %d[%i] : i32
    rocq_tile.await %copy1
    scf.yield %y : i32
  }
  %once = arith.minui %n, %c1 : i32
  scf.for unsigned %k = %c0 to %once step %c1 iter_args(%x = %i) -> i32 : i32 {
    %token = rocq_tile.load_to_lds %d[%i + %k] to %i skip 0 : !t
    rocq_tile.sched_barrier
    %copy2 = rocq_tile.load_to_lds %d[%i + %i] to %i skip 3072 : !t
    %y = rocq_tile.load %d[%k] : i32
    rocq_tile.await %token
    rocq_tile.store %x, %d[%i] : i32
    rocq_tile.await %copy2
    scf.yield %y : i32
  }
  return
}
