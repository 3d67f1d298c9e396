// RUN: rocq-opt %s --split-input-file --rocq-set-target=target=gfx950 \
// RUN:   --rocq-select-tiling=batch-invariant --verify-diagnostics | FileCheck %s

// CHECK: module attributes {rocq.batch_invariant
// CHECK-LABEL: @leaves_k_whole
// CHECK: tiling = [#rocq.tiling<
// CHECK-NOT: split_k
// CHECK: return
func.func @leaves_k_whole(%x: !rocq.tensor<?x8192, fp8_tensor>, %w: !rocq.tensor<256x8192, fp8>) -> tensor<?x256xf16> {
  %y = rocq.matmul %x, %w : !rocq.tensor<?x8192, fp8_tensor>, !rocq.tensor<256x8192, fp8> -> tensor<?x256xf16>
  return %y : tensor<?x256xf16>
}

// -----

func.func @rejects_a_pinned_split(%x: tensor<16x512xf16>) -> tensor<16x16xf32> {
  // expected-error @+2 {{split_k = 2> is not batch-invariant: it splits K}}
  // expected-note @+1 {{would fit}}
  %y = rocq.matmul %x, %x {tiling = #rocq.tiling<block = [16, 16, 64], waves = [1, 1], stages = 2, split_k = 2>} : tensor<16x512xf16>, tensor<16x512xf16> -> tensor<16x16xf32>
  return %y : tensor<16x16xf32>
}

// -----

func.func @rejects_a_scale_for_all_rows(%x: tensor<?x64xf16>, %w: !rocq.tensor<16x64, fp8>) -> tensor<?x16xf32> {
  %q = rocq.quantize %x : tensor<?x64xf16> -> !rocq.tensor<?x64, nvfp4>
  // expected-error @+1 {{its activations are quantized to nvfp4, whose rows share a scale}}
  %y = rocq.matmul %q, %w : !rocq.tensor<?x64, nvfp4>, !rocq.tensor<16x64, fp8> -> tensor<?x16xf32>
  return %y : tensor<?x16xf32>
}

// -----

func.func @rejects_codecs_that_see_the_batch(%x: tensor<?x48xf16>) -> tensor<?x48xf16> {
  // expected-error @+1 {{its codec is chosen by the size of the batch}}
  %a = rocq.all_reduce %x ranks = 2 codec = auto max_error = 0.05 : tensor<?x48xf16>
  // expected-error @+1 {{a block of its codec may span two rows}}
  %b = rocq.all_reduce %a ranks = 2 codec = int8 : tensor<?x48xf16>
  %c = rocq.all_reduce %b ranks = 2 codec = none : tensor<?x48xf16>
  return %c : tensor<?x48xf16>
}
