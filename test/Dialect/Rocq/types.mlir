// RUN: rocq-opt %s | rocq-opt | FileCheck %s
// RUN: rocq-opt %s --emit-bytecode | rocq-opt | FileCheck %s

// CHECK: @presets(!rocq.tensor<?x4096, mxfp4>, !rocq.tensor<33, q2_0_g128>, !rocq.tensor<2x0x5, nvfp4>)
func.func private @presets(!rocq.tensor<?x4096, mxfp4>, !rocq.tensor<33, q2_0_g128>, !rocq.tensor<2x0x5, nvfp4>)

// CHECK: @a_preset_prints_as_its_name(!rocq.tensor<8x64, mxfp6_e3m2>, !rocq.tensor<8x64, fp8_tensor>, !rocq.tensor<8x64, nvfp4>)
func.func private @a_preset_prints_as_its_name(
  !rocq.tensor<8x64, <e3m2, scale = e8m0, block = 1x32>>,
  !rocq.tensor<8x64, <e4m3, scale = f32, block = ?x?>>,
  !rocq.tensor<8x64, <e2m1, scale = e4m3, block = 1x16, factor>>)

// CHECK: @spelled_out(!rocq.tensor<8x64, <uint4, scale = bf16, block = 16x?, zero_points>>)
func.func private @spelled_out(!rocq.tensor<8x64, <uint4,scale=bf16,block=16x?,zero_points>>)

// CHECK: @sparse(!rocq.tensor<8x64, f16, 2:4>, !rocq.tensor<8x64, <int3, scale = f32, block = 1x16>, 2:4>)
func.func private @sparse(!rocq.tensor<8x64, f16, 2:4>, !rocq.tensor<8x64, <int3, scale = f32, block = 1x16>, 2:4>)

// CHECK: @default_fields_are_left_out() attributes {t = #rocq.tiling<block = [128, 64, 256], waves = [2, 1], stages = 3, band = 4>}
func.func private @default_fields_are_left_out()
  attributes {t = #rocq.tiling<block = [128, 64, 256], waves = [2, 1], band = 4, split_k = 1, stages = 3>}
