// RUN: rocq-opt %s --rocq-set-target=target=mi300x --rocq-choose-sparsity="allow-pruning threshold=0.8" --verify-diagnostics | FileCheck %s

!w = tensor<8192x8192xf16>

// CHECK-LABEL: @at_the_threshold
// CHECK: rocq.sparsify %arg1
func.func @at_the_threshold(%x: !w, %w: !w {rocq.weight, rocq.compliance = 0.8, rocq.pruning_error = 0.0625}) {
  // expected-warning-re @+1 {{the weight is pruned: 80.0% of its groups comply, {{.*}} a relative error of 0.0625}}
  %y = rocq.matmul %x, %w : !w, !w -> !w
  return
}

// CHECK-NOT: rocq.sparsify
func.func @below_it(%x: !w, %w: !w {rocq.weight, rocq.compliance = 0.79}) {
  // expected-remark @+1 {{below the threshold of 80.0%}}
  %y = rocq.matmul %x, %w : !w, !w -> !w
  return
}
