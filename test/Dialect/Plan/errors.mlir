// RUN: rocq-opt %s --split-input-file --verify-diagnostics

rocq_plan.program @rejects_writing_an_argument target "mi300x"
    arguments [#rocq_plan.tensor<tensor<?xf32>, [s0]>]
    results [] {
  %x = rocq_plan.argument 0 part 0
  // expected-error @+1 {{may not write buffer #0, which is a rocq_plan.argument}}
  %a = rocq_plan.launch @a(write %x) grid [1, 1, 1] block [64, 1, 1]
}

// -----

rocq_plan.program @rejects_preparing_from_an_activation target "mi300x"
    arguments [#rocq_plan.tensor<tensor<?xf32>, [s0]>]
    results [] {
  %x = rocq_plan.argument 0 part 0
  // expected-error @+1 {{runs once, so it may not read buffer #0}}
  %a = rocq_plan.launch prepare @a(%x) grid [1, 1, 1] block [64, 1, 1]
}

// -----

rocq_plan.program @rejects_unbound_symbol target "mi300x"
    arguments [#rocq_plan.tensor<tensor<?xf32>, [s0]>]
    results [] {
  // expected-error @+1 {{uses s1, which is no dimension of an argument}}
  %t = rocq_plan.workspace bytes [s1]
}

// -----

rocq_plan.program @rejects_prepared_size_that_varies target "mi300x"
    arguments [#rocq_plan.tensor<tensor<?xf32>, [s0]>]
    results [] {
  // expected-error @+1 {{uses s0, which is no dimension of a weight}}
  %t = rocq_plan.prepared bytes [s0]
}

// -----

rocq_plan.program @rejects_missing_argument target "mi300x"
    arguments [#rocq_plan.tensor<tensor<?xf32>, [s0]>]
    results [] {
  // expected-error @+1 {{has index 1, but the program has 1}}
  %x = rocq_plan.argument 1 part 0
}

// -----

rocq_plan.program @rejects_two_names_for_a_result target "mi300x"
    arguments [#rocq_plan.tensor<tensor<?xf32>, [s0]>]
    results [#rocq_plan.tensor<tensor<?xf32>, [s0]>] {
  %y = rocq_plan.result 0 part 0
  // expected-error @+1 {{names a part that has been named before}}
  %z = rocq_plan.result 0 part 0
}

// -----

rocq_plan.program @rejects_shared_zeros target "mi300x" arguments [] results [] {
  // expected-error @+1 {{is zeroed, so it cannot share a slot}}
  %t = rocq_plan.workspace bytes [4] slot 0 zeroed
}

// -----

rocq_plan.program @rejects_packed_constant target "mi300x" arguments [] results [] {
  // expected-error @+1 {{needs dense elements that take whole bytes}}
  %t = rocq_plan.constant dense<true> : tensor<8xi1>
}

// -----

rocq_plan.program @rejects_flat_grid target "mi300x" arguments [] results [] {
  // expected-error @+1 {{needs a grid and a block of three dimensions}}
  %a = rocq_plan.launch @a() grid [1] block [64, 1, 1]
}

// -----

rocq_plan.program @rejects_65th_stream target "mi300x" arguments [] results [] {
  // expected-error @+1 {{is on a stream outside 0 to 63}}
  %a = rocq_plan.launch @a() grid [1, 1, 1] block [64, 1, 1] stream 64
}

// -----

rocq_plan.program @rejects_overfull_device target "mi300x" arguments [] results [] {
  // expected-error @+1 {{has a fill outside 0 to 1}}
  %a = rocq_plan.launch @a() grid [1, 1, 1] block [64, 1, 1] {fill = 1.5}
}

// -----

rocq_plan.program @rejects_waiting_for_a_later_launch target "mi300x" arguments [] results [] {
  // expected-error @+1 {{uses a value that is not defined above it}}
  %a = rocq_plan.launch @a() grid [1, 1, 1] block [64, 1, 1] after(%b)
  %b = rocq_plan.launch @b() grid [1, 1, 1] block [64, 1, 1]
}

// -----

rocq_plan.program @rejects_other_ops target "mi300x" arguments [] results [] {
  // expected-error @+1 {{is neither a buffer nor a launch}}
  %c = arith.constant 0 : i32
}

// -----

rocq_plan.program @rejects_checking_a_shared_workspace target "mi300x" arguments [] results [] {
  // expected-error @+1 {{is checked, so it cannot share a slot}}
  %t = rocq_plan.workspace bytes [8] slot 0
  rocq_plan.check_mask %t columns [8]
}

// -----

rocq_plan.program @rejects_unbound_columns target "mi300x"
    arguments [#rocq_plan.tensor<tensor<?xi8>, [s0]>]
    results [] {
  %x = rocq_plan.argument 0 part 0
  // expected-error @+1 {{uses s1, which is no dimension of an argument}}
  rocq_plan.check_indices %x columns [s1]
}
