// RUN: rocq-opt %s --rocq-tile-take-turns | FileCheck %s

module attributes {gpu.container_module, rocq.target = "gfx942"} {
  gpu.module @kernels {
    // CHECK-LABEL: @two_waves_on_a_simd
    // CHECK:      rocq_tile.mma
    // CHECK:      rocdl.s.setprio 0
    // CHECK:      %[[OTHER:.*]] = arith.xori %[[TURN:.*]], %
    // CHECK:      rocq_tile.barrier skip %[[OTHER]]
    // CHECK:      scf.if
    // CHECK:      rocdl.s.setprio 1
    // CHECK:      arith.addf
    // CHECK-NEXT: rocq_tile.barrier skip %[[TURN]]
    // CHECK-NEXT: rocdl.s.setprio 2
    gpu.func @two_waves_on_a_simd(%a: vector<2xi32>, %c: vector<4xf32>, %rises: i1) kernel attributes {known_block_size = array<i32: 512, 1, 1>} {
      %0 = rocq_tile.mma <v_mfma_f32_16x16x16_f16, f16, f16> %a, %a, %c : vector<2xi32>, vector<2xi32>, vector<4xf32>
      rocq_tile.sched_barrier
      %1 = scf.if %rises -> vector<4xf32> {
        scf.yield %c : vector<4xf32>
      } else {
        scf.yield %0 : vector<4xf32>
      }
      %2 = arith.addf %1, %1 : vector<4xf32>
      rocq_tile.barrier
      gpu.return
    }

    // CHECK-LABEL: @one_wave_on_a_simd
    // CHECK:      rocdl.s.setprio 0
    // CHECK-NOT:  rocq_tile.barrier
    // CHECK:      arith.addf
    // CHECK-NEXT: rocq_tile.barrier{{$}}
    gpu.func @one_wave_on_a_simd(%a: vector<2xi32>, %c: vector<4xf32>, %rises: i1) kernel attributes {known_block_size = array<i32: 256, 1, 1>} {
      %0 = rocq_tile.mma <v_mfma_f32_16x16x16_f16, f16, f16> %a, %a, %c : vector<2xi32>, vector<2xi32>, vector<4xf32>
      rocq_tile.sched_barrier
      %1 = scf.if %rises -> vector<4xf32> {
        scf.yield %c : vector<4xf32>
      } else {
        scf.yield %0 : vector<4xf32>
      }
      %2 = arith.addf %1, %1 : vector<4xf32>
      rocq_tile.barrier
      gpu.return
    }

    // CHECK-LABEL: @lds_is_read_before_the_barrier
    // CHECK-NOT:  rocdl.s.setprio
    // CHECK:      rocq_tile.barrier{{$}}
    gpu.func @lds_is_read_before_the_barrier(%a: vector<2xi32>, %c: vector<4xf32>, %rises: i1) kernel attributes {known_block_size = array<i32: 512, 1, 1>} {
      %0 = rocq_tile.mma <v_mfma_f32_16x16x16_f16, f16, f16> %a, %a, %c : vector<2xi32>, vector<2xi32>, vector<4xf32>
      rocq_tile.sched_barrier
      %1 = scf.if %rises -> vector<4xf32> {
        scf.yield %c : vector<4xf32>
      } else {
        scf.yield %0 : vector<4xf32>
      }
      %zero = arith.constant 0 : i32
      %2 = rocq_tile.lds_read [%zero] : i32
      rocq_tile.barrier
      gpu.return
    }
  }
}
