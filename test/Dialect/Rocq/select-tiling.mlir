// RUN: rocq-opt %s --split-input-file --rocq-select-tiling --verify-diagnostics | FileCheck %s

// CHECK-LABEL: @large_matmul
// CHECK: instruction = "v_mfma_scale_f32_16x16x128_f8f6f4"
// CHECK-SAME: #rocq.tiling<block = [256, 256, {{[0-9]+}}], waves = [1, 4], stages = {{[34]}}, band = {{[0-9]+}}
module attributes {rocq.target = "gfx950"} {
  func.func @large_matmul(%x: !rocq.tensor<8192x8192, mxfp6_e2m3>, %w: !rocq.tensor<8192x8192, mxfp4>) -> tensor<8192x8192xbf16> {
    %y = rocq.matmul %x, %w : !rocq.tensor<8192x8192, mxfp6_e2m3>, !rocq.tensor<8192x8192, mxfp4> -> tensor<8192x8192xbf16>
    return %y : tensor<8192x8192xbf16>
  }
}

// -----

// CHECK-LABEL: @decode_splits_k
// CHECK: #rocq.tiling<block = [16, {{.*}}, split_k = {{[0-9]+}}>
module attributes {rocq.target = "gfx942"} {
  func.func @decode_splits_k(%x: !rocq.tensor<1x14336, fp8>, %w: !rocq.tensor<1024x14336, fp8>) -> tensor<1x1024xbf16> {
    %y = rocq.matmul %x, %w : !rocq.tensor<1x14336, fp8>, !rocq.tensor<1024x14336, fp8> -> tensor<1x1024xbf16>
    return %y : tensor<1x1024xbf16>
  }
}

// -----

// CHECK-LABEL: @dynamic_rows_get_variants
// CHECK: tiling = [#rocq.tiling<block = [16, {{[^>]*}}max_rows = {{[0-9]+}}>, #rocq.tiling<
module attributes {rocq.target = "gfx1201"} {
  func.func @dynamic_rows_get_variants(%x: tensor<?x4096xf16>, %w: !rocq.tensor<4096x4096, q2_0>) -> tensor<?x4096xf16> {
    // expected-remark @+1 {{the weights are widened to f16 (bit masks) for v_wmma_f32_16x16x16_f16}}
    %y = rocq.matmul %x, %w : tensor<?x4096xf16>, !rocq.tensor<4096x4096, q2_0> -> tensor<?x4096xf16>
    return %y : tensor<?x4096xf16>
  }
}

// -----

// CHECK-LABEL: @device_prefers_tiles
// CHECK: #rocq.tiling<block = [128, 128,
module attributes {rocq.target = "mi300a"} {
  func.func @device_prefers_tiles(%x: !rocq.tensor<8192x8192, fp8>) -> tensor<8192x8192xbf16> {
    %y = rocq.matmul %x, %x : !rocq.tensor<8192x8192, fp8>, !rocq.tensor<8192x8192, fp8> -> tensor<8192x8192xbf16>
    return %y : tensor<8192x8192xbf16>
  }
}

// -----

// CHECK-NOT: rocq.spilled_tilings
// CHECK-LABEL: @passes_over_what_spilled
// CHECK: #rocq.tiling<block = [16, 64, 32], waves = [1, 2], stages = 4>
module attributes {rocq.target = "gfx942",
    rocq.spilled_tilings = [#rocq.tiling<block = [16, 32, 32], waves = [1, 2], stages = 4>]} {
  func.func @passes_over_what_spilled(%x: tensor<16x32xf16>) -> tensor<16x16xf32> {
    %y = rocq.matmul %x, %x : tensor<16x32xf16>, tensor<16x32xf16> -> tensor<16x16xf32>
    return %y : tensor<16x16xf32>
  }
}

// -----

// CHECK-LABEL: @keeps_what_is_pinned
// CHECK: instruction = "v_mfma_f32_16x16x16_f16", tiling = #rocq.tiling<block = [96, 128, 64], waves = [2, 2], stages = 2>
module attributes {rocq.target = "gfx950"} {
  func.func @keeps_what_is_pinned(%x: tensor<512x512xf16>) -> tensor<512x512xf32> {
    %y = rocq.matmul %x, %x {instruction = "v_mfma_f32_16x16x16_f16", tiling = #rocq.tiling<block = [96, 128, 64], waves = [2, 2], stages = 2>} : tensor<512x512xf16>, tensor<512x512xf16> -> tensor<512x512xf32>
    return %y : tensor<512x512xf32>
  }
}

// -----

module attributes {rocq.target = "gfx942"} {
  func.func @rejects_too_much_lds(%x: tensor<512x512xf16>) -> tensor<512x512xf32> {
    // expected-error @+2 {{tile 256x256x128 needs 131072 bytes of LDS, but gfx942 has 65536}}
    // expected-note @+1 {{#rocq.tiling<block = [256, 256, 64]}}
    %y = rocq.matmul %x, %x {tiling = #rocq.tiling<block = [256, 256, 128], waves = [1, 4], stages = 2>} : tensor<512x512xf16>, tensor<512x512xf16> -> tensor<512x512xf32>
    return %y : tensor<512x512xf32>
  }
}

// -----

module attributes {rocq.target = "gfx1201"} {
  func.func @rejects_too_many_sums(%x: tensor<512x512xf16>) -> tensor<512x512xf32> {
    // expected-error @+2 {{needs 512 registers a lane for its accumulators, but gfx1201 has 256}}
    // expected-note @+1 {{would fit}}
    %y = rocq.matmul %x, %x {tiling = #rocq.tiling<block = [256, 256, 32], waves = [1, 4], stages = 2>} : tensor<512x512xf16>, tensor<512x512xf16> -> tensor<512x512xf32>
    return %y : tensor<512x512xf32>
  }
}

// -----

module attributes {rocq.target = "gfx942"} {
  func.func @rejects_another_chips_instruction(%x: tensor<16x32xf16>) -> tensor<16x16xf32> {
    // expected-error @+1 {{'v_wmma_f32_16x16x16_f16' cannot compute f16 x f16 on gfx942; these can: v_mfma_f32_16x16x16_f16}}
    %y = rocq.matmul %x, %x {instruction = "v_wmma_f32_16x16x16_f16"} : tensor<16x32xf16>, tensor<16x32xf16> -> tensor<16x16xf32>
    return %y : tensor<16x16xf32>
  }
}

// -----

module attributes {rocq.target = "gfx942"} {
  func.func @rejects_sparse_activations(%x: !rocq.tensor<16x32, f16, 2:4>, %w: tensor<16x32xf16>) -> tensor<16x16xf32> {
    // expected-error @+1 {{only the second operand of a matmul can be 2:4; swap the operands}}
    %y = rocq.matmul %x, %w : !rocq.tensor<16x32, f16, 2:4>, tensor<16x32xf16> -> tensor<16x16xf32>
    return %y : tensor<16x16xf32>
  }
}

// -----

module attributes {rocq.target = "gfx942"} {
  func.func @rejects_a_depth_past_the_limit(%x: tensor<16x2097152xf16>) -> tensor<16x16xf32> {
    // expected-error @+1 {{the weights are 16x2097152, but may be at most 1048576x1048576}}
    %y = rocq.matmul %x, %x : tensor<16x2097152xf16>, tensor<16x2097152xf16> -> tensor<16x16xf32>
    return %y : tensor<16x16xf32>
  }
}

// -----

module attributes {rocq.target = "gfx942"} {
  func.func @rejects_three_products_in_a_kernel(%x: tensor<16x32xf16>) -> tensor<16x16xf32> {
    %y = rocq.fused -> tensor<16x16xf32> {
      // expected-error @+1 {{at most 2 matmuls can share a kernel}}
      %a = rocq.matmul %x, %x : tensor<16x32xf16>, tensor<16x32xf16> -> tensor<16x16xf32>
      %b = rocq.matmul %x, %x : tensor<16x32xf16>, tensor<16x32xf16> -> tensor<16x16xf32>
      %c = rocq.matmul %x, %x : tensor<16x32xf16>, tensor<16x32xf16> -> tensor<16x16xf32>
      rocq.yield %c : tensor<16x16xf32>
    }
    return %y : tensor<16x16xf32>
  }
}

// -----

!heads = tensor<1x?x4x256xf16>
module attributes {rocq.target = "gfx1201"} {
  // The results of all 256 columns would not fit the registers.
  // CHECK-LABEL: @attention
  // CHECK: rocq.attention {{.*}} {tiling = #rocq.tiling<block = [128, 128, {{[0-9]+}}], waves = [8, 1], stages = 2>}
  func.func @attention(%x: !heads) -> !heads {
    %o = rocq.attention %x, %x, %x : !heads, !heads, !heads -> !heads
    return %o : !heads
  }
}

// -----

!heads = tensor<1x?x4x64xf16>
module attributes {rocq.target = "gfx942",
                   rocq.spilled_tilings = [#rocq.tiling<block = [256, 64, 64], waves = [8, 1], stages = 2>]} {
  // CHECK-LABEL: @attention_after_a_spill
  // CHECK: block = [256, 64, 32], waves = [8, 1]
  func.func @attention_after_a_spill(%x: !heads) -> !heads {
    %o = rocq.attention %x, %x, %x : !heads, !heads, !heads -> !heads
    return %o : !heads
  }
}

// -----

!heads = tensor<1x?x4x64xf16>
module attributes {rocq.target = "gfx1201"} {
  func.func @rejects_32_queries_for_a_wave_of_rdna(%x: !heads) -> !heads {
    // expected-error @+2 {{must give each wave the queries, and each step at least the keys, of one instruction of gfx1201}}
    // expected-note @+1 {{would fit}}
    %o = rocq.attention %x, %x, %x {tiling = #rocq.tiling<block = [128, 64, 64], waves = [4, 1], stages = 2>}
        : !heads, !heads, !heads -> !heads
    return %o : !heads
  }
}
