// RUN: rocq-opt %s --split-input-file --verify-diagnostics | rocq-opt --split-input-file | FileCheck %s

// CHECK-LABEL: @round_trips
func.func @round_trips(%x: tensor<?xbf16>, %m: tensor<10x64xf16>) {
  // CHECK: rocq.all_reduce %arg0 ranks = 2 : tensor<?xbf16>
  %a = rocq.all_reduce %x ranks = 2 : tensor<?xbf16>
  // CHECK: ranks = 4 codec = fp4 shots = 2 :
  %b = rocq.all_reduce %x ranks = 4 codec = fp4 shots = 2 : tensor<?xbf16>
  // CHECK: ranks = 8 codec = auto max_error = 1.000000e+00 :
  %c = rocq.all_reduce %x ranks = 8 codec = auto max_error = 1 : tensor<?xbf16>
  // CHECK: rocq.reduce_scatter %arg1 ranks = 4 codec = int8 : tensor<10x64xf16> -> tensor<3x64xf32>
  %d = rocq.reduce_scatter %m ranks = 4 codec = int8 : tensor<10x64xf16> -> tensor<3x64xf32>
  // CHECK: rocq.all_gather %arg1 ranks = 4 : tensor<10x64xf16> -> tensor<40x64xf16>
  %e = rocq.all_gather %m ranks = 4 : tensor<10x64xf16> -> tensor<40x64xf16>
  return
}

// -----

func.func @rejects_three_ranks(%x: tensor<64xf16>) {
  // expected-error @below {{ranks is 3, but must be 2, 4 or 8}}
  %y = rocq.all_reduce %x ranks = 3 : tensor<64xf16>
  return
}

// -----

func.func @rejects_unknown_codec(%x: tensor<64xf16>) {
  // expected-error @below {{unknown codec 'int5'; expected none, fp8, int8, int6, int4, int3, mxfp4, fp4 or auto}}
  %y = rocq.all_reduce %x ranks = 2 codec = int5 : tensor<64xf16>
  return
}

// -----

func.func @rejects_codec_past_the_bound(%x: tensor<64xf16>) {
  // expected-error @below {{codec int4 may err by 0.149, but max_error is 0.1}}
  %y = rocq.all_reduce %x ranks = 2 codec = int4 max_error = 0.1 : tensor<64xf16>
  return
}

// -----

func.func @rejects_negative_bound(%x: tensor<64xf16>) {
  // expected-error @below {{max_error is -0.5, but must be finite and at least 0}}
  %y = rocq.all_reduce %x ranks = 2 codec = auto max_error = -0.5 : tensor<64xf16>
  return
}

// -----

func.func @rejects_three_shots(%x: tensor<64xf16>) {
  // expected-error @below {{shots is 3, but must be 1 or 2}}
  %y = rocq.all_reduce %x ranks = 2 shots = 3 : tensor<64xf16>
  return
}

// -----

func.func @rejects_f32(%x: tensor<64xf32>) {
  // expected-error @below {{must be tensor of f16 or bf16}}
  %y = rocq.all_reduce %x ranks = 2 : tensor<64xf32>
  return
}

// -----

func.func @rejects_wrong_part(%x: tensor<64xf16>) {
  // expected-error @below {{over 4 ranks gives 'tensor<16xf16>', not 'tensor<32xf16>'}}
  %y = rocq.reduce_scatter %x ranks = 4 : tensor<64xf16> -> tensor<32xf16>
  return
}

// -----

func.func @rejects_other_element(%x: tensor<64xf16>) {
  // expected-error @below {{over 2 ranks gives 'tensor<128xf16>', not 'tensor<128xbf16>'}}
  %y = rocq.all_gather %x ranks = 2 : tensor<64xf16> -> tensor<128xbf16>
  return
}
