// RUN: rocq-opt %s --convert-linalg-to-rocq --verify-diagnostics | FileCheck %s

#x = affine_map<(m, n, k) -> (m, k)>
#y = affine_map<(m, n, k) -> (m, n)>
#each = affine_map<(b, m, k) -> (b, m, k)>

// CHECK-LABEL: @partial_blocks_of_rows_and_columns
// CHECK-NEXT: %[[DATA:.*]] = rocq.to_bytes %arg1
// CHECK-NEXT: %[[W:.*]] = rocq.assemble %[[DATA]], %arg2 : {{.*}} -> !rocq.tensor<40x96, <e4m3, scale = f32, block = 16x64>>
// CHECK-NEXT: %[[Y:.*]] = rocq.matmul %arg0, %[[W]]
// CHECK-NEXT: arith.addf %[[Y]], %arg3
func.func @partial_blocks_of_rows_and_columns(%x: tensor<4x96xf16>, %w: tensor<40x96xf8E4M3FN>, %s: tensor<3x2xf32>, %y: tensor<4x40xf32>) -> tensor<4x40xf32> {
  %0 = linalg.generic {indexing_maps = [#x, affine_map<(m, n, k) -> (n, k)>, affine_map<(m, n, k) -> (n floordiv 16, k floordiv 64)>, #y], iterator_types = ["parallel", "parallel", "reduction"]}
      ins(%x, %w, %s : tensor<4x96xf16>, tensor<40x96xf8E4M3FN>, tensor<3x2xf32>) outs(%y : tensor<4x40xf32>) {
  ^bb0(%a: f16, %code: f8E4M3FN, %scale: f32, %sum: f32):
    %wide = arith.extf %a : f16 to f32
    %value = arith.extf %code : f8E4M3FN to f32
    %b = arith.mulf %value, %scale : f32
    %product = arith.mulf %wide, %b : f32
    %next = arith.addf %sum, %product : f32
    linalg.yield %next : f32
  } -> tensor<4x40xf32>
  return %0 : tensor<4x40xf32>
}

// CHECK-LABEL: @f32_activations_are_not_rounded
// CHECK-NOT: rocq.
func.func @f32_activations_are_not_rounded(%x: tensor<4x96xf32>, %w: tensor<8x96xi4>, %s: tensor<8x3xf32>, %y: tensor<4x8xf32>) -> tensor<4x8xf32> {
  // expected-remark @+1 {{the left operand has no format, as it is neither quantized, nor f16 or bf16}}
  %0 = linalg.generic {indexing_maps = [#x, affine_map<(m, n, k) -> (n, k)>, affine_map<(m, n, k) -> (n, k floordiv 32)>, #y], iterator_types = ["parallel", "parallel", "reduction"]}
      ins(%x, %w, %s : tensor<4x96xf32>, tensor<8x96xi4>, tensor<8x3xf32>) outs(%y : tensor<4x8xf32>) {
  ^bb0(%a: f32, %code: i4, %scale: f32, %sum: f32):
    %value = arith.sitofp %code : i4 to f32
    %b = arith.mulf %value, %scale : f32
    %product = arith.mulf %a, %b : f32
    %next = arith.addf %sum, %product : f32
    linalg.yield %next : f32
  } -> tensor<4x8xf32>
  return %0 : tensor<4x8xf32>
}

func.func @interleaved_groups(%x: tensor<4x96xf16>, %w: tensor<8x96xi4>, %s: tensor<8x3xf32>, %y: tensor<4x8xf32>) -> tensor<4x8xf32> {
  // expected-remark @+1 {{its scales and zero points are not one for each block}}
  %0 = linalg.generic {indexing_maps = [#x, affine_map<(m, n, k) -> (n, k)>, affine_map<(m, n, k) -> (n, k mod 3)>, #y], iterator_types = ["parallel", "parallel", "reduction"]}
      ins(%x, %w, %s : tensor<4x96xf16>, tensor<8x96xi4>, tensor<8x3xf32>) outs(%y : tensor<4x8xf32>) {
  ^bb0(%a: f16, %code: i4, %scale: f32, %sum: f32):
    %wide = arith.extf %a : f16 to f32
    %value = arith.sitofp %code : i4 to f32
    %b = arith.mulf %value, %scale : f32
    %product = arith.mulf %wide, %b : f32
    %next = arith.addf %sum, %product : f32
    linalg.yield %next : f32
  } -> tensor<4x8xf32>
  return %0 : tensor<4x8xf32>
}

func.func @scales_that_follow_the_activations(%x: tensor<4x96xf16>, %w: tensor<8x96xi4>, %s: tensor<4x8xf32>, %y: tensor<4x8xf32>) -> tensor<4x8xf32> {
  // expected-remark @+1 {{the scales of its weights change with the activations}}
  %0 = linalg.generic {indexing_maps = [#x, affine_map<(m, n, k) -> (n, k)>, affine_map<(m, n, k) -> (m, n)>, #y], iterator_types = ["parallel", "parallel", "reduction"]}
      ins(%x, %w, %s : tensor<4x96xf16>, tensor<8x96xi4>, tensor<4x8xf32>) outs(%y : tensor<4x8xf32>) {
  ^bb0(%a: f16, %code: i4, %scale: f32, %sum: f32):
    %wide = arith.extf %a : f16 to f32
    %value = arith.sitofp %code : i4 to f32
    %b = arith.mulf %value, %scale : f32
    %product = arith.mulf %wide, %b : f32
    %next = arith.addf %sum, %product : f32
    linalg.yield %next : f32
  } -> tensor<4x8xf32>
  return %0 : tensor<4x8xf32>
}

func.func @odd_blocks(%x: tensor<4x96xf16>, %w: tensor<8x96xi4>, %s: tensor<8x4xf32>, %y: tensor<4x8xf32>) -> tensor<4x8xf32> {
  // expected-remark @+1 {{a block has 24 columns}}
  %0 = linalg.generic {indexing_maps = [#x, affine_map<(m, n, k) -> (n, k)>, affine_map<(m, n, k) -> (n, k floordiv 24)>, #y], iterator_types = ["parallel", "parallel", "reduction"]}
      ins(%x, %w, %s : tensor<4x96xf16>, tensor<8x96xi4>, tensor<8x4xf32>) outs(%y : tensor<4x8xf32>) {
  ^bb0(%a: f16, %code: i4, %scale: f32, %sum: f32):
    %wide = arith.extf %a : f16 to f32
    %value = arith.sitofp %code : i4 to f32
    %b = arith.mulf %value, %scale : f32
    %product = arith.mulf %wide, %b : f32
    %next = arith.addf %sum, %product : f32
    linalg.yield %next : f32
  } -> tensor<4x8xf32>
  return %0 : tensor<4x8xf32>
}

// CHECK-LABEL: @packed_along_n
// CHECK: rocq.to_bytes %arg1
// CHECK: arith.shli
// CHECK: rocq.matmul
func.func @packed_along_n(%x: tensor<4x96xf16>, %w: tensor<96x8xi4>, %s: tensor<8x3xf32>, %y: tensor<4x8xf32>) -> tensor<4x8xf32> {
  %0 = linalg.generic {indexing_maps = [#x, affine_map<(m, n, k) -> (k, n)>, affine_map<(m, n, k) -> (n, k floordiv 32)>, #y], iterator_types = ["parallel", "parallel", "reduction"]}
      ins(%x, %w, %s : tensor<4x96xf16>, tensor<96x8xi4>, tensor<8x3xf32>) outs(%y : tensor<4x8xf32>) {
  ^bb0(%a: f16, %code: i4, %scale: f32, %sum: f32):
    %wide = arith.extf %a : f16 to f32
    %value = arith.sitofp %code : i4 to f32
    %b = arith.mulf %value, %scale : f32
    %product = arith.mulf %wide, %b : f32
    %next = arith.addf %sum, %product : f32
    linalg.yield %next : f32
  } -> tensor<4x8xf32>
  return %0 : tensor<4x8xf32>
}

// CHECK-LABEL: @reversed_codes
// CHECK: rocq.to_bytes %arg1
// CHECK: arith.shli
// CHECK: rocq.matmul
func.func @reversed_codes(%x: tensor<4x96xf16>, %w: tensor<8x96xi4>, %s: tensor<8x3xf32>, %y: tensor<4x8xf32>) -> tensor<4x8xf32> {
  %0 = linalg.generic {indexing_maps = [#x, affine_map<(m, n, k) -> (n, 95 - k)>, affine_map<(m, n, k) -> (n, k floordiv 32)>, #y], iterator_types = ["parallel", "parallel", "reduction"]}
      ins(%x, %w, %s : tensor<4x96xf16>, tensor<8x96xi4>, tensor<8x3xf32>) outs(%y : tensor<4x8xf32>) {
  ^bb0(%a: f16, %code: i4, %scale: f32, %sum: f32):
    %wide = arith.extf %a : f16 to f32
    %value = arith.sitofp %code : i4 to f32
    %b = arith.mulf %value, %scale : f32
    %product = arith.mulf %wide, %b : f32
    %next = arith.addf %sum, %product : f32
    linalg.yield %next : f32
  } -> tensor<4x8xf32>
  return %0 : tensor<4x8xf32>
}

// CHECK-LABEL: @a_scale_that_is_cut_to_a_power_of_two
// CHECK-NOT: rocq.
func.func @a_scale_that_is_cut_to_a_power_of_two(%x: tensor<4x96xf16>, %w: tensor<8x96xf4E2M1FN>, %s: tensor<8x3xf32>, %y: tensor<4x8xf32>) -> tensor<4x8xf32> {
  // expected-remark @+1 {{the right operand has no format}}
  %0 = linalg.generic {indexing_maps = [#x, affine_map<(m, n, k) -> (n, k)>, affine_map<(m, n, k) -> (n, k floordiv 32)>, #y], iterator_types = ["parallel", "parallel", "reduction"]}
      ins(%x, %w, %s : tensor<4x96xf16>, tensor<8x96xf4E2M1FN>, tensor<8x3xf32>) outs(%y : tensor<4x8xf32>) {
  ^bb0(%a: f16, %code: f4E2M1FN, %scale: f32, %sum: f32):
    %wide = arith.extf %a : f16 to f32
    %b = arith.scaling_extf %code, %scale : f4E2M1FN, f32 to f32
    %product = arith.mulf %wide, %b : f32
    %next = arith.addf %sum, %product : f32
    linalg.yield %next : f32
  } -> tensor<4x8xf32>
  return %0 : tensor<4x8xf32>
}

// CHECK-LABEL: @a_long_chain_keeps_its_batch
// CHECK: %[[A:.*]] = linalg.generic
// CHECK: rocq.matmul %[[A]], %{{.*}} : tensor<2x4x32xf16>, !rocq.tensor<2x8x32,
func.func @a_long_chain_keeps_its_batch(%x: tensor<2x4x32xf16>, %w: tensor<2x32x8xf8E4M3FN>, %y: tensor<2x4x8xf32>) -> tensor<2x4x8xf32> {
  %a = linalg.generic {indexing_maps = [#each, #each], iterator_types = ["parallel", "parallel", "parallel"]}
      ins(%x : tensor<2x4x32xf16>) outs(%x : tensor<2x4x32xf16>) {
  ^bb0(%v0: f16, %unused: f16):
    %v1 = math.sin %v0 : f16
    %v2 = math.sin %v1 : f16
    %v3 = math.sin %v2 : f16
    %v4 = math.sin %v3 : f16
    %v5 = math.sin %v4 : f16
    %v6 = math.sin %v5 : f16
    %v7 = math.sin %v6 : f16
    %v8 = math.sin %v7 : f16
    %v9 = math.sin %v8 : f16
    %v10 = math.sin %v9 : f16
    %v11 = math.sin %v10 : f16
    linalg.yield %v11 : f16
  } -> tensor<2x4x32xf16>
  %0 = linalg.batch_matmul ins(%a, %w : tensor<2x4x32xf16>, tensor<2x32x8xf8E4M3FN>) outs(%y : tensor<2x4x8xf32>) -> tensor<2x4x8xf32>
  return %0 : tensor<2x4x8xf32>
}

// CHECK-LABEL: @a_region_keeps_its_batch
// CHECK: %[[A:.*]] = linalg.generic
// CHECK: rocq.matmul %[[A]], %{{.*}} : tensor<2x4x32xf16>, !rocq.tensor<2x8x32,
func.func @a_region_keeps_its_batch(%x: tensor<2x4x32xf16>, %w: tensor<2x32x8xf8E4M3FN>, %y: tensor<2x4x8xf32>) -> tensor<2x4x8xf32> {
  %a = linalg.generic {indexing_maps = [#each, #each], iterator_types = ["parallel", "parallel", "parallel"]}
      ins(%x : tensor<2x4x32xf16>) outs(%x : tensor<2x4x32xf16>) {
  ^bb0(%v0: f16, %unused: f16):
    %v1 = scf.execute_region -> f16 {
      scf.yield %v0 : f16
    }
    linalg.yield %v1 : f16
  } -> tensor<2x4x32xf16>
  %0 = linalg.batch_matmul ins(%a, %w : tensor<2x4x32xf16>, tensor<2x32x8xf8E4M3FN>) outs(%y : tensor<2x4x8xf32>) -> tensor<2x4x8xf32>
  return %0 : tensor<2x4x8xf32>
}

// CHECK-LABEL: @complex_elements
// CHECK-NOT: rocq.
func.func @complex_elements(%x: tensor<4x96xcomplex<f16>>, %w: tensor<8x96xf16>, %y: tensor<4x8xf16>) -> tensor<4x8xf16> {
  // expected-remark @+1 {{the left operand has no format, as it is not a matrix of rows by K}}
  %0 = linalg.generic {indexing_maps = [#x, affine_map<(m, n, k) -> (n, k)>, #y], iterator_types = ["parallel", "parallel", "reduction"]}
      ins(%x, %w : tensor<4x96xcomplex<f16>>, tensor<8x96xf16>) outs(%y : tensor<4x8xf16>) {
  ^bb0(%a: complex<f16>, %b: f16, %sum: f16):
    %real = complex.re %a : complex<f16>
    %product = arith.mulf %real, %b : f16
    %next = arith.addf %sum, %product : f16
    linalg.yield %next : f16
  } -> tensor<4x8xf16>
  return %0 : tensor<4x8xf16>
}
