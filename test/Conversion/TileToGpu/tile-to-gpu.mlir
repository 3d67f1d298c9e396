// RUN: rocq-opt %s --rocq-set-target=target=gfx950 --convert-tile-to-gpu | FileCheck %s --check-prefixes=CHECK,CDNA4
// RUN: rocq-opt %s --rocq-set-target=target=gfx1201 --convert-tile-to-gpu | FileCheck %s --check-prefixes=CHECK,RDNA4

gpu.module @kernels {
  // CHECK-LABEL: gpu.func @copies
  // CHECK: %[[WINDOW:.*]] = rocdl.make.buffer.rsrc
  // CHECK: rocdl.raw.ptr.buffer.load %[[WINDOW]], {{.*}} : vector<4xi32>
  // CHECK: rocdl.raw.ptr.buffer.store {{.*}}, %[[WINDOW]], {{.*}} : vector<4xi32>
  gpu.func @copies(%pointer: !llvm.ptr<1>, %start: i64, %size: i64, %offset: i32) {
    %window = rocq_tile.descriptor %pointer[%start] size %size
    %run = rocq_tile.load %window[%offset] : vector<8xbf16>
    rocq_tile.store %run, %window[%offset + %offset] nontemporal : vector<8xbf16>
    gpu.return
  }

  // CHECK: llvm.mlir.global internal @exchanges.lds() {{.*}} : !llvm.array<256 x i8>
  // CHECK-LABEL: gpu.func @exchanges
  // CHECK: llvm.store {{.*}} : f32, !llvm.ptr<3>
  // CHECK: amdgpu.memory_counter_wait ds(0)
  // CHECK: rocdl.s.barrier
  // CHECK: llvm.load {{.*}} : !llvm.ptr<3> -> f32
  // CHECK: amdgpu.dpp {{.*}} quad_perm([1 : i32, 0 : i32, 3 : i32, 2 : i32])
  // CHECK: amdgpu.swizzle_bitmode %{{.*}} 31 0 16
  gpu.func @exchanges(%x: f32, %offset: i32) -> f32 attributes {rocq_tile.lds_bytes = 256} {
    rocq_tile.lds_write %x, [%offset] : f32
    rocq_tile.barrier
    %y = rocq_tile.lds_read [%offset] : f32
    %near = rocq_tile.shuffle_xor %y, 1 : f32
    %far = rocq_tile.shuffle_xor %near, 16 : f32
    gpu.return %far : f32
  }

  // CHECK-LABEL: gpu.func @encodes_fp4
  // CDNA4-COUNT-4: amdgpu.packed_scaled_trunc {{.*}} : vector<2xbf16> to vector<8xf4E2M1FN>
  // RDNA4-NOT: amdgpu.packed_scaled_trunc
  // CHECK: gpu.return
  gpu.func @encodes_fp4(%x: vector<8xbf16>, %exponent: i32) -> vector<1xi32> {
    %codes = rocq_tile.encode <e2m1> %x exponent %exponent : vector<8xbf16> -> vector<1xi32>
    gpu.return %codes : vector<1xi32>
  }

  // CHECK-LABEL: gpu.func @decodes_fp8
  // CHECK-COUNT-4: amdgpu.ext_packed_fp8 {{.*}} : vector<4xf8E4M3FN> to vector<2xf32>
  gpu.func @decodes_fp8(%codes: vector<2xi32>) -> vector<8xf32> {
    %x = rocq_tile.decode <e4m3> %codes : vector<2xi32> -> vector<8xf32>
    gpu.return %x : vector<8xf32>
  }
}
