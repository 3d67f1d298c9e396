// RUN: rocq-opt %s --rocq-set-target=target=gfx950 --rocq-tile-pin-accumulators | FileCheck %s

!a = vector<2xi32>
!c = vector<4xf32>
!wide = vector<16xf32>
#f16 = #rocq_tile.instruction<v_mfma_f32_16x16x16_f16, f16, f16>

gpu.module @kernels {
  // CHECK-LABEL: @numbers_chains_from_one_zero
  // CHECK-SAME: "amdgpu-agpr-alloc" = "24", "amdgpu-waves-per-eu" = "2"
  // CHECK: agpr = 0
  // CHECK: agpr = 4
  // CHECK: scf.if
  // CHECK: agpr = 4
  // CHECK: agpr = 8
  // CHECK: agpr = 0
  gpu.func @numbers_chains_from_one_zero(%a: !a, %n: i32, %c: i1, %w: !wide) kernel
      attributes {known_block_size = array<i32: 512, 1, 1>} {
    %constant = arith.constant dense<0.0> : !c
    %zero = rocq_tile.opaque_copy %constant : !c
    %sums:2 = scf.for %k = %n to %n step %n iter_args(%x = %zero, %y = %zero) -> (!c, !c) : i32 {
      %0 = rocq_tile.mma #f16 %a, %a, %x : !a, !a, !c
      %1 = rocq_tile.mma #f16 %a, %a, %y : !a, !a, !c
      scf.yield %0, %1 : !c, !c
    }
    %guarded = scf.if %c -> !c {
      %2 = rocq_tile.mma #f16 %a, %a, %sums#1 : !a, !a, !c
      scf.yield %2 : !c
    } else {
      scf.yield %sums#1 : !c
    }
    %3 = rocq_tile.mma <v_mfma_f32_32x32x8_f16, f16, f16> %a, %a, %w : !a, !a, !wide
    %4 = rocq_tile.mma #f16 %a, %a, %sums#0 : !a, !a, !c
    rocq_tile.lds_write %guarded, [%n] : !c
    gpu.return
  }

  // The read follows the last mma in the text, but not in time.
  // CHECK-LABEL: @leaves_a_chain_that_the_loop_reads
  // CHECK-SAME: rocq.llvm_attributes = {"amdgpu-waves-per-eu" = "1"}
  // CHECK-NOT: agpr
  gpu.func @leaves_a_chain_that_the_loop_reads(%a: !a, %n: i32, %zero: !c, %w: !wide) kernel
      attributes {known_block_size = array<i32: 64, 1, 1>} {
    %many = rocq_tile.mma <v_mfma_f32_32x32x8_f16, f16, f16> %a, %a, %w : !a, !a, !wide
    scf.for %k = %n to %n step %n iter_args(%x = %zero) -> !c : i32 {
      %0 = rocq_tile.mma #f16 %a, %a, %x : !a, !a, !c
      %1 = arith.mulf %0, %0 : !c
      scf.yield %1 : !c
    }
    gpu.return
  }

  // CHECK-LABEL: @reserves_but_does_not_pin_a_sparse_chain
  // CHECK-SAME: "amdgpu-agpr-alloc" = "20", "amdgpu-waves-per-eu" = "3"
  // CHECK: v_smfmac
  // CHECK-NOT: agpr
  // CHECK: v_mfma{{.*}} {agpr = 4
  gpu.func @reserves_but_does_not_pin_a_sparse_chain(%a: !a, %b: vector<4xi32>, %i: i32, %zero: !c, %w: !wide) kernel
      attributes {known_block_size = array<i32: 64, 1, 1>,
                  rocq.llvm_attributes = {"amdgpu-waves-per-eu" = "3"}} {
    %0 = rocq_tile.mma <v_smfmac_f32_16x16x32_f16, f16, f16> %a indices %i, %b, %zero : !a, vector<4xi32>, !c
    %1 = rocq_tile.mma <v_mfma_f32_32x32x8_f16, f16, f16> %a, %a, %w : !a, !a, !wide
    gpu.return
  }

  // CHECK-LABEL: @leaves_few_accumulators_in_vgprs
  // CHECK-NOT: agpr
  // CHECK: gpu.return
  gpu.func @leaves_few_accumulators_in_vgprs(%a: !a, %w: !wide) kernel
      attributes {known_block_size = array<i32: 64, 1, 1>} {
    %0 = rocq_tile.mma <v_mfma_f32_32x32x8_f16, f16, f16> %a, %a, %w : !a, !a, !wide
    gpu.return
  }
}
