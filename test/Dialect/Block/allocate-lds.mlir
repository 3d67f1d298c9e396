// RUN: rocq-opt %s --rocq-set-target=target=gfx942 --rocq-block-allocate-lds \
// RUN:   --split-input-file --verify-diagnostics | FileCheck %s

// A buffer of 1024 bytes, and a tile that fills it.
#order = #rocq_block.layout<offset = [[0, 1], [0, 2], [0, 4], [0, 8], [1, 0], [2, 0], [4, 0], [8, 0]]>
!lds = !rocq_block.lds<16x16xf32, #order>
!tile = tensor<16x16xf32>

gpu.module @kernels {
  // CHECK-LABEL: @in_use_together
  // CHECK-SAME: rocq_tile.lds_bytes = 2048
  // CHECK-NEXT: rocq_block.alloc at 0
  // CHECK-NEXT: rocq_block.alloc at 1024
  // CHECK-NOT:  rocq_block.{{alloc|barrier}}
  gpu.func @in_use_together() kernel attributes {known_block_size = array<i32: 64, 1, 1>} {
    %a = rocq_block.alloc : !lds
    %b = rocq_block.alloc : !lds
    %unused = rocq_block.alloc : !lds
    %0 = rocq_block.read %a[0, 0] : !lds -> !tile
    rocq_block.write %0[0, 0] to %b : !tile -> !lds
    %1 = rocq_block.read %a[0, 0] : !lds -> !tile
    gpu.return
  }

  // They share their bytes, so the write must wait for every wave's read.
  // CHECK-LABEL: @one_after_the_other
  // CHECK-SAME: rocq_tile.lds_bytes = 1024
  // CHECK-NEXT: rocq_block.alloc at 0
  // CHECK-NEXT: rocq_block.alloc at 0
  // CHECK-NEXT: rocq_block.read
  // CHECK-NEXT: rocq_block.barrier
  // CHECK-NEXT: rocq_block.write
  gpu.func @one_after_the_other() kernel attributes {known_block_size = array<i32: 64, 1, 1>} {
    %a = rocq_block.alloc : !lds
    %b = rocq_block.alloc : !lds
    %0 = rocq_block.read %a[0, 0] : !lds -> !tile
    rocq_block.write %0[0, 0] to %b : !tile -> !lds
    gpu.return
  }

  // CHECK-LABEL: @arrive_borrows_a_word_only_between_uses
  // CHECK:     rocq_block.arrive %{{.*}} of %arg1{{$}}
  // CHECK:     rocq_block.arrive %{{.*}} of %arg1 {lds_offset = 0
  gpu.func @arrive_borrows_a_word_only_between_uses(%p: !llvm.ptr<1>, %i: i32) kernel
      attributes {known_block_size = array<i32: 128, 1, 1>} {
    %a = rocq_block.alloc : !lds
    %0 = rocq_block.read %a[0, 0] : !lds -> !tile
    %first = rocq_block.arrive %p[%i] of %i
    %1 = rocq_block.read %a[0, 0] : !lds -> !tile
    %second = rocq_block.arrive %p[%i] of %i
    gpu.return
  }

  // CHECK-LABEL: @one_barrier_is_enough
  // CHECK:      rocq_block.read
  // CHECK-NEXT: rocq_block.barrier
  // CHECK-NEXT: rocq_block.write
  gpu.func @one_barrier_is_enough() kernel attributes {known_block_size = array<i32: 64, 1, 1>} {
    %a = rocq_block.alloc : !lds
    %b = rocq_block.alloc : !lds
    %0 = rocq_block.read %a[0, 0] : !lds -> !tile
    rocq_block.barrier
    rocq_block.write %0[0, 0] to %b : !tile -> !lds
    gpu.return
  }

  // CHECK-LABEL: @a_use_lasts_its_whole_loop
  // CHECK-NEXT: rocq_block.alloc at 0
  // CHECK-NEXT: rocq_block.alloc at 1024
  gpu.func @a_use_lasts_its_whole_loop(%n: i32) kernel attributes {known_block_size = array<i32: 64, 1, 1>} {
    %a = rocq_block.alloc : !lds
    %b = rocq_block.alloc : !lds
    scf.for %i = %n to %n step %n : i32 {
      %0 = rocq_block.read %a[0, 0] : !lds -> !tile
      rocq_block.write %0[0, 0] to %b : !tile -> !lds
    }
    gpu.return
  }

  // CHECK-LABEL: @a_copy_lasts_until_its_barrier
  // CHECK-NEXT: rocq_block.alloc at 0
  // CHECK-NEXT: rocq_block.alloc at 1024
  gpu.func @a_copy_lasts_until_its_barrier(%p: !llvm.ptr<1>) kernel
      attributes {known_block_size = array<i32: 64, 1, 1>} {
    %a = rocq_block.alloc : !lds
    %b = rocq_block.alloc : !lds
    %x = rocq_block.view %p[0, 0] : <[16, 16], f32>
    %token = rocq_block.copy %x[0, 0] to %a : <[16, 16], f32> -> !lds
    %0 = rocq_block.read %b[0, 0] : !lds -> !tile
    rocq_block.barrier after %token
    gpu.return
  }

  // CHECK-LABEL: @leaves_the_room_of_lane_level_code
  // CHECK-SAME: rocq_tile.lds_bytes = 1136
  // CHECK-NEXT: rocq_block.alloc at 112
  gpu.func @leaves_the_room_of_lane_level_code() kernel
      attributes {known_block_size = array<i32: 64, 1, 1>, rocq_tile.lds_bytes = 100} {
    %a = rocq_block.alloc : !lds
    %0 = rocq_block.read %a[0, 0] : !lds -> !tile
    gpu.return
  }

  // CHECK-LABEL: @keeps_a_given_offset
  // CHECK-NEXT: rocq_block.alloc at 1536
  // CHECK-NEXT: rocq_block.alloc at 512
  gpu.func @keeps_a_given_offset() kernel attributes {known_block_size = array<i32: 64, 1, 1>} {
    %a = rocq_block.alloc : !lds
    %b = rocq_block.alloc at 512 : !lds
    %0 = rocq_block.read %a[0, 0] : !lds -> !tile
    gpu.return
  }
}

// -----

!lds = !rocq_block.lds<16385x1xf32, #rocq_block.layout<>>
gpu.module @kernels {
  // expected-error @+1 {{needs 65552 bytes of LDS, but gfx942 has 65536}}
  gpu.func @too_large() kernel attributes {known_block_size = array<i32: 64, 1, 1>} {
    %a = rocq_block.alloc : !lds
    %0 = rocq_block.read %a[0, 0] : !lds -> tensor<1x1xf32>
    gpu.return
  }
}

// -----

!lds = !rocq_block.lds<1x1xf32, #rocq_block.layout<>>
gpu.module @kernels {
  gpu.func @chosen_at_run_time(%c: i1) kernel attributes {known_block_size = array<i32: 64, 1, 1>} {
    %a = rocq_block.alloc : !lds
    // expected-error @+1 {{'arith.select' op cannot take a buffer in LDS}}
    %b = arith.select %c, %a, %a : !lds
    gpu.return
  }
}

// -----

!lds = !rocq_block.lds<1x4xf32, #rocq_block.layout<offset = [[0, 1], [0, 2]]>>
gpu.module @kernels {
  gpu.func @copy_outlives_its_buffer(%p: !llvm.ptr<1>, %c: i1) kernel
      attributes {known_block_size = array<i32: 64, 1, 1>} {
    %x = rocq_block.view %p[0, 0] : <[1, 4], f32>
    scf.if %c {
      // expected-error @+1 {{has a copy that no barrier in its block waits for}}
      %a = rocq_block.alloc : !lds
      %token = rocq_block.copy %x[0, 0] to %a : <[1, 4], f32> -> !lds
    }
    gpu.return
  }
}
