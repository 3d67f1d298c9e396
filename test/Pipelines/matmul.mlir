// RUN: rocq-opt %s --rocq-fuse --rocq-select-tiling --convert-rocq-to-tile | FileCheck %s --check-prefix=TILE
// RUN: rocq-opt %s --rocq-fuse --rocq-select-tiling --convert-rocq-to-tile --convert-tile-to-gpu | FileCheck %s --check-prefix=GPU

// TILE: gpu.func @pack_weights
// TILE: gpu.func @matmul_64x64x128
// TILE: rocq_tile.load_to_lds
// TILE: scf.for
// TILE: rocq_tile.await %
// TILE-NEXT: rocq_tile.barrier
// TILE: rocq_tile.mma <v_mfma_scale_f32_16x16x128_f8f6f4, fp4, fp6> %{{.*}} scale %{{.*}} scale %{{.*}} : vector<4xi32>, vector<6xi32>, vector<4xf32>
// TILE: rocq_tile.store {{.*}} : vector<{{2|4}}xi32>

// GPU: gpu.func @matmul_64x64x128
// GPU: rocdl.raw.ptr.buffer.load.lds {{.*}}alias_scopes
// GPU: llvm.load {{.*}}noalias_scopes
// GPU: amdgpu.scaled_mfma 16x16x128
// GPU-NOT: rocq_tile.
!x = !rocq.tensor<64x2048, mxfp6_e2m3>
!w = !rocq.tensor<64x2048, mxfp4>
module attributes {rocq.target = "gfx950"} {
  func.func @linear(%x: !x, %w: !w {rocq.weight}) -> tensor<64x64xbf16> {
    %y = rocq.matmul %x, %w {tiling = #rocq.tiling<block = [64, 64, 128], waves = [1, 4], stages = 3>} : !x, !w -> tensor<64x64xbf16>
    return %y : tensor<64x64xbf16>
  }
}
