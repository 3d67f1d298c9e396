// RUN: rocq-opt %s --rocq-set-target=target=gfx942 --rocq-block-assign-layouts --rocq-block-split-phases \
// RUN:   --split-input-file --verify-diagnostics | FileCheck %s

#order = #rocq_block.layout<offset = [[0, 1], [0, 2], [0, 4], [0, 8], [0, 16], [1, 0], [2, 0], [4, 0], [8, 0]]>
#along_k = #rocq_block.mma<"v_mfma_f32_16x16x16_f16", waves = [1, 1], vector = [4, 4], phase = [16, 16, 16]>
#along_m = #rocq_block.mma<"v_mfma_f32_16x16x16_f16", waves = [1, 1], phase = [16, 16, 32]>
!x = !rocq_block.view<[32, 32], f16>
!lds = !rocq_block.lds<16x32xf16, #order>
!half = tensor<16x32xf16>
!sums = tensor<16x16xf32>
gpu.module @kernels {
  // Each phase reads and widens only its own part.
  // CHECK-LABEL: @along_k
  // CHECK:      %[[ZERO:.*]] = arith.constant
  // CHECK-NEXT: %[[A0:.*]] = rocq_block.read %{{.*}}[0, 0] {{.*}} -> tensor<16x16xf16,
  // CHECK-NEXT: %[[B0:.*]] = rocq_block.widen <fp8> %{{.*}}[0, 0] {{.*}} -> tensor<16x16xf16,
  // CHECK-NEXT: %[[HALF:.*]] = rocq_block.mma %[[A0]], %[[B0]], %[[ZERO]]
  // CHECK-NEXT: rocq_tile.sched_barrier
  // CHECK-NEXT: %[[A1:.*]] = rocq_block.read %{{.*}}[0, 16]
  // CHECK-NEXT: %[[B1:.*]] = rocq_block.widen <fp8> %{{.*}}[0, 16]
  // CHECK-NEXT: %[[ALL:.*]] = rocq_block.mma %[[A1]], %[[B1]], %[[HALF]]
  // CHECK-NEXT: rocq_tile.sched_barrier
  // CHECK-NEXT: arith.negf %[[ALL]]
  gpu.func @along_k(%p: !llvm.ptr<1>) kernel attributes {known_block_size = array<i32: 64, 1, 1>} {
    %buffer = rocq_block.alloc : !lds
    %w = rocq_block.view %p[0, 0] : <[16, 32], i8>
    %codes = rocq_block.load %w[0, 0] : <[16, 32], i8> -> tensor<16x32xi8>
    %zero = arith.constant dense<0.0> : !sums
    %a = rocq_block.read %buffer[0, 0] : !lds -> !half
    %b = rocq_block.widen <fp8> %codes[0, 0] : tensor<16x32xi8> -> !half
    %d = rocq_block.mma %a, %b, %zero by #along_k : !half, !half -> !sums
    %y = arith.negf %d : !sums
    gpu.return
  }

  // Tiles in registers are sliced, and the parts of the result put together again.
  // CHECK-LABEL: @along_m
  // CHECK:      %[[A:.*]] = rocq_block.load
  // CHECK-NEXT: %[[B:.*]] = rocq_block.load
  // CHECK-NEXT: %[[C:.*]] = arith.constant
  // CHECK-NEXT: %[[C0:.*]] = rocq_block.slice %[[C]][0, 0]
  // CHECK-NEXT: %[[A0:.*]] = rocq_block.slice %[[A]][0, 0]
  // CHECK-NEXT: %[[D0:.*]] = rocq_block.mma %[[A0]], %[[B]], %[[C0]]
  // CHECK-NEXT: rocq_tile.sched_barrier
  // CHECK-NEXT: %[[C1:.*]] = rocq_block.slice %[[C]][16, 0]
  // CHECK-NEXT: %[[A1:.*]] = rocq_block.slice %[[A]][16, 0]
  // CHECK-NEXT: %[[D1:.*]] = rocq_block.mma %[[A1]], %[[B]], %[[C1]]
  // CHECK-NEXT: rocq_tile.sched_barrier
  // CHECK-NEXT: %[[UPPER:.*]] = rocq_block.insert %[[D0]] into %[[C]][0, 0]
  // CHECK-NEXT: rocq_block.insert %[[D1]] into %[[UPPER]][16, 0]
  gpu.func @along_m(%p: !llvm.ptr<1>) kernel attributes {known_block_size = array<i32: 64, 1, 1>} {
    %x = rocq_block.view %p[0, 0] : !x
    %a = rocq_block.load %x[0, 0] : !x -> tensor<32x32xf16>
    %b = rocq_block.load %x[0, 0] : !x -> !half
    %c = arith.constant dense<0.0> : tensor<32x16xf32>
    %d = rocq_block.mma %a, %b, %c by #along_m : tensor<32x32xf16>, !half -> tensor<32x16xf32>
    gpu.return
  }

  // As the gate and up projections do, two mmas with one lhs share their phases.
  // CHECK-LABEL: @shared_lhs
  // CHECK:      %[[A0:.*]] = rocq_block.read %{{.*}}[0, 0]
  // CHECK-NOT:  rocq_tile.sched_barrier
  // CHECK:      rocq_block.mma %[[A0]],
  // CHECK-NOT:  rocq_tile.sched_barrier
  // CHECK:      rocq_block.mma %[[A0]],
  // CHECK-NEXT: rocq_tile.sched_barrier
  gpu.func @shared_lhs() kernel attributes {known_block_size = array<i32: 64, 1, 1>} {
    %buffer = rocq_block.alloc : !lds
    %gate = arith.constant dense<1.0> : !half
    %up = arith.constant dense<2.0> : !half
    %zero = arith.constant dense<0.0> : !sums
    %a = rocq_block.read %buffer[0, 0] : !lds -> !half
    %g = rocq_block.mma %a, %gate, %zero by #along_k : !half, !half -> !sums
    %u = rocq_block.mma %a, %up, %zero by #along_k : !half, !half -> !sums
    gpu.return
  }

  // After the barrier, LDS may hold something else.
  // CHECK-LABEL: @a_read_stays_before_a_barrier
  // CHECK:      %[[A:.*]] = rocq_block.read {{.*}} -> tensor<16x32xf16,
  // CHECK-NEXT: rocq_block.barrier
  // CHECK-NEXT: rocq_block.slice %[[A]][0, 0]
  // CHECK-NOT:  rocq_block.read
  gpu.func @a_read_stays_before_a_barrier() kernel attributes {known_block_size = array<i32: 64, 1, 1>} {
    %buffer = rocq_block.alloc : !lds
    %zero = arith.constant dense<0.0> : !sums
    %a = rocq_block.read %buffer[0, 0] : !lds -> !half
    rocq_block.barrier
    %d = rocq_block.mma %a, %a, %zero by #along_k : !half, !half -> !sums
    gpu.return
  }
}

// -----

!half = tensor<32x16xf16>
#method = #rocq_block.mma<"v_mfma_f32_16x16x16_f16", waves = [2, 1], phase = [16, 32, 16]>
gpu.module @kernels {
  gpu.func @phase_for_one_of_two_waves() kernel attributes {known_block_size = array<i32: 128, 1, 1>} {
    %a = arith.constant dense<1.0> : !half
    %c = arith.constant dense<0.0> : tensor<32x32xf32>
    // expected-error @+1 {{has phases that are smaller than what its lanes and waves span}}
    %d = rocq_block.mma %a, %a, %c by #method : !half, !half -> tensor<32x32xf32>
    gpu.return
  }
}
