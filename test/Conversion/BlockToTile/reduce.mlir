// RUN: rocq-opt %s --rocq-set-target=target=gfx950 --rocq-block-assign-layouts --rocq-block-distribute \
// RUN:   | FileCheck %s --implicit-check-not=rocq_block.

// A row has 16 columns: two in each lane, in four lanes of each of two waves.
!tile = tensor<16x16xf32, #rocq_block.layout<register = [[0, 1]], lane = [[1, 0], [2, 0], [4, 0], [8, 0], [0, 2], [0, 4]], wave = [[0, 8]]>>

gpu.module @kernels {
  // CHECK-LABEL: @within_a_lane
  // CHECK: arith.addf
  // CHECK-NOT: rocq_tile.
  gpu.func @within_a_lane(%x: f32) kernel attributes {known_block_size = array<i32: 128, 1, 1>} {
    %a = rocq_block.broadcast %x : f32 -> !tile
    %b = rocq_block.reduce <add> %a : !tile -> tensor<16x8xf32>
    gpu.return
  }

  // CHECK-LABEL: @within_a_wave
  // CHECK: rocq_tile.shuffle_xor %{{.*}}, 16
  // CHECK: arith.maxnumf
  // CHECK: rocq_tile.shuffle_xor %{{.*}}, 32
  // CHECK: arith.maxnumf
  // CHECK-NOT: rocq_tile.
  gpu.func @within_a_wave(%x: f32) kernel attributes {known_block_size = array<i32: 128, 1, 1>} {
    %a = rocq_block.broadcast %x : f32 -> !tile
    %b = rocq_block.reduce <maxnumf> %a : !tile -> tensor<16x2xf32>
    gpu.return
  }

  // One lane of each row writes its wave's sum. Neighbours read one sum each, and exchange them.
  // CHECK-LABEL: @across_waves
  // CHECK-SAME: rocq_tile.lds_bytes = 128
  // CHECK-COUNT-2: rocq_tile.shuffle_xor
  // CHECK: scf.if
  // CHECK: rocq_tile.lds_write
  // CHECK: rocq_tile.barrier
  // CHECK: rocq_tile.lds_read
  // CHECK: rocq_tile.shuffle_xor %{{.*}}, 16
  // CHECK: arith.addf
  // CHECK-NOT: rocq_tile.
  gpu.func @across_waves(%x: f32) kernel attributes {known_block_size = array<i32: 128, 1, 1>} {
    %a = rocq_block.broadcast %x : f32 -> !tile
    %b = rocq_block.reduce <add> %a : !tile -> tensor<16x1xf32>
    gpu.return
  }

  // A second barrier keeps the next trip's write from overtaking the read.
  // CHECK-LABEL: @in_a_loop
  // CHECK: rocq_tile.lds_read
  // CHECK: rocq_tile.barrier
  gpu.func @in_a_loop(%x: f32, %again: i1) kernel attributes {known_block_size = array<i32: 128, 1, 1>} {
    scf.while : () -> () {
      %a = rocq_block.broadcast %x : f32 -> !tile
      %b = rocq_block.reduce <add> %a : !tile -> tensor<16x1xf32>
      scf.condition(%again)
    } do {
      scf.yield
    }
    gpu.return
  }
}
