// RUN: rocq-opt %s --rocq-set-target=target=gfx950 --rocq-block-assign-layouts --rocq-block-stage-in-lds \
// RUN:   --split-input-file --verify-diagnostics | FileCheck %s --check-prefixes=CHECK,COPY
// RUN: rocq-opt %s --rocq-set-target=target=gfx942 --rocq-block-assign-layouts --rocq-block-stage-in-lds \
// RUN:   --split-input-file --verify-diagnostics | FileCheck %s --check-prefixes=CHECK,REGS

// The row-major lhs goes through LDS. The rhs is packed in panels, and is loaded as it is.

#panel = #rocq_block.layout<offset = [[0, 1], [0, 2], [0, 4], [1, 0], [2, 0], [4, 0], [8, 0], [0, 8], [0, 16]]>
!x = !rocq_block.view<[32, 512], f16>
!w = !rocq_block.view<[32, 512], f16, panel = #panel>
!half = tensor<32x32xf16>
!sums = tensor<32x32xf32>
gpu.module @kernels {
  // CHECK-LABEL: @operands
  // CHECK:      %[[BUFFER:.*]] = rocq_block.alloc : <32x32xf16,
  // CHECK-NEXT: scf.for
  // COPY-NEXT:    %[[TOKEN:.*]] = rocq_block.copy {{.*}} to %[[BUFFER]]
  // REGS-NEXT:    %[[ROWS:.*]] = rocq_block.load
  // REGS-NEXT:    rocq_block.write %[[ROWS]][0, 0] to %[[BUFFER]]
  // CHECK-NEXT:   %[[B:.*]] = rocq_block.load {{.*}} panel
  // COPY-NEXT:    rocq_block.barrier after %[[TOKEN]]
  // REGS-NEXT:    rocq_block.barrier
  // CHECK-NEXT:   %[[A:.*]] = rocq_block.read %[[BUFFER]][0, 0]
  // CHECK-NEXT:   rocq_block.mma %[[A]], %[[B]],
  // CHECK-NEXT:   rocq_block.barrier
  // CHECK-NEXT:   scf.yield
  gpu.func @operands(%p: !llvm.ptr<1>, %first: i32, %end: i32) kernel
      attributes {known_block_size = array<i32: 128, 1, 1>} {
    %c32 = arith.constant 32 : i32
    %x = rocq_block.view %p[0, 0] : !x
    %w = rocq_block.view %p[0, 0] : !w
    %zero = arith.constant dense<0.0> : !sums
    %sums = scf.for %k = %first to %end step %c32 iter_args(%c = %zero) -> !sums : i32 {
      %a = rocq_block.load %x[0, %k] : !x -> !half
      %b = rocq_block.load %w[0, %k] : !w -> !half
      %d = rocq_block.mma %a, %b, %c by <"v_mfma_f32_16x16x16_f16", waves = [1, 2]>
          : !half, !half -> !sums
      scf.yield %d : !sums
    }
    gpu.return
  }
}

// -----

!rows = tensor<64x4xi32, #rocq_block.layout<register = [[0, 1], [0, 2]], lane = [[1, 0], [2, 0], [4, 0], [8, 0], [16, 0], [32, 0]]>>
!reordered = tensor<64x4xi32, #rocq_block.layout<register = [[0, 2], [0, 1]], lane = [[1, 0], [2, 0], [4, 0], [8, 0], [16, 0], [32, 0]]>>
!columns = tensor<64x4xi32, #rocq_block.layout<register = [[1, 0], [2, 0]], lane = [[0, 1], [0, 2], [4, 0], [8, 0], [16, 0], [32, 0]]>>
gpu.module @kernels {
  // CHECK-LABEL: @conversion_within_lanes
  // CHECK-NEXT: rocq_block.iota
  // CHECK-NEXT: rocq_block.convert_layout
  // CHECK-NEXT: gpu.return
  gpu.func @conversion_within_lanes() kernel attributes {known_block_size = array<i32: 64, 1, 1>} {
    %a = rocq_block.iota 0 : !rows
    %b = rocq_block.convert_layout %a : !rows -> !reordered
    gpu.return
  }

  // CHECK-LABEL: @conversion_between_lanes
  // CHECK-NEXT: %[[A:.*]] = rocq_block.iota
  // CHECK-NEXT: %[[BUFFER:.*]] = rocq_block.alloc : <64x4xi32,
  // CHECK-NEXT: rocq_block.write %[[A]][0, 0] to %[[BUFFER]]
  // CHECK-NEXT: rocq_block.barrier
  // CHECK-NEXT: %[[B:.*]] = rocq_block.read %[[BUFFER]][0, 0]
  // CHECK-NEXT: arith.addi %[[B]], %[[B]]
  gpu.func @conversion_between_lanes() kernel attributes {known_block_size = array<i32: 64, 1, 1>} {
    %a = rocq_block.iota 0 : !rows
    %b = rocq_block.convert_layout %a : !rows -> !columns
    %c = arith.addi %b, %b : !columns
    gpu.return
  }

  // The second barrier keeps the next trip from writing too early.
  // CHECK-LABEL: @conversion_in_a_loop
  // CHECK:      rocq_block.alloc
  // CHECK-NEXT: scf.for
  // CHECK-NEXT:   rocq_block.write
  // CHECK-NEXT:   rocq_block.barrier
  // CHECK-NEXT:   rocq_block.read
  // CHECK-NEXT:   rocq_block.barrier
  gpu.func @conversion_in_a_loop(%n: i32) kernel attributes {known_block_size = array<i32: 64, 1, 1>} {
    %a = rocq_block.iota 0 : !rows
    scf.for %i = %n to %n step %n : i32 {
      %b = rocq_block.convert_layout %a : !rows -> !columns
    }
    gpu.return
  }
}

// -----

// The lanes span 16 rows, so LDS takes the tile in rounds of 16.

!tile = tensor<32x4xi32, #rocq_block.layout<register = [[16, 0]], lane = [[1, 0], [2, 0], [4, 0], [8, 0], [0, 1], [0, 2]]>>
gpu.module @kernels {
  // CHECK-LABEL: @slices
  // CHECK:      %[[TILE:.*]] = rocq_block.iota
  // CHECK:      %[[BUFFER:.*]] = rocq_block.alloc : <16x4xi32,
  // CHECK:      scf.for unsigned %[[ROUND:.*]] = %c0_i32 to %c32_i32 step %c16_i32
  // CHECK-NEXT:   rocq_block.barrier
  // CHECK-NEXT:   rocq_block.write %[[TILE]][%[[ROUND]], 0] to %[[BUFFER]]
  // CHECK-NEXT:   rocq_block.barrier
  // CHECK-NEXT:   scf.for %[[ROW:.*]] = %c0_i32 to %c16_i32 step %c8_i32
  // CHECK-NEXT:     %[[AT:.*]] = arith.addi %[[ROUND]], %[[ROW]]
  // CHECK-NEXT:     %[[ROWS:.*]] = rocq_block.read %[[BUFFER]][%[[ROW]], 0]
  // CHECK-NEXT:     rocq_block.store %[[ROWS]], %{{.*}}[%[[AT]], 0]
  gpu.func @slices(%p: !llvm.ptr<1>) kernel attributes {known_block_size = array<i32: 64, 1, 1>} {
    %c0 = arith.constant 0 : i32
    %c8 = arith.constant 8 : i32
    %c32 = arith.constant 32 : i32
    %y = rocq_block.view %p[0, 0] : <[32, 4], i32>
    %tile = rocq_block.iota 0 : !tile
    scf.for %row = %c0 to %c32 step %c8 : i32 {
      %rows = rocq_block.slice %tile[%row, 0] : !tile -> tensor<8x4xi32>
      rocq_block.store %rows, %y[%row, 0] : tensor<8x4xi32> -> <[32, 4], i32>
    }
    gpu.return
  }
}

// -----

gpu.module @kernels {
  gpu.func @slice_outside_a_loop(%row: i32) kernel attributes {known_block_size = array<i32: 64, 1, 1>} {
    %tile = rocq_block.iota 0 : tensor<32x4xi32>
    // expected-error @+1 {{at a run-time row needs the counter of a loop}}
    %rows = rocq_block.slice %tile[%row, 0] : tensor<32x4xi32> -> tensor<8x4xi32>
    gpu.return
  }
}

// -----

gpu.module @kernels {
  gpu.func @slices_of_some_rows(%n: i32) kernel attributes {known_block_size = array<i32: 64, 1, 1>} {
    %tile = rocq_block.iota 0 : tensor<32x4xi32>
    scf.for %row = %n to %n step %n : i32 {
      // expected-error @+1 {{must take whole rows, in a loop that walks all of them}}
      %rows = rocq_block.slice %tile[%row, 0] : tensor<32x4xi32> -> tensor<8x4xi32>
    }
    gpu.return
  }
}

// -----

!x = !rocq_block.view<[16, 512], f16>
!half = tensor<16x32xf16>
!sums = tensor<16x16xf32>
gpu.module @kernels {
  // The copy ends before a store can change what it reads.
  // CHECK-LABEL: @store_behind_a_load
  // CHECK: rocq_block.barrier
  // CHECK: rocq_block.store
  // CHECK: rocq_block.mma
  gpu.func @store_behind_a_load(%p: !llvm.ptr<1>, %n: i32) kernel attributes {known_block_size = array<i32: 64, 1, 1>} {
    %c0 = arith.constant 0 : i32
    %c32 = arith.constant 32 : i32
    %x = rocq_block.view %p[0, 0] : !x
    %ones = arith.constant dense<1.0> : !half
    %zero = arith.constant dense<0.0> : !sums
    %sums = scf.for %k = %c0 to %n step %c32 iter_args(%c = %zero) -> !sums : i32 {
      %a = rocq_block.load %x[0, %k] : !x -> !half
      rocq_block.store %ones, %x[0, %k] : !half -> !x
      %d = rocq_block.mma %a, %ones, %c by <"v_mfma_f32_16x16x16_f16", waves = [1, 1]> : !half, !half -> !sums
      scf.yield %d : !sums
    }
    gpu.return
  }
}
