// RUN: rocq-opt %s --split-input-file --verify-diagnostics | rocq-opt --split-input-file | FileCheck %s
// RUN: rocq-opt %s --split-input-file --verify-diagnostics --rocq-fuse | FileCheck %s --check-prefix=FUSE

!q = tensor<?x?x6x192xbf16>
!k = tensor<?x?x2x192xbf16>
!v = tensor<?x?x2x128xbf16>
!o = tensor<?x?x6x128xbf16>

// CHECK-LABEL: @round_trips
// FUSE-LABEL: @round_trips
// FUSE: rocq.require {{.*}} needs a query and a key with the same batch size
// FUSE: rocq.require {{.*}} needs a key and a value with the same batch size
// FUSE: rocq.require {{.*}} needs a key and a value with the same number of tokens
func.func @round_trips(%q: !q, %k: !k, %v: !v) -> (!o, !o) {
  // CHECK: rocq.attention %arg0, %arg1, %arg2 : tensor<?x?x6x192xbf16>, tensor<?x?x2x192xbf16>, tensor<?x?x2x128xbf16> -> tensor<?x?x6x128xbf16>
  %a = rocq.attention %q, %k, %v : !q, !k, !v -> !o
  // CHECK: rocq.attention %arg0, %arg1, %arg2 causal scale = -2.500000e-01 :
  %b = rocq.attention %q, %k, %v causal scale = -0.25 : !q, !k, !v -> !o
  return %a, %b : !o, !o
}

// -----

!t = tensor<1x?x2x64xf16>

// FUSE-LABEL: @is_a_group_of_its_own
// FUSE: rocq.fused
// FUSE-NEXT: arith.negf
// FUSE: rocq.fused
// FUSE-NEXT: rocq.attention
// FUSE-NEXT: rocq.yield
// FUSE: rocq.fused
// FUSE-NEXT: arith.addf
func.func @is_a_group_of_its_own(%x: !t) -> !t {
  %q = arith.negf %x : !t
  %o = rocq.attention %q, %x, %x : !t, !t, !t -> !t
  %y = arith.addf %o, %x : !t
  return %y : !t
}

// -----

func.func @rejects_mixed_types(%q: tensor<1x8x4x64xf16>, %k: tensor<1x8x4x64xbf16>, %v: tensor<1x8x4x64xbf16>) {
  // expected-error @below {{has a key of 'bf16' and a result of 'f16', but they must have one type}}
  %o = rocq.attention %q, %k, %v : tensor<1x8x4x64xf16>, tensor<1x8x4x64xbf16>, tensor<1x8x4x64xbf16> -> tensor<1x8x4x64xf16>
  return
}

// -----

func.func @rejects_f32(%q: tensor<1x8x4x64xf32>, %k: tensor<1x8x4x64xf32>, %v: tensor<1x8x4x64xf32>) {
  // expected-error @below {{operand #0 must be quantized tensor, or tensor of f16, bf16 or FP8}}
  %o = rocq.attention %q, %k, %v : tensor<1x8x4x64xf32>, tensor<1x8x4x64xf32>, tensor<1x8x4x64xf32> -> tensor<1x8x4x64xf32>
  return
}

// -----

func.func @rejects_dynamic_heads(%q: tensor<1x8x?x64xf16>, %k: tensor<1x8x?x64xf16>, %v: tensor<1x8x?x64xf16>) {
  // expected-error @below {{has a query with ? heads, but axis 2 must be static and from 1 to 4096}}
  %o = rocq.attention %q, %k, %v : tensor<1x8x?x64xf16>, tensor<1x8x?x64xf16>, tensor<1x8x?x64xf16> -> tensor<1x8x?x64xf16>
  return
}

// -----

func.func @rejects_a_large_head(%q: tensor<1x8x4x64xf16>, %k: tensor<1x8x4x64xf16>, %v: tensor<1x8x4x577xf16>) {
  // expected-error @below {{has a value with a head size of 577, but axis 3 must be static and from 1 to 576}}
  %o = rocq.attention %q, %k, %v : tensor<1x8x4x64xf16>, tensor<1x8x4x64xf16>, tensor<1x8x4x577xf16> -> tensor<1x8x4x64xf16>
  return
}

// -----

func.func @rejects_other_batches(%q: tensor<2x8x4x64xf16>, %k: tensor<3x8x4x64xf16>, %v: tensor<3x8x4x64xf16>) {
  // expected-error @below {{needs a key and a query with the same batch size, but they have 3 and 2}}
  %o = rocq.attention %q, %k, %v : tensor<2x8x4x64xf16>, tensor<3x8x4x64xf16>, tensor<3x8x4x64xf16> -> tensor<2x8x4x64xf16>
  return
}

// -----

func.func @rejects_other_head_sizes(%q: tensor<1x8x4x64xf16>, %k: tensor<1x8x4x32xf16>, %v: tensor<1x8x4x32xf16>) {
  // expected-error @below {{needs a key and a query with the same head size, but they have 32 and 64}}
  %o = rocq.attention %q, %k, %v : tensor<1x8x4x64xf16>, tensor<1x8x4x32xf16>, tensor<1x8x4x32xf16> -> tensor<1x8x4x64xf16>
  return
}

// -----

func.func @rejects_other_lengths(%q: tensor<1x8x4x64xf16>, %k: tensor<1x8x4x64xf16>, %v: tensor<1x9x4x64xf16>) {
  // expected-error @below {{needs a key and a value with the same number of tokens, but they have 8 and 9}}
  %o = rocq.attention %q, %k, %v : tensor<1x8x4x64xf16>, tensor<1x8x4x64xf16>, tensor<1x9x4x64xf16> -> tensor<1x8x4x64xf16>
  return
}

// -----

func.func @rejects_other_value_heads(%q: tensor<1x8x4x64xf16>, %k: tensor<1x8x4x64xf16>, %v: tensor<1x8x2x64xf16>) {
  // expected-error @below {{needs a key and a value with the same number of heads, but they have 4 and 2}}
  %o = rocq.attention %q, %k, %v : tensor<1x8x4x64xf16>, tensor<1x8x4x64xf16>, tensor<1x8x2x64xf16> -> tensor<1x8x4x64xf16>
  return
}

// -----

func.func @rejects_uneven_heads(%q: tensor<1x8x4x64xf16>, %k: tensor<1x8x3x64xf16>, %v: tensor<1x8x3x64xf16>) {
  // expected-error @below {{has 4 heads, which its 3 key heads do not divide}}
  %o = rocq.attention %q, %k, %v : tensor<1x8x4x64xf16>, tensor<1x8x3x64xf16>, tensor<1x8x3x64xf16> -> tensor<1x8x4x64xf16>
  return
}

// -----

func.func @rejects_a_wrong_result(%q: tensor<1x8x4x64xf16>, %k: tensor<1x8x4x64xf16>, %v: tensor<1x8x4x32xf16>) {
  // expected-error @below {{result has shape 1x8x4x64, but must have 1x8x4x32}}
  %o = rocq.attention %q, %k, %v : tensor<1x8x4x64xf16>, tensor<1x8x4x64xf16>, tensor<1x8x4x32xf16> -> tensor<1x8x4x64xf16>
  return
}

// -----

func.func @rejects_an_infinite_scale(%q: tensor<1x8x4x64xf16>, %k: tensor<1x8x4x64xf16>, %v: tensor<1x8x4x64xf16>) {
  // expected-error @below {{needs a scale of at most 2^127 in magnitude}}
  %o = rocq.attention %q, %k, %v scale = 0x7F800000 : tensor<1x8x4x64xf16>, tensor<1x8x4x64xf16>, tensor<1x8x4x64xf16> -> tensor<1x8x4x64xf16>
  return
}

// -----

!q = tensor<?x4x64xf16>
!kv = tensor<?x?x2x64xf16>
func.func @rejects_a_dynamic_page(%q: !q, %k: !kv, %table: tensor<?x?xi32>, %list: tensor<?xi32>) {
  // expected-error @below {{needs a static page size from 1 to 65536}}
  %o = rocq.paged_attention %q, %k, %k pages(%table, %list, %list : tensor<?x?xi32>, tensor<?xi32>, tensor<?xi32>) : !q, !kv, !kv -> !q
  return
}

// -----

!q = tensor<1x8x4x64xf16>
!kv = !rocq.tensor<1x8x4x64, fp8_tensor>
func.func @rejects_a_scale_across_rows(%q: !q, %k: !kv) {
  // expected-error @below {{needs a dense format that scales each row by itself}}
  %o = rocq.attention %q, %k, %k : !q, !kv, !kv -> !q
  return
}

// -----

!q = tensor<1x8x4x64xf16>
func.func @rejects_other_sinks(%q: !q, %sinks: tensor<8xf32>) {
  // expected-error @below {{sinks has shape 8, but must have 4}}
  %o = rocq.attention %q, %q, %q sinks(%sinks : tensor<8xf32>) : !q, !q, !q -> !q
  return
}
