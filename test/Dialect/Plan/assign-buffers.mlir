// RUN: rocq-opt %s --rocq-assign-buffers --rocq-verify-schedule | FileCheck %s

// CHECK-LABEL: @reuses_along_a_chain
rocq_plan.program @reuses_along_a_chain target "mi300x" arguments [] results [] {
  // CHECK-NEXT: bytes [1] slot 0
  %a = rocq_plan.workspace bytes [1]
  // CHECK-NEXT: bytes [2] slot 1
  %b = rocq_plan.workspace bytes [2]
  // CHECK-NEXT: bytes [3] slot 0
  %c = rocq_plan.workspace bytes [3]
  %0 = rocq_plan.launch @a(write %a) grid [1, 1, 1] block [64, 1, 1]
  %1 = rocq_plan.launch @b(%a, write %b) grid [1, 1, 1] block [64, 1, 1]
  %2 = rocq_plan.launch @c(%b, write %c) grid [1, 1, 1] block [64, 1, 1]
}

// CHECK-LABEL: @reuses_across_streams_only_after_an_event
rocq_plan.program @reuses_across_streams_only_after_an_event target "mi300x" arguments [] results [] {
  // CHECK-NEXT: bytes [1] slot 0
  %a = rocq_plan.workspace bytes [1]
  // CHECK-NEXT: bytes [2] slot 1
  %b = rocq_plan.workspace bytes [2]
  // CHECK-NEXT: bytes [1] slot 0
  %c = rocq_plan.workspace bytes [1]
  %0 = rocq_plan.launch @a(write %a) grid [1, 1, 1] block [64, 1, 1]
  %1 = rocq_plan.launch @b(write %b) grid [1, 1, 1] block [64, 1, 1] stream 1
  %2 = rocq_plan.launch @c(write %c) grid [1, 1, 1] block [64, 1, 1] stream 2 after(%0)
}

// CHECK-LABEL: @waits_for_every_reader
rocq_plan.program @waits_for_every_reader target "mi300x" arguments [] results [] {
  // CHECK-NEXT: bytes [1] slot 0
  %a = rocq_plan.workspace bytes [1]
  // CHECK-NEXT: bytes [2] slot 1
  %b = rocq_plan.workspace bytes [2]
  %0 = rocq_plan.launch @a(write %a) grid [1, 1, 1] block [64, 1, 1]
  %1 = rocq_plan.launch @aside(%a) grid [1, 1, 1] block [64, 1, 1] stream 1 after(%0)
  %2 = rocq_plan.launch @read(%a) grid [1, 1, 1] block [64, 1, 1]
  %3 = rocq_plan.launch @b(write %b) grid [1, 1, 1] block [64, 1, 1]
}

// CHECK-LABEL: @takes_the_closest_size
rocq_plan.program @takes_the_closest_size target "mi300x" arguments [] results [] {
  %large = rocq_plan.workspace bytes [900]
  // CHECK: bytes [100] slot 1
  %small = rocq_plan.workspace bytes [100]
  // CHECK-NEXT: bytes [90] slot 1
  %next = rocq_plan.workspace bytes [90]
  %0 = rocq_plan.launch @a(write %large, write %small) grid [1, 1, 1] block [64, 1, 1]
  %1 = rocq_plan.launch @b(write %next) grid [1, 1, 1] block [64, 1, 1]
}

// CHECK-LABEL: @drops_the_unused_and_spares_zeros
rocq_plan.program @drops_the_unused_and_spares_zeros target "mi300x" arguments [] results [] {
  %unused = rocq_plan.workspace bytes [8]
  // CHECK-NEXT: bytes [4] zeroed
  %zeros = rocq_plan.workspace bytes [4] zeroed
  %0 = rocq_plan.launch @a(write %zeros) grid [1, 1, 1] block [64, 1, 1]
}
