// RUN: rocq-opt %s --split-input-file --rocq-verify-schedule --verify-diagnostics

rocq_plan.program @accepts_an_order_through_a_third_stream target "mi300x" arguments [] results [] {
  %t = rocq_plan.workspace bytes [64]
  %0 = rocq_plan.launch @a(write %t) grid [1, 1, 1] block [64, 1, 1]
  %1 = rocq_plan.launch @relay() grid [1, 1, 1] block [64, 1, 1] stream 2 after(%0)
  %2 = rocq_plan.launch @b(%t) grid [1, 1, 1] block [64, 1, 1] stream 1 after(%1)
  %3 = rocq_plan.launch @also_reads(%t) grid [1, 1, 1] block [64, 1, 1]
}

// -----

rocq_plan.program @rejects_read_after_write target "mi300x" arguments [] results [] {
  %t = rocq_plan.workspace bytes [64]
  // expected-note @+1 {{waiting for this launch}}
  %0 = rocq_plan.launch @a(write %t) grid [1, 1, 1] block [64, 1, 1]
  // expected-error @+1 {{@b on stream 1 races with @a on stream 0 for buffer #0}}
  %1 = rocq_plan.launch @b(%t) grid [1, 1, 1] block [64, 1, 1] stream 1
}

// -----

rocq_plan.program @rejects_write_after_write target "mi300x" arguments [] results [] {
  %t = rocq_plan.workspace bytes [64]
  // expected-note @+1 {{waiting for this launch}}
  %0 = rocq_plan.launch @a(write %t) grid [1, 1, 1] block [64, 1, 1]
  // expected-error @+1 {{@b on stream 1 races with @a on stream 0 for buffer #0}}
  %1 = rocq_plan.launch @b(write %t) grid [1, 1, 1] block [64, 1, 1] stream 1
}

// -----

rocq_plan.program @rejects_write_after_read target "mi300x" arguments [] results [] {
  %t = rocq_plan.workspace bytes [64]
  %0 = rocq_plan.launch @fill(write %t) grid [1, 1, 1] block [64, 1, 1]
  // expected-note @+1 {{waiting for this launch}}
  %1 = rocq_plan.launch @a(%t) grid [1, 1, 1] block [64, 1, 1]
  // expected-error @+1 {{@b on stream 1 races with @a on stream 0 for buffer #0}}
  %2 = rocq_plan.launch @b(write %t) grid [1, 1, 1] block [64, 1, 1] stream 1 after(%0)
}

// -----

rocq_plan.program @rejects_unordered_reuse target "mi300x" arguments [] results [] {
  %t = rocq_plan.workspace bytes [4] slot 0
  %u = rocq_plan.workspace bytes [4] slot 0
  // expected-note @+1 {{waiting for this launch}}
  %0 = rocq_plan.launch @a(write %t) grid [1, 1, 1] block [64, 1, 1]
  // expected-error @+1 {{@b on stream 1 races with @a on stream 0 for buffer #0}}
  %1 = rocq_plan.launch @b(write %u) grid [1, 1, 1] block [64, 1, 1] stream 1
}

// -----

rocq_plan.program @rejects_overlapping_lifetimes target "mi300x" arguments [] results [] {
  %t = rocq_plan.workspace bytes [4] slot 0
  // expected-note @+1 {{the other workspace}}
  %u = rocq_plan.workspace bytes [4] slot 0
  %0 = rocq_plan.launch @a(write %t) grid [1, 1, 1] block [64, 1, 1]
  %1 = rocq_plan.launch @b(write %u) grid [1, 1, 1] block [64, 1, 1]
  // expected-error @+1 {{@c uses buffer #0 while another workspace is in slot 0}}
  %2 = rocq_plan.launch @c(%t) grid [1, 1, 1] block [64, 1, 1]
}

// -----

rocq_plan.program @rejects_reading_what_nothing_wrote target "mi300x" arguments [] results [] {
  %t = rocq_plan.workspace bytes [64]
  // expected-error @+1 {{@a reads buffer #0 before any launch writes it}}
  %0 = rocq_plan.launch @a(%t) grid [1, 1, 1] block [64, 1, 1]
}
