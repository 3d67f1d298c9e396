// RUN: rocq-opt %s --rocq-set-target=target=gfx950 --rocq-block-assign-layouts --rocq-block-distribute \
// RUN:   | FileCheck %s --implicit-check-not=rocq_block.

// A lane holds eight neighbours, so four lanes share a block of 32.
!values = tensor<8x64xf32>
!codes = tensor<8x64xf4E2M1FN>
!scales = tensor<8x2xf8E8M0FNU>

gpu.module @kernels {
  // CHECK-LABEL: @quantize
  // CHECK: rocq_tile.shuffle_xor %{{.*}}, 1
  // CHECK: rocq_tile.shuffle_xor %{{.*}}, 2
  // CHECK-NOT: rocq_tile.shuffle_xor
  // CHECK: rocq_tile.encode <e2m1> %{{.*}} exponent %{{.*}} : vector<8xf32> -> vector<1xi32>
  gpu.func @quantize(%x: f32) kernel attributes {known_block_size = array<i32: 64, 1, 1>} {
    %a = rocq_block.broadcast %x : f32 -> !values
    %codes, %scales = rocq_block.quantize <mxfp4> %a : !values -> !codes, !scales
    gpu.return
  }

  // CHECK-LABEL: @dequantize
  // CHECK: rocq_tile.load {{.*}} : i32
  // CHECK: rocq_tile.decode <e2m1> {{.*}} : vector<1xi32> -> vector<8xf32>
  gpu.func @dequantize(%p: !llvm.ptr<1>) kernel attributes {known_block_size = array<i32: 64, 1, 1>} {
    %w = rocq_block.view %p[0, 0] : <[8, 64], f4E2M1FN>
    %codes = rocq_block.load %w[0, 0] : <[8, 64], f4E2M1FN> -> !codes
    %scales = arith.constant dense<2.0> : !scales
    %x = rocq_block.dequantize <mxfp4> %codes scale(%scales : !scales) : !codes -> !values
    gpu.return
  }

  // CHECK-LABEL: @arrange_for_a_native_type
  // CHECK: %[[CODES:.*]] = rocq_tile.load
  // CHECK: rocq_tile.store %[[CODES]],
  gpu.func @arrange_for_a_native_type(%p: !llvm.ptr<1>) kernel attributes {known_block_size = array<i32: 64, 1, 1>} {
    %w = rocq_block.view %p[0, 0] : <[8, 64], f4E2M1FN>
    %codes = rocq_block.load %w[0, 0] : <[8, 64], f4E2M1FN> -> !codes
    %packed = rocq_block.arrange <mxfp4> %codes for f4E2M1FN : !codes -> !codes
    rocq_block.store %packed, %w[0, 0] : !codes -> <[8, 64], f4E2M1FN>
    gpu.return
  }

  // CHECK-LABEL: @widen
  // CHECK: rocq_tile.load {{.*}} : i32
  // CHECK-COUNT-4: rocq_tile.extend_pair f4E2M1FN {{.*}} scale %{{.*}} : vector<2xbf16>
  gpu.func @widen(%p: !llvm.ptr<1>) kernel attributes {known_block_size = array<i32: 64, 1, 1>} {
    %w = rocq_block.view %p[0, 0] : <[8, 64], f4E2M1FN>
    %packed = rocq_block.load %w[0, 0] : <[8, 64], f4E2M1FN> -> !codes
    %scales = arith.constant dense<2.0> : !scales
    %b = rocq_block.widen <mxfp4> %packed[0, 0] scale(%scales : !scales) : !codes -> tensor<8x64xbf16>
    gpu.return
  }
}
