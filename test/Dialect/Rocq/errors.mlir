// RUN: rocq-opt %s --split-input-file --verify-diagnostics

func.func @quantize_changes_shape(%x: tensor<8x64xf32>) {
  // expected-error @+1 {{result has shape 8x32, but must have 8x64}}
  %q = rocq.quantize %x : tensor<8x64xf32> -> !rocq.tensor<8x32, mxfp4>
  return
}

// -----

func.func @quantize_does_not_prune(%x: tensor<8x64xf32>) {
  // expected-error @+1 {{does not prune}}
  %q = rocq.quantize %x : tensor<8x64xf32> -> !rocq.tensor<8x64, fp8, 2:4>
  return
}

// -----

func.func @rule_without_e8m0(%x: tensor<8x64xf32>) {
  // expected-error @+1 {{the rule 'floor' chooses an e8m0 scale, and fp8 has none}}
  %q = rocq.quantize %x rule = floor : tensor<8x64xf32> -> !rocq.tensor<8x64, fp8>
  return
}

// -----

func.func @unknown_rule(%x: tensor<8x64xf32>) {
  // expected-error @+1 {{nearest}}
  %q = rocq.quantize %x rule = nearest : tensor<8x64xf32> -> !rocq.tensor<8x64, mxfp4>
  return
}

// -----

func.func @dequantize_to_integers(%q: !rocq.tensor<8x64, int8>) {
  // expected-error @+1 {{must be tensor of f32, f16 or bf16}}
  %x = rocq.dequantize %q : !rocq.tensor<8x64, int8> -> tensor<8x64xi32>
  return
}

// -----

func.func @missing_part(%data: tensor<8x32xi8>) {
  // expected-error @+1 {{has 2: data, scales}}
  %q = rocq.assemble %data : tensor<8x32xi8> -> !rocq.tensor<8x64, mxfp4>
  return
}

// -----

func.func @transposed_scales(%data: tensor<8x32xi8>, %scales: tensor<2x8xi8>) {
  // expected-error @+1 {{must be 'tensor<8x2xi8>', not 'tensor<2x8xi8>'}}
  %q = rocq.assemble %data, %scales : tensor<8x32xi8>, tensor<2x8xi8> -> !rocq.tensor<8x64, mxfp4>
  return
}

// -----

func.func @indices_out_of_order(%data: tensor<2x8xi8>) {
  %indices = arith.constant dense<[[0x44], [0x74]]> : tensor<2x1xi8>
  // expected-error @+1 {{the 2:4 indices of row 1, group 1 are 3 and 1}}
  %q = rocq.assemble %data, %indices : tensor<2x8xi8>, tensor<2x1xi8> -> !rocq.tensor<2x8, f16, 2:4>
  return
}

// -----

func.func @mask_keeps_three(%x: tensor<2x8xf16>) {
  %mask = arith.constant dense<[[1, 1, 0, 0, 0, 0, 1, 1], [1, 0, 1, 1, 0, 0, 0, 0]]> : tensor<2x8xi8>
  // expected-error @+1 {{the mask keeps 3 elements of row 1, group 0}}
  %s = rocq.sparsify %x mask(%mask : tensor<2x8xi8>) : tensor<2x8xf16> -> !rocq.tensor<2x8, f16, 2:4>
  return
}

// -----

func.func @sparsify_changes_format(%x: tensor<2x8xf16>) {
  // expected-error @+1 {{result must be '!rocq.tensor<2x8, f16, 2:4>'}}
  %s = rocq.sparsify %x : tensor<2x8xf16> -> !rocq.tensor<2x8, bf16, 2:4>
  return
}

// -----

func.func @partial_bytes(%x: tensor<2x3xi4>) {
  // expected-error @+1 {{needs static rows of whole bytes}}
  %b = rocq.to_bytes %x : tensor<2x3xi4> -> tensor<2x2xi8>
  return
}

// -----

func.func @mismatched_k(%x: tensor<8x64xf16>, %w: !rocq.tensor<16x96, fp8>) {
  // expected-error @+1 {{operands disagree on K: the left has 64 and the right 96}}
  %y = rocq.matmul %x, %w : tensor<8x64xf16>, !rocq.tensor<16x96, fp8> -> tensor<8x16xf32>
  return
}

// -----

func.func @transposed_weights(%x: tensor<8x64xf16>, %w: !rocq.tensor<64x16, fp8>) {
  // expected-note @+2 {{the right operand is [N, K]}}
  // expected-error @+1 {{operands disagree on K}}
  %y = rocq.matmul %x, %w : tensor<8x64xf16>, !rocq.tensor<64x16, fp8> -> tensor<8x16xf32>
  return
}

// -----

func.func @dynamic_n(%x: tensor<8x64xf16>, %w: !rocq.tensor<?x64, fp8>) {
  // expected-error @+1 {{needs a static N and K}}
  %y = rocq.matmul %x, %w : tensor<8x64xf16>, !rocq.tensor<?x64, fp8> -> tensor<8x?xf32>
  return
}

// -----

func.func @wrong_result(%x: tensor<8x64xf16>, %w: !rocq.tensor<16x64, fp8>) {
  // expected-error @+1 {{result has shape 16x8, but must have 8x16}}
  %y = rocq.matmul %x, %w : tensor<8x64xf16>, !rocq.tensor<16x64, fp8> -> tensor<16x8xf32>
  return
}

// -----

func.func @f32_operand(%x: tensor<8x64xf32>, %w: !rocq.tensor<16x64, fp8>) {
  // expected-error @+1 {{must be quantized tensor, or tensor of f16 or bf16}}
  %y = rocq.matmul %x, %w : tensor<8x64xf32>, !rocq.tensor<16x64, fp8> -> tensor<8x16xf32>
  return
}

// -----

func.func @mismatched_batch(%x: tensor<2x8x64xf16>, %w: !rocq.tensor<3x16x64, fp8>) {
  // expected-error @+1 {{operands disagree on the batch: the left has 2 and the right 3}}
  %y = rocq.matmul %x, %w : tensor<2x8x64xf16>, !rocq.tensor<3x16x64, fp8> -> tensor<2x8x16xf32>
  return
}

// -----

func.func @no_tiling_for_large_m(%x: tensor<8x64xf16>, %w: !rocq.tensor<16x64, fp8>) {
  // expected-error @+1 {{needs a last tiling with no 'max_rows'}}
  %y = rocq.matmul %x, %w {tiling = #rocq.tiling<block = [16, 16, 64], waves = [1, 1], stages = 2, max_rows = 4>} : tensor<8x64xf16>, !rocq.tensor<16x64, fp8> -> tensor<8x16xf32>
  return
}

// -----

func.func @counts_of_other_experts(%x: tensor<8x64xf16>, %w: !rocq.tensor<4x16x64, fp8>, %counts: tensor<3xi32>) {
  // expected-error @+1 {{counts has shape 3, but must have 4}}
  %y = rocq.grouped_matmul %x, %w, %counts : tensor<8x64xf16>, !rocq.tensor<4x16x64, fp8>, tensor<3xi32> -> tensor<8x16xf32>
  return
}

// -----

func.func @yields_another_type(%x: tensor<8x64xf32>) {
  // expected-error @+1 {{but yields ('tensor<8x64xf32>')}}
  %y = rocq.fused -> tensor<8x64xf16> { rocq.yield %x : tensor<8x64xf32> }
  return
}
