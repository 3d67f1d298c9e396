// RUN: rocq-opt %s --rocq-schedule-streams --rocq-verify-schedule | FileCheck %s
// RUN: rocq-opt %s --rocq-schedule-streams --rocq-schedule-streams | FileCheck %s

// CHECK-LABEL: @forks_and_joins
rocq_plan.program @forks_and_joins target "mi300x" arguments [] results [] {
  %x = rocq_plan.workspace bytes [64]
  %q = rocq_plan.workspace bytes [64]
  %k = rocq_plan.workspace bytes [64]
  %v = rocq_plan.workspace bytes [64]
  // CHECK: %[[NORM:.*]] = rocq_plan.launch @norm{{.*}} block [64, 1, 1] {
  %0 = rocq_plan.launch @norm(write %x) grid [1, 1, 1] block [64, 1, 1] {microseconds = 2.0, fill = 0.1}
  // CHECK-NEXT: @q{{.*}} block [64, 1, 1] {
  %1 = rocq_plan.launch @q(%x, write %q) grid [1, 1, 1] block [64, 1, 1] {microseconds = 9.0, fill = 0.3}
  // CHECK-NEXT: %[[K:.*]] = rocq_plan.launch @k{{.*}} stream 1 after(%[[NORM]]) {
  %2 = rocq_plan.launch @k(%x, write %k) grid [1, 1, 1] block [64, 1, 1] {microseconds = 5.0, fill = 0.3}
  // CHECK-NEXT: %[[V:.*]] = rocq_plan.launch @v{{.*}} stream 2 after(%[[NORM]]) {
  %3 = rocq_plan.launch @v(%x, write %v) grid [1, 1, 1] block [64, 1, 1] {microseconds = 5.0, fill = 0.3}
  // CHECK-NEXT: @attend{{.*}} block [64, 1, 1] after(%[[K]], %[[V]]) {
  %4 = rocq_plan.launch @attend(%x, %q, %k, %v) grid [1, 1, 1] block [64, 1, 1] {microseconds = 5.0, fill = 0.3}
}

// CHECK-LABEL: @starts_the_critical_path_first
rocq_plan.program @starts_the_critical_path_first target "mi300x" arguments [] results [] {
  %t = rocq_plan.workspace bytes [64]
  // CHECK: @head{{.*}} block [64, 1, 1] {
  // CHECK-NEXT: @alone{{.*}} stream 1 {
  // CHECK-NEXT: @tail{{.*}} block [64, 1, 1] {
  %0 = rocq_plan.launch @alone() grid [1, 1, 1] block [64, 1, 1] {microseconds = 8.0, fill = 0.1}
  %1 = rocq_plan.launch @head(write %t) grid [1, 1, 1] block [64, 1, 1] {microseconds = 1.0, fill = 0.1}
  %2 = rocq_plan.launch @tail(%t) grid [1, 1, 1] block [64, 1, 1] {microseconds = 9.0, fill = 0.1}
}

// CHECK-LABEL: @keeps_full_launches_in_order
rocq_plan.program @keeps_full_launches_in_order target "mi300x" arguments [] results [] {
  // CHECK-NEXT: @short{{.*}} block [64, 1, 1] {
  // CHECK-NEXT: @long{{.*}} block [64, 1, 1] {
  %0 = rocq_plan.launch @short() grid [1, 1, 1] block [64, 1, 1] {microseconds = 1.0, fill = 1.0}
  %1 = rocq_plan.launch @long() grid [1, 1, 1] block [64, 1, 1] {microseconds = 9.0, fill = 1.0}
}

// CHECK-LABEL: @holds_back_what_does_not_fit
rocq_plan.program @holds_back_what_does_not_fit target "mi300x" arguments [] results [] {
  // CHECK: %[[FULL:.*]] = rocq_plan.launch @full
  // CHECK-NEXT: @a{{.*}} block [64, 1, 1] {
  // CHECK-NEXT: @b{{.*}} stream 1 after(%[[FULL]]) {
  %0 = rocq_plan.launch @full() grid [1, 1, 1] block [64, 1, 1] {microseconds = 9.0, fill = 0.9}
  %1 = rocq_plan.launch @a() grid [1, 1, 1] block [64, 1, 1] {microseconds = 2.0, fill = 0.4}
  %2 = rocq_plan.launch @b() grid [1, 1, 1] block [64, 1, 1] {microseconds = 2.0, fill = 0.4}
}

// CHECK-LABEL: @counts_one_variant
rocq_plan.program @counts_one_variant target "mi300x"
    arguments [#rocq_plan.tensor<tensor<?xf32>, [s0]>]
    results [] {
  %a = rocq_plan.workspace bytes [64]
  %b = rocq_plan.workspace bytes [64]
  // CHECK: @a_small{{.*}} to 16> {
  // CHECK-NEXT: @b_small{{.*}} stream 1 {
  // CHECK-NEXT: @a_large{{.*}} to 9999> {
  // CHECK-NEXT: @b_large{{.*}} stream 1 {
  %0 = rocq_plan.launch @a_small(write %a) grid [1, 1, 1] block [64, 1, 1] when <[s0] from 0 to 16> {microseconds = 2.0, fill = 0.2}
  %1 = rocq_plan.launch @a_large(write %a) grid [1, 1, 1] block [64, 1, 1] when <[s0] from 17 to 9999> {microseconds = 90.0, fill = 1.0}
  %2 = rocq_plan.launch @b_small(write %b) grid [1, 1, 1] block [64, 1, 1] when <[s0] from 0 to 16> {microseconds = 2.0, fill = 0.2}
  %3 = rocq_plan.launch @b_large(write %b) grid [1, 1, 1] block [64, 1, 1] when <[s0] from 17 to 9999> {microseconds = 90.0, fill = 1.0}
}
