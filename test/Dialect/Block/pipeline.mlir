// The passes before this one stage the lhs in LDS, and cut each step into two phases.
// DEFINE: %{pipeline} = --rocq-block-assign-layouts --rocq-block-stage-in-lds --rocq-block-split-phases \
// DEFINE:   --rocq-block-pipeline --cse --split-input-file --verify-diagnostics
// RUN: rocq-opt %s --rocq-set-target=target=gfx950 %{pipeline} | FileCheck %s --check-prefixes=CHECK,COPY
// RUN: rocq-opt %s --rocq-set-target=target=gfx942 %{pipeline} | FileCheck %s --check-prefixes=CHECK,REGS

#method = #rocq_block.mma<"v_mfma_f32_16x16x16_f16", waves = [1, 1], vector = [4, 4], phase = [16, 16, 16]>
!x = !rocq_block.view<[16, 512], f16>
!y = !rocq_block.view<[16, 16], f32>
!half = tensor<16x32xf16>
!sums = tensor<16x16xf32>
gpu.module @kernels {
  // Six steps make three trips of two. The last trip loads column 160 over again.
  // CHECK-LABEL: @counted
  // CHECK:      %[[EVEN:.*]] = rocq_block.alloc
  // CHECK-NEXT: %[[ODD:.*]] = rocq_block.alloc
  //
  // COPY:  %[[FIRST:.*]] = rocq_block.copy %{{.*}}[0, %c0_i32] to %[[EVEN]]
  // COPY:  rocq_block.barrier after %[[FIRST]]
  // REGS:  %[[FIRST:.*]] = rocq_block.load %{{.*}}[0, %c0_i32]
  // REGS:  rocq_block.write %[[FIRST]][0, 0] to %[[EVEN]]
  // REGS:  rocq_block.load %{{.*}}[0, %c32_i32]
  // REGS:  rocq_block.barrier
  // CHECK: rocq_block.read %[[EVEN]][0, 0]
  //
  // COPY:  scf.for {{.*}} to %c192_i32 step %c64_i32 iter_args(%[[C:.*]] = %{{.*}}, %[[A0:.*]] = %{{.*}}) ->
  // REGS:  scf.for {{.*}} to %c192_i32 step %c64_i32 iter_args(%[[C:.*]] = %{{.*}}, %[[ROWS:.*]] = %{{.*}}, %[[A0:.*]] = %{{.*}}) ->
  // CHECK:   %[[A1:.*]] = rocq_block.read %[[EVEN]][0, 16]
  // COPY:    %[[TOKEN:.*]] = rocq_block.copy {{.*}} to %[[ODD]]
  // REGS:    rocq_block.write %[[ROWS]][0, 0] to %[[ODD]]
  // REGS:    %[[NEXT_ROWS:.*]] = rocq_block.load
  // CHECK:   rocq_block.mma %[[A0]], %{{.*}}, %[[C]]
  // COPY:    rocq_block.barrier after %[[TOKEN]]
  // REGS:    rocq_block.barrier
  // CHECK:   %[[A2:.*]] = rocq_block.read %[[ODD]][0, 0]
  // CHECK:   rocq_block.mma %[[A1]],
  //
  // CHECK:   %[[A3:.*]] = rocq_block.read %[[ODD]][0, 16]
  // REGS:    rocq_block.write %[[NEXT_ROWS]][0, 0] to %[[EVEN]]
  // CHECK:   %[[K:.*]] = arith.minui %{{.*}}, %c160_i32
  // COPY:    %[[TOKEN:.*]] = rocq_block.copy %{{.*}}[0, %[[K]]] to %[[EVEN]]
  // REGS:    %[[NEXT_ROWS:.*]] = rocq_block.load %{{.*}}[0, %[[K]]]
  // CHECK:   rocq_block.mma %[[A2]],
  // COPY:    rocq_block.barrier after %[[TOKEN]]
  // REGS:    rocq_block.barrier
  // CHECK:   %[[A4:.*]] = rocq_block.read %[[EVEN]][0, 0]
  // CHECK:   %[[D:.*]] = rocq_block.mma %[[A3]],
  // COPY:    scf.yield %[[D]], %[[A4]]
  // REGS:    scf.yield %[[D]], %[[NEXT_ROWS]], %[[A4]]
  // CHECK-NEXT: }
  // CHECK-NOT: rocq_block.mma
  gpu.func @counted(%p: !llvm.ptr<1>) kernel attributes {known_block_size = array<i32: 64, 1, 1>} {
    %c0 = arith.constant 0 : i32
    %c32 = arith.constant 32 : i32
    %end = arith.constant 192 : i32
    %x = rocq_block.view %p[0, 0] : !x
    %b = arith.constant dense<1.0> : !half
    %zero = arith.constant dense<0.0> : !sums
    %sums = scf.for %k = %c0 to %end step %c32 iter_args(%c = %zero) -> !sums : i32 {
      %a = rocq_block.load %x[0, %k] : !x -> !half
      %d = rocq_block.mma %a, %b, %c by #method : !half, !half -> !sums
      scf.yield %d : !sums
    } {rocq_block.stages = 2}
    %y = rocq_block.view %p[0, 0] : !y
    rocq_block.store %sums, %y[0, 0] : !sums -> !y
    gpu.return
  }

  // The loop stops two steps early, and nothing is loaded twice.
  // CHECK-LABEL: @peeled
  // CHECK:     scf.for {{.*}} to %c128_i32 step %c64_i32
  // CHECK-NOT:   arith.minui
  // CHECK:       scf.yield
  // COPY:      rocq_block.copy %{{.*}}[0, %c160_i32]
  // REGS:      rocq_block.write
  // CHECK-NOT: rocq_block.{{copy|load|write}}
  // CHECK-COUNT-4: rocq_block.mma
  // CHECK-NOT: rocq_block.mma
  gpu.func @peeled(%p: !llvm.ptr<1>) kernel attributes {known_block_size = array<i32: 64, 1, 1>} {
    %c0 = arith.constant 0 : i32
    %c32 = arith.constant 32 : i32
    %end = arith.constant 192 : i32
    %x = rocq_block.view %p[0, 0] : !x
    %b = arith.constant dense<1.0> : !half
    %zero = arith.constant dense<0.0> : !sums
    %sums = scf.for %k = %c0 to %end step %c32 iter_args(%c = %zero) -> !sums : i32 {
      %a = rocq_block.load %x[0, %k] : !x -> !half
      %d = rocq_block.mma %a, %b, %c by #method : !half, !half -> !sums
      scf.yield %d : !sums
    } {rocq_block.stages = 2, rocq_block.peel}
    %y = rocq_block.view %p[0, 0] : !y
    rocq_block.store %sums, %y[0, 0] : !sums -> !y
    gpu.return
  }

  // The first tile is loaded before both loops, and each further one by the last steps of the tile before.
  // CHECK-LABEL: @persistent
  // CHECK:      rocq_block.{{copy|load}}
  // CHECK:      scf.for %[[TILE:.*]] = %c0_i32 to %arg1 step %c16_i32 iter_args(
  // CHECK-NOT:    rocq_block.{{copy|load}}
  // CHECK:        scf.for {{.*}} to %c128_i32 step %c64_i32
  // CHECK:          scf.yield
  // CHECK:        %[[NEXT:.*]] = arith.select %{{.*}}, %{{.*}}, %[[TILE]]
  // CHECK:        %[[VIEW:.*]] = rocq_block.view %arg0[%[[NEXT]], 0]
  // CHECK:        rocq_block.{{copy|load}} %[[VIEW]][0, %c0_i32]
  // CHECK:        rocq_block.store
  // CHECK-NOT:  rocq_block.persistent
  gpu.func @persistent(%p: !llvm.ptr<1>, %rows: i32) kernel attributes {known_block_size = array<i32: 64, 1, 1>} {
    %c0 = arith.constant 0 : i32
    %c16 = arith.constant 16 : i32
    %c32 = arith.constant 32 : i32
    %end = arith.constant 192 : i32
    %b = arith.constant dense<1.0> : !half
    %zero = arith.constant dense<0.0> : !sums
    scf.for %row = %c0 to %rows step %c16 : i32 {
      %x = rocq_block.view %p[%row, 0] : !rocq_block.view<[4096, 512], f16>
      %sums = scf.for %k = %c0 to %end step %c32 iter_args(%c = %zero) -> !sums : i32 {
        %a = rocq_block.load %x[0, %k] : !rocq_block.view<[4096, 512], f16> -> !half
        %d = rocq_block.mma %a, %b, %c by #method : !half, !half -> !sums
        scf.yield %d : !sums
      } {rocq_block.stages = 2}
      %y = rocq_block.view %p[0, 0] : !y
      rocq_block.store %sums, %y[0, 0] : !sums -> !y
    } {rocq_block.persistent}
    gpu.return
  }

  // With no steps, nothing is loaded. After the whole trips, one step may be left.
  // CHECK-LABEL: @run_time_trip_count
  // CHECK:      %[[ZERO:.*]] = arith.constant dense<0.0
  // CHECK:      %[[HAS_STEPS:.*]] = arith.cmpi slt, %c0_i32, %arg1
  // CHECK-NEXT: scf.if %[[HAS_STEPS]]
  // COPY:         rocq_block.copy
  // REGS:         rocq_block.load
  // CHECK:        %[[TRIPS:.*]]:{{.}} = scf.for {{.*}} to %[[END:.*]] step %c64_i32
  // CHECK:          arith.minui %{{.*}}, %[[LAST:.*]] : i32
  // CHECK:        %[[HAS_ONE_MORE:.*]] = arith.cmpi ule, %[[END]], %[[LAST]]
  // CHECK-NEXT:   scf.if %[[HAS_ONE_MORE]]
  // CHECK-COUNT-2:  rocq_block.mma
  // CHECK:        } else {
  // CHECK-NEXT:     scf.yield %[[TRIPS]]#0
  // CHECK:      } else {
  // CHECK-NEXT:   scf.yield %[[ZERO]]
  gpu.func @run_time_trip_count(%p: !llvm.ptr<1>, %end: i32) kernel
      attributes {known_block_size = array<i32: 64, 1, 1>} {
    %c0 = arith.constant 0 : i32
    %c32 = arith.constant 32 : i32
    %x = rocq_block.view %p[0, 0] : !x
    %b = arith.constant dense<1.0> : !half
    %zero = arith.constant dense<0.0> : !sums
    %sums = scf.for %k = %c0 to %end step %c32 iter_args(%c = %zero) -> !sums : i32 {
      %a = rocq_block.load %x[0, %k] : !x -> !half
      %d = rocq_block.mma %a, %b, %c by #method : !half, !half -> !sums
      scf.yield %d : !sums
    } {rocq_block.stages = 2}
    %y = rocq_block.view %p[0, 0] : !y
    rocq_block.store %sums, %y[0, 0] : !sums -> !y
    gpu.return
  }
}

// -----

// A loop that the pass declines stays as it is, and a remark says why.

!x = !rocq_block.view<[1, 512], i32>
!lds = !rocq_block.lds<1x1xi32, #rocq_block.layout<>>
gpu.module @kernels {
  // CHECK-LABEL: @declined
  // CHECK-COUNT-5: scf.for %
  // CHECK-NOT: rocq_block.stages
  gpu.func @declined(%p: !llvm.ptr<1>, %n: i32) kernel attributes {known_block_size = array<i32: 64, 1, 1>} {
    %c0 = arith.constant 0 : i32
    %c1 = arith.constant 1 : i32
    %x = rocq_block.view %p[0, 0] : !x

    // expected-remark @+1 {{the loop is not pipelined, as it has no mma with phases}}
    scf.for %k = %c0 to %n step %c1 : i32 {
      %a = rocq_block.load %x[0, %k] : !x -> tensor<1x1xi32>
      rocq_block.barrier
    } {rocq_block.stages = 2}

    // expected-remark @+1 {{as its counter is not an unsigned i32 with a constant step}}
    scf.for %k = %c0 to %n step %n : i32 {
      rocq_block.barrier
    } {rocq_block.stages = 2}

    // expected-remark @+1 {{as rocq_block.store must keep its order with the loads}}
    scf.for %k = %c0 to %n step %c1 : i32 {
      %a = rocq_block.load %x[0, %k] : !x -> tensor<1x1xi32>
      rocq_block.store %a, %x[0, 0] : tensor<1x1xi32> -> !x
    } {rocq_block.stages = 2}

    %buffer = rocq_block.alloc : !lds
    // expected-remark @+1 {{as a buffer is not its own to fill once}}
    scf.for %k = %c0 to %n step %c1 : i32 {
      %a = rocq_block.load %x[0, %k] : !x -> tensor<1x1xi32>
      rocq_block.write %a[0, 0] to %buffer : tensor<1x1xi32> -> !lds
    } {rocq_block.stages = 2}
    %after = rocq_block.read %buffer[0, 0] : !lds -> tensor<1x1xi32>

    // expected-remark @+1 {{as an address depends on what it computes}}
    %last = scf.for %k = %c0 to %n step %c1 iter_args(%at = %c0) -> i32 : i32 {
      %link = rocq_block.load %x[0, %at] : !x -> tensor<1x1xi32>
      %next = rocq_block.extract %link[0, 0] : tensor<1x1xi32>
      rocq_block.barrier
      scf.yield %next : i32
    } {rocq_block.stages = 2}

    %own = rocq_block.alloc : !lds
    // expected-remark @+1 {{as an address depends on what it computes}}
    %row = scf.for %k = %c0 to %n step %c1 iter_args(%at = %c0) -> i32 : i32 {
      %a = rocq_block.load %x[0, %k] : !x -> tensor<2x1xi32>
      rocq_block.write %a[%at, 0] to %own : tensor<2x1xi32> -> !lds
      %next = arith.xori %at, %c1 : i32
      scf.yield %next : i32
    } {rocq_block.stages = 2}

    %placed = rocq_block.alloc at 0 : !lds
    // expected-remark @+1 {{as a buffer has its offset already}}
    scf.for %k = %c0 to %n step %c1 : i32 {
      %a = rocq_block.load %x[0, %k] : !x -> tensor<1x1xi32>
      rocq_block.write %a[0, 0] to %placed : tensor<1x1xi32> -> !lds
    } {rocq_block.stages = 2}
    gpu.return
  }
}
