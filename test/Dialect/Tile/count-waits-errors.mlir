// RUN: rocq-opt %s --rocq-tile-count-waits --verify-diagnostics

!t = !rocq_tile.token

func.func @rejects_a_count_by_hand() {
  // expected-error @+1 {{is counted already}}
  rocq_tile.wait_count 3
  return
}

func.func @rejects_a_copy_without_a_token(%d: !llvm.ptr<8>, %i: i32) {
  // expected-error @+1 {{has no token}}
  rocq_tile.load_to_lds %d[%i + %i] to %i skip 0
  return
}

func.func @rejects_a_copy_that_is_never_awaited(%d: !llvm.ptr<8>, %i: i32) {
  // expected-error @+1 {{is never awaited}}
  %token = rocq_tile.load_to_lds %d[%i + %i] to %i skip 0 : !t
  return
}

func.func @rejects_the_last_trip_s_copy(%d: !llvm.ptr<8>, %i: i32, %n: i32) {
  %none = rocq_tile.null_token
  // expected-note @+1 {{its token ends unused, as a result of this op}}
  scf.for %k = %i to %n step %i iter_args(%token = %none) -> !t : i32 {
    rocq_tile.await %token
    // expected-error @+1 {{is never awaited}}
    %next = rocq_tile.load_to_lds %d[%i + %k] to %i skip 0 : !t
    scf.yield %next : !t
  }
  return
}

func.func @rejects_a_read_in_the_next_trip_before_the_await(%d: !llvm.ptr<8>, %i: i32, %n: i32) {
  %c2048 = arith.constant 2048 : i32
  %id = gpu.thread_id x
  %thread = arith.index_castui %id : index to i32
  %own = arith.addi %thread, %c2048 : i32
  %none = rocq_tile.null_token
  %last = scf.for %k = %i to %n step %i iter_args(%token = %none) -> !t : i32 {
    // expected-error @+1 {{touches bytes 2048 to 3071 of LDS before the copy to them is awaited}}
    %x = rocq_tile.lds_read [%own] : i8
    rocq_tile.await %token
    // expected-note @+1 {{the copy starts here}}
    %next = rocq_tile.load_to_lds %d[%i + %k] to %c2048 skip 0 : !t
    scf.yield %next : !t
  }
  rocq_tile.await %last
  return
}

// expected-error @+1 {{cannot pass a token on}}
func.func @rejects_a_token_from_outside(%token: !t) {
  rocq_tile.await %token
  return
}
