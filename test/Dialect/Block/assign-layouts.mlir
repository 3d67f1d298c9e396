// RUN: rocq-opt %s --rocq-set-target=target=gfx942 --rocq-block-assign-layouts \
// RUN:   --split-input-file --verify-diagnostics | FileCheck %s --implicit-check-not=convert_layout

// With nothing else to go by, a lane takes eight neighbours, and lanes go along the row.

// CHECK: #[[$ROWS:.*]] = #rocq_block.layout<
// CHECK-SAME{LITERAL}: register = [[0, 1], [0, 2], [0, 4]],
// CHECK-SAME{LITERAL}: lane = [[0, 8], [0, 16], [0, 32], [1, 0], [2, 0], [4, 0]], wave = [[8, 0]]>
gpu.module @kernels {
  // CHECK-LABEL: @accesses_are_contiguous
  gpu.func @accesses_are_contiguous(%p: !llvm.ptr<1>) kernel
      attributes {known_block_size = array<i32: 128, 1, 1>} {
    %x = rocq_block.view %p[0, 0] : <[16, 64], f16>
    // CHECK: rocq_block.load {{.*}} -> tensor<16x64xf16, #[[$ROWS]]>
    // CHECK: arith.negf {{.*}} : tensor<16x64xf16, #[[$ROWS]]>
    %a = rocq_block.load %x[0, 0] : <[16, 64], f16> -> tensor<16x64xf16>
    %b = arith.negf %a : tensor<16x64xf16>
    gpu.return
  }
}

// -----

// A layout that is given spreads backwards too. All lanes of a row hold its sum.

// CHECK:      #[[$SUMS:.*]] = #rocq_block.layout<
// CHECK-SAME{LITERAL}: lane = [[1, 0], [2, 0], [4, 0], [8, 0], [0, 0], [0, 0]]>
// CHECK-NEXT: #[[$GIVEN:.*]] = #rocq_block.layout<register =
#given = #rocq_block.layout<register = [[0, 1]], lane = [[1, 0], [2, 0], [4, 0], [8, 0], [0, 2], [0, 4]]>
gpu.module @kernels {
  // CHECK-LABEL: @a_given_layout_spreads
  gpu.func @a_given_layout_spreads() kernel attributes {known_block_size = array<i32: 64, 1, 1>} {
    // CHECK: rocq_block.iota 0 : tensor<16x1xi32, #[[$SUMS]]>
    // CHECK: rocq_block.broadcast {{.*}} -> tensor<16x8xi32, #[[$GIVEN]]>
    // CHECK: rocq_block.reduce {{.*}} -> tensor<16x1xi32, #[[$SUMS]]>
    %rows = rocq_block.iota 0 : tensor<16x1xi32>
    %wide = rocq_block.broadcast %rows : tensor<16x1xi32> -> tensor<16x8xi32, #given>
    %sums = rocq_block.reduce <add> %wide : tensor<16x8xi32, #given> -> tensor<16x1xi32>
    gpu.return
  }
}

// -----

// The waves divide N, so both hold all of the lhs. Its vectors are as wide as one access.

// CHECK:      #[[$SUMS:.*]] = #rocq_block.layout<
// CHECK-SAME{LITERAL}: register = [[0, 1], [0, 2]], lane = [[1, 0], [2, 0], [4, 0], [8, 0], [0, 4], [0, 8]], wave = [[0, 16]]>
// CHECK-NEXT: #[[$LHS:.*]] = #rocq_block.layout<{{.*}} wave = {{\[}}[0, 0]]>
// CHECK-NEXT: #[[$RHS:.*]] = #rocq_block.layout<{{.*}} wave = {{\[}}[16, 0]]>
// CHECK-NEXT: #rocq_block.mma<{{.*}} vector = [8, 8]>
gpu.module @kernels {
  // CHECK-LABEL: @an_mma_decides
  gpu.func @an_mma_decides(%p: !llvm.ptr<1>, %n: i32) kernel
      attributes {known_block_size = array<i32: 128, 1, 1>} {
    %x = rocq_block.view %p[0, 0] : <[32, 32], f16>
    // CHECK: arith.constant {{.*}} : tensor<16x32xf32, #[[$SUMS]]>
    // CHECK: scf.for {{.*}} -> (tensor<16x32xf32, #[[$SUMS]]>)
    // CHECK:   rocq_block.load {{.*}} -> tensor<16x32xf16, #[[$LHS]]>
    // CHECK:   rocq_block.load {{.*}} -> tensor<32x32xf16, #[[$RHS]]>
    %zero = arith.constant dense<0.0> : tensor<16x32xf32>
    %sums = scf.for %k = %n to %n step %n iter_args(%c = %zero) -> tensor<16x32xf32> : i32 {
      %a = rocq_block.load %x[0, 0] : <[32, 32], f16> -> tensor<16x32xf16>
      %b = rocq_block.load %x[0, 0] : <[32, 32], f16> -> tensor<32x32xf16>
      %d = rocq_block.mma %a, %b, %c by <"v_mfma_f32_16x16x16_f16", waves = [1, 2]>
          : tensor<16x32xf16>, tensor<32x32xf16> -> tensor<16x32xf32>
      scf.yield %d : tensor<16x32xf32>
    }
    gpu.return
  }
}

// -----

!half = tensor<32x32xf16>
!sums = tensor<32x32xf32>
#down = #rocq_block.mma<"v_mfma_f32_16x16x16_f16", waves = [2, 1]>
#across = #rocq_block.mma<"v_mfma_f32_16x16x16_f16", waves = [1, 2]>
gpu.module @kernels {
  // As in attention: each wave has whole rows of the first result, and multiplies them again.
  // CHECK-LABEL: @a_result_stays_in_its_lanes
  gpu.func @a_result_stays_in_its_lanes(%one: f16) kernel
      attributes {known_block_size = array<i32: 128, 1, 1>} {
    %x = rocq_block.broadcast %one : f16 -> !half
    %zero = arith.constant dense<0.0> : !sums
    // CHECK: %[[P:.*]] = arith.truncf
    // CHECK: rocq_block.mma %[[P]],
    %s = rocq_block.mma %x, %x, %zero by #down : !half, !half -> !sums
    %p = arith.truncf %s : !sums to !half
    %o = rocq_block.mma %p, %x, %zero by #down : !half, !half -> !sums
    gpu.return
  }

  // Each wave has half of the columns, and needs all.
  // CHECK-LABEL: @converts_where_layouts_meet
  gpu.func @converts_where_layouts_meet(%one: f16) kernel
      attributes {known_block_size = array<i32: 128, 1, 1>} {
    %x = rocq_block.broadcast %one : f16 -> !half
    %zero = arith.constant dense<0.0> : !sums
    // CHECK: %[[P:.*]] = arith.truncf
    // CHECK: %[[MOVED:.*]] = rocq_block.convert_layout %[[P]]
    // CHECK: rocq_block.mma %[[MOVED]],
    %s = rocq_block.mma %x, %x, %zero by #across : !half, !half -> !sums
    %p = arith.truncf %s : !sums to !half
    %o = rocq_block.mma %p, %x, %zero by #across : !half, !half -> !sums
    gpu.return
  }

  // CHECK-LABEL: @a_broadcast_number_is_made_again
  gpu.func @a_broadcast_number_is_made_again(%one: f16) kernel
      attributes {known_block_size = array<i32: 128, 1, 1>} {
    // CHECK: %[[FIRST:.*]] = rocq_block.broadcast %arg0
    // CHECK: %[[AGAIN:.*]] = rocq_block.broadcast %arg0
    // CHECK: rocq_block.mma %[[AGAIN]], %[[FIRST]],
    %x = rocq_block.broadcast %one : f16 -> !half
    %zero = arith.constant dense<0.0> : !sums
    %s = rocq_block.mma %x, %x, %zero by #across : !half, !half -> !sums
    gpu.return
  }
}

// -----

gpu.module @kernels {
  // Lanes hold different rows of the whole, so it must move first.
  // CHECK-LABEL: @slice_of_some_lanes
  // CHECK: %[[MOVED:.*]] = rocq_block.convert_layout
  // CHECK: rocq_block.slice %[[MOVED]]
  gpu.func @slice_of_some_lanes() kernel attributes {known_block_size = array<i32: 64, 1, 1>} {
    %all = rocq_block.iota 0 : tensor<8x64xi32>
    %row = rocq_block.slice %all[0, 0] : tensor<8x64xi32> -> tensor<1x64xi32>
    gpu.return
  }
}

// -----

gpu.module @kernels {
  // expected-error @+1 {{its known_block_size must be a power of two from 64 to 1024, along x}}
  gpu.func @three_waves() kernel attributes {known_block_size = array<i32: 192, 1, 1>} {
    rocq_block.barrier
    gpu.return
  }
}

// -----

gpu.module @kernels {
  // expected-error @+1 {{must have one block, and take only pointers and numbers}}
  gpu.func @takes_a_tile(%x: tensor<8x8xf32>) kernel attributes {known_block_size = array<i32: 64, 1, 1>} {
    rocq_block.barrier
    gpu.return
  }
}
