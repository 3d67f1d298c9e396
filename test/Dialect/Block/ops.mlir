// RUN: rocq-opt %s | rocq-opt | FileCheck %s
// RUN: rocq-opt %s --mlir-print-op-generic | rocq-opt | FileCheck %s

// CHECK-DAG: #[[$LANES:layout[0-9]*]] = #rocq_block.layout<register = {{\[}}[0, 1]], lane = {{\[}}[1, 0], [0, 0]], wave = {{\[}}[2, 0]]>
// CHECK-DAG: #[[$ORDER:memory[0-9]*]] = #rocq_block.layout<offset = {{\[}}[0, 1], [0, 2], [1, 2]]>
// CHECK-DAG: #[[$DENSE:mma[0-9]*]] = #rocq_block.mma<"v_mfma_f32_16x16x16_f16", waves = [1, 2], vector = [8, 8], phase = [16, 32, 32]>
// CHECK-DAG: #[[$SCALED:mma[0-9]*]] = #rocq_block.mma<"v_mfma_scale_f32_16x16x128_f8f6f4", waves = [1, 1]>
// CHECK-DAG: #[[$SPARSE:mma[0-9]*]] = #rocq_block.mma<"v_smfmac_f32_16x16x32_f16", waves = [1, 1]>
#lanes = #rocq_block.layout<register = [[0, 1]], lane = [[1, 0], [0, 0]], wave = [[2, 0]]>
#order = #rocq_block.layout<offset = [[0, 1], [0, 2], [1, 2]]>
#dense = #rocq_block.mma<"v_mfma_f32_16x16x16_f16", waves = [1, 2], vector = [8, 8], phase = [16, 32, 32]>
#scaled = #rocq_block.mma<"v_mfma_scale_f32_16x16x128_f8f6f4", waves = [1, 1]>
#sparse = #rocq_block.mma<"v_smfmac_f32_16x16x32_f16", waves = [1, 1]>

// CHECK-LABEL: @types(
// CHECK-SAME: tensor<12x2xf32, #[[$LANES]]>
// CHECK-SAME: !rocq_block.view<[s0, 4096], bf16>
// CHECK-SAME: !rocq_block.view<[s1 * 2, 128], f16, pitch = [1024]>
// CHECK-SAME: !rocq_block.view<[s0, 128], i8, panel = #[[$ORDER]]>
// CHECK-SAME: !rocq_block.lds<2x4xf32, #[[$ORDER]]>
// CHECK-SAME: !rocq_block.lds<6x4xf6E2M3FN, #[[$ORDER]], low_plane = #[[$ORDER]]>
// CHECK-SAME: !rocq_block.token
func.func private @types(
    tensor<12x2xf32, #lanes>,
    !rocq_block.view<[s0, 4096], bf16>,
    !rocq_block.view<[s1 * 2, 128], f16, pitch = [1024]>,
    !rocq_block.view<[s0, 128], i8, panel = #order>,
    !rocq_block.lds<2x4xf32, #order>,
    !rocq_block.lds<6x4xf6E2M3FN, #order, low_plane = #order>,
    !rocq_block.token)

// CHECK-LABEL: @device_memory(
func.func @device_memory(%p: !llvm.ptr<1>, %i: i32, %j: i32, %offset: i64) {
  // CHECK: rocq_block.view %arg0[0, 64] : <[s0, 128], f16>
  %x = rocq_block.view %p[0, 64] : <[s0, 128], f16>
  // CHECK: rocq_block.view %arg0[%arg1, 0] offset %arg3 from %arg1 to %arg2 : <[s0, 128], f16>
  %y = rocq_block.view %p[%i, 0] offset %offset from %i to %j : <[s0, 128], f16>
  // CHECK: rocq_block.load %{{.*}}[0, %arg2] : <[s0, 128], f16> -> tensor<8x64xf16>
  %a = rocq_block.load %x[0, %j] : <[s0, 128], f16> -> tensor<8x64xf16>
  // CHECK: rocq_block.load %{{.*}}[%arg1, 0] in_bounds nontemporal : <[s0, 128], f16> -> tensor<8x64xf16>
  %b = rocq_block.load %x[%i, 0] in_bounds nontemporal : <[s0, 128], f16> -> tensor<8x64xf16>
  // CHECK: rocq_block.store %{{.*}}, %{{.*}}[%arg1, %arg2] : tensor<8x64xf16> -> <[s0, 128], f16>
  rocq_block.store %a, %y[%i, %j] : tensor<8x64xf16> -> <[s0, 128], f16>
  // CHECK: rocq_block.store %{{.*}}, %{{.*}}[8, 0] in_bounds nontemporal : tensor<8x64xf16> -> <[s0, 128], f16>
  rocq_block.store %b, %y[8, 0] in_bounds nontemporal : tensor<8x64xf16> -> <[s0, 128], f16>
  return
}

// CHECK-LABEL: @lds(
func.func @lds(%x: !rocq_block.view<[8, 64], f32>, %tile: tensor<8x4xf32>, %i: i32) {
  // CHECK: rocq_block.alloc : <2x4xf32, #[[$ORDER]]>
  %a = rocq_block.alloc : <2x4xf32, #order>
  // CHECK: rocq_block.alloc at 1024 : <2x4xf32, #[[$ORDER]]>
  %b = rocq_block.alloc at 1024 : <2x4xf32, #order>
  // CHECK: rocq_block.copy %arg0[0, %arg2] in_bounds to %{{.*}} : <[8, 64], f32> -> <2x4xf32, #[[$ORDER]]>
  %token = rocq_block.copy %x[0, %i] in_bounds to %a : <[8, 64], f32> -> <2x4xf32, #order>
  // CHECK: rocq_block.write %arg1[%arg2, 0] to %{{.*}} : tensor<8x4xf32> -> <2x4xf32, #[[$ORDER]]>
  rocq_block.write %tile[%i, 0] to %b : tensor<8x4xf32> -> <2x4xf32, #order>
  // CHECK: rocq_block.barrier{{$}}
  rocq_block.barrier
  // CHECK: rocq_block.barrier after %{{.*}}
  rocq_block.barrier after %token
  // CHECK: rocq_block.read %{{.*}}[0, 2] : <2x4xf32, #[[$ORDER]]> -> tensor<2x2xf32>
  %part = rocq_block.read %a[0, 2] : <2x4xf32, #order> -> tensor<2x2xf32>
  return
}

// CHECK-LABEL: @shapes(
func.func @shapes(%tile: tensor<4x2xi32>, %i: i32, %registers: vector<2xi32>) {
  // CHECK: rocq_block.slice %arg0[%arg1, 0] : tensor<4x2xi32> -> tensor<1x2xi32>
  %row = rocq_block.slice %tile[%i, 0] : tensor<4x2xi32> -> tensor<1x2xi32>
  // CHECK: rocq_block.insert %{{.*}} into %arg0[3, 0] : tensor<1x2xi32> into tensor<4x2xi32>
  %a = rocq_block.insert %row into %tile[3, 0] : tensor<1x2xi32> into tensor<4x2xi32>
  // CHECK: rocq_block.extract %arg0[2, 1] : tensor<4x2xi32>
  %b = rocq_block.extract %tile[2, 1] : tensor<4x2xi32>
  // CHECK: rocq_block.broadcast %arg1 : i32 -> tensor<4x2xi32>
  %c = rocq_block.broadcast %i : i32 -> tensor<4x2xi32>
  // CHECK: rocq_block.broadcast %{{.*}} : tensor<1x2xi32> -> tensor<4x2xi32>
  %d = rocq_block.broadcast %row : tensor<1x2xi32> -> tensor<4x2xi32>
  // CHECK: rocq_block.iota 1 : tensor<4x2xi32>
  %e = rocq_block.iota 1 : tensor<4x2xi32>
  // CHECK: rocq_block.transpose %arg0 : tensor<4x2xi32> -> tensor<2x4xi32>
  %f = rocq_block.transpose %tile : tensor<4x2xi32> -> tensor<2x4xi32>
  // CHECK: rocq_block.convert_layout %arg0 : tensor<4x2xi32> -> tensor<4x2xi32, #[[$LANES]]>
  %g = rocq_block.convert_layout %tile : tensor<4x2xi32> -> tensor<4x2xi32, #lanes>
  // CHECK: rocq_block.from_lanes %arg2 : vector<2xi32> -> tensor<4x2xi32, #[[$LANES]]>
  %h = rocq_block.from_lanes %registers : vector<2xi32> -> tensor<4x2xi32, #lanes>
  return
}

// CHECK-LABEL: @dense_mma(
func.func @dense_mma(%a: tensor<32x64xf16>, %b: tensor<32x64xf16>, %c: tensor<32x32xf32>) {
  // CHECK: rocq_block.mma %arg0, %arg1, %arg2 by #[[$DENSE]] : tensor<32x64xf16>, tensor<32x64xf16> -> tensor<32x32xf32>
  %d = rocq_block.mma %a, %b, %c by #dense : tensor<32x64xf16>, tensor<32x64xf16> -> tensor<32x32xf32>
  return
}

// CHECK-LABEL: @scaled_mma(
func.func @scaled_mma(%a: tensor<16x128xf6E2M3FN>, %b: tensor<16x128xf4E2M1FN>,
    %s: tensor<16x4xf8E8M0FNU>, %c: tensor<16x16xf32>) {
  // CHECK: rocq_block.mma %arg0 scale(%arg2 : tensor<16x4xf8E8M0FNU>), %arg1 scale(%arg2 : tensor<16x4xf8E8M0FNU>), %arg3
  // CHECK-SAME: by #[[$SCALED]] : tensor<16x128xf6E2M3FN>, tensor<16x128xf4E2M1FN> -> tensor<16x16xf32>
  %d = rocq_block.mma %a scale(%s : tensor<16x4xf8E8M0FNU>), %b scale(%s : tensor<16x4xf8E8M0FNU>), %c
      by #scaled : tensor<16x128xf6E2M3FN>, tensor<16x128xf4E2M1FN> -> tensor<16x16xf32>
  return
}

// CHECK-LABEL: @sparse_mma(
func.func @sparse_mma(%a: tensor<16x32xf16>, %b: tensor<16x16xf16>, %i: tensor<16x16xi2>,
    %c: tensor<16x16xf32>) {
  // CHECK: rocq_block.mma %arg0, %arg1 indices(%arg2 : tensor<16x16xi2>), %arg3
  // CHECK-SAME: by #[[$SPARSE]] : tensor<16x32xf16>, tensor<16x16xf16> -> tensor<16x16xf32>
  %d = rocq_block.mma %a, %b indices(%i : tensor<16x16xi2>), %c
      by #sparse : tensor<16x32xf16>, tensor<16x16xf16> -> tensor<16x16xf32>
  return
}

// CHECK-LABEL: @packed_weights(
func.func @packed_weights(%codes: tensor<16x128xi4>, %i: tensor<16x128xi2>,
    %s: tensor<16x1xf16>, %z: tensor<16x1xi8>) {
  // CHECK: rocq_block.arrange <uint4_g128> %arg0 for f16 : tensor<16x128xi4> -> tensor<16x128xi4>
  %a = rocq_block.arrange <uint4_g128> %codes for f16 : tensor<16x128xi4> -> tensor<16x128xi4>
  // CHECK: rocq_block.legalize_indices %arg1 : tensor<16x128xi2> -> tensor<16x128xi2>
  %j = rocq_block.legalize_indices %i : tensor<16x128xi2> -> tensor<16x128xi2>
  // CHECK: rocq_block.widen <uint4_g128> %{{.*}}[0, 32] scale(%arg2 : tensor<16x1xf16>) zero_point(%arg3 : tensor<16x1xi8>)
  // CHECK-SAME: : tensor<16x128xi4> -> tensor<16x32xf16>
  %c = rocq_block.widen <uint4_g128> %a[0, 32] scale(%s : tensor<16x1xf16>) zero_point(%z : tensor<16x1xi8>)
      : tensor<16x128xi4> -> tensor<16x32xf16>
  return
}

// CHECK-LABEL: @rows(
func.func @rows(%p: !llvm.ptr<1>, %i: i32, %first: i64, %size: i64, %m: tensor<8x1xi1>) {
  // CHECK: rocq_block.index #map(%arg1 : i32) : tensor<8x1xi32>
  %at = rocq_block.index affine_map<(d0, d1, d2) -> (d0 * 64 + d2)>(%i : i32) : tensor<8x1xi32>
  // CHECK: rocq_block.gather %arg0[%{{.*}}] of %arg3 : tensor<8x1xi32> -> tensor<8x64xf32>
  %a = rocq_block.gather %p[%at] of %size : tensor<8x1xi32> -> tensor<8x64xf32>
  // CHECK: rocq_block.gather %arg0[%{{.*}}] from %arg2 of %arg3 mask(%arg4 : tensor<8x1xi1>)
  // CHECK-SAME: : tensor<8x1xi32> -> tensor<8x64xf32>
  %b = rocq_block.gather %p[%at] from %first of %size mask(%m : tensor<8x1xi1>)
      : tensor<8x1xi32> -> tensor<8x64xf32>
  // CHECK: rocq_block.reduce <maxnumf> %{{.*}} : tensor<8x64xf32> -> tensor<8x1xf32>
  %c = rocq_block.reduce <maxnumf> %a : tensor<8x64xf32> -> tensor<8x1xf32>
  return
}

// CHECK-LABEL: @quantizing(
func.func @quantizing(%x: tensor<8x128xf32>, %f: tensor<1x1xf32>) {
  // CHECK: rocq_block.quantize <mxfp4> %arg0 {rule = #rocq.rule<floor>}
  // CHECK-SAME: : tensor<8x128xf32> -> tensor<8x128xf4E2M1FN>, tensor<8x4xf8E8M0FNU>
  %a, %s = rocq_block.quantize <mxfp4> %x {rule = #rocq.rule<floor>}
      : tensor<8x128xf32> -> tensor<8x128xf4E2M1FN>, tensor<8x4xf8E8M0FNU>
  // CHECK: rocq_block.quantize <nvfp4> %arg0 factor(%arg1 : tensor<1x1xf32>)
  // CHECK-SAME: : tensor<8x128xf32> -> tensor<8x128xf4E2M1FN>, tensor<8x8xf8E4M3FN>
  %b, %t = rocq_block.quantize <nvfp4> %x factor(%f : tensor<1x1xf32>)
      : tensor<8x128xf32> -> tensor<8x128xf4E2M1FN>, tensor<8x8xf8E4M3FN>
  // CHECK: rocq_block.dequantize <nvfp4> %{{.*}} scale(%{{.*}} : tensor<8x8xf8E4M3FN>) factor(%arg1 : tensor<1x1xf32>)
  // CHECK-SAME: : tensor<8x128xf4E2M1FN> -> tensor<8x128xf32>
  %y = rocq_block.dequantize <nvfp4> %b scale(%t : tensor<8x8xf8E4M3FN>) factor(%f : tensor<1x1xf32>)
      : tensor<8x128xf4E2M1FN> -> tensor<8x128xf32>
  return
}

// CHECK-LABEL: @quantizing_in_steps(
func.func @quantizing_in_steps(%x: tensor<8x128xf32>) {
  // CHECK: rocq_block.measure finite %arg0 : tensor<8x128xf32> -> tensor<1x1xi32>
  %all = rocq_block.measure finite %x : tensor<8x128xf32> -> tensor<1x1xi32>
  // CHECK: rocq_block.choose_factor <nvfp4> %{{.*}} : tensor<1x1xi32> -> tensor<1x1xf32>
  %f = rocq_block.choose_factor <nvfp4> %all : tensor<1x1xi32> -> tensor<1x1xf32>
  // CHECK: rocq_block.measure %arg0 : tensor<8x128xf32> -> tensor<8x1xi32>, tensor<8x1xi32>
  %above, %below = rocq_block.measure %x : tensor<8x128xf32> -> tensor<8x1xi32>, tensor<8x1xi32>
  // CHECK: rocq_block.choose_scales <uint4_g128> %{{.*}}#0, %{{.*}}#1
  // CHECK-SAME: : tensor<8x1xi32>, tensor<8x1xi32> -> tensor<8x1xf16>, tensor<8x1xi8>
  %s, %z = rocq_block.choose_scales <uint4_g128> %above, %below
      : tensor<8x1xi32>, tensor<8x1xi32> -> tensor<8x1xf16>, tensor<8x1xi8>
  // CHECK: rocq_block.encode <uint4_g128> %arg0 scale(%{{.*}} : tensor<8x1xf16>) zero_point(%{{.*}} : tensor<8x1xi8>)
  // CHECK-SAME: : tensor<8x128xf32> -> tensor<8x128xi4>
  %codes = rocq_block.encode <uint4_g128> %x scale(%s : tensor<8x1xf16>) zero_point(%z : tensor<8x1xi8>)
      : tensor<8x128xf32> -> tensor<8x128xi4>
  return
}

// CHECK-LABEL: @two_of_four(
func.func @two_of_four(%codes: tensor<8x64xf8E4M3FN>, %m: tensor<8x64xi1>, %x: tensor<8x32xf32>) {
  // CHECK: rocq_block.sparsify <fp8> %arg0 mask(%arg1 : tensor<8x64xi1>)
  // CHECK-SAME: : tensor<8x64xf8E4M3FN> -> tensor<8x32xf8E4M3FN>, tensor<8x32xi2>
  %kept, %i = rocq_block.sparsify <fp8> %codes mask(%m : tensor<8x64xi1>)
      : tensor<8x64xf8E4M3FN> -> tensor<8x32xf8E4M3FN>, tensor<8x32xi2>
  // CHECK: rocq_block.densify %arg2, %{{.*}} : tensor<8x32xf32>, tensor<8x32xi2> -> tensor<8x64xf32>
  %y = rocq_block.densify %x, %i : tensor<8x32xf32>, tensor<8x32xi2> -> tensor<8x64xf32>
  return
}

// CHECK-LABEL: @loop_attributes(
func.func @loop_attributes(%i: i32) {
  // CHECK: } {rocq_block.peel, rocq_block.stages = 3 : i64}
  scf.for %k = %i to %i step %i : i32 {
  } {rocq_block.stages = 3, rocq_block.peel}
  return
}
