// RUN: rocq-opt %s --rocq-set-target=target=gfx950 --rocq-block-distribute \
// RUN:   | FileCheck %s --implicit-check-not=rocq_block. --implicit-check-not=tensor

// A lane holds two vectors of four.
!tile = tensor<128x4xi32, #rocq_block.layout<register = [[0, 1], [0, 2], [64, 0]], lane = [[1, 0], [2, 0], [4, 0], [8, 0], [16, 0], [32, 0]]>>
!lds = !rocq_block.lds<128x4xi32, #rocq_block.layout<offset = [[0, 1], [0, 2], [1, 0], [2, 0], [4, 0], [8, 0], [16, 0], [32, 0], [64, 0]]>>
!x = !rocq_block.view<[128, 4], i32>

gpu.module @kernels {
  // CHECK-LABEL: @a_loop_carries_registers
  // CHECK: %[[UPPER:.*]] = rocq_tile.load
  // CHECK: %[[LOWER:.*]] = rocq_tile.load
  // CHECK: %[[LAST:.*]]:2 = scf.for {{.*}} iter_args(%[[A:.*]] = %[[UPPER]], %[[B:.*]] = %[[LOWER]])
  // CHECK:   %[[AA:.*]] = arith.muli %[[A]], %[[A]] : vector<4xi32>
  // CHECK:   %[[BB:.*]] = arith.muli %[[B]], %[[B]] : vector<4xi32>
  // CHECK:   scf.yield %[[AA]], %[[BB]]
  // CHECK: rocq_tile.store %[[LAST]]#0,
  // CHECK: rocq_tile.store %[[LAST]]#1,
  gpu.func @a_loop_carries_registers(%p: !llvm.ptr<1>, %n: i32) kernel
      attributes {known_block_size = array<i32: 64, 1, 1>} {
    %x = rocq_block.view %p[0, 0] : !x
    %first = rocq_block.load %x[0, 0] : !x -> !tile
    %last = scf.for %i = %n to %n step %n iter_args(%a = %first) -> !tile : i32 {
      %square = arith.muli %a, %a : !tile
      scf.yield %square : !tile
    }
    rocq_block.store %last, %x[0, 0] : !tile -> !x
    gpu.return
  }

  // CHECK-LABEL: @both_branches_give_the_same_vectors
  // CHECK: scf.if %arg1 -> (vector<4xi32>, vector<4xi32>)
  // CHECK-COUNT-2: rocq_tile.load
  // CHECK: } else {
  // CHECK:   scf.yield {{.*}} : vector<4xi32>, vector<4xi32>
  gpu.func @both_branches_give_the_same_vectors(%p: !llvm.ptr<1>, %c: i1) kernel
      attributes {known_block_size = array<i32: 64, 1, 1>} {
    %x = rocq_block.view %p[0, 0] : !x
    %chosen = scf.if %c -> !tile {
      %a = rocq_block.load %x[0, 0] : !x -> !tile
      scf.yield %a : !tile
    } else {
      %rows = rocq_block.iota 0 : !tile
      scf.yield %rows : !tile
    }
    gpu.return
  }

  // A token becomes one for each instruction of its copy.
  // CHECK-LABEL: @a_loop_carries_tokens
  // CHECK: %[[LAST:.*]]:2 = scf.for {{.*}} iter_args(%[[A:.*]] = %{{.*}}, %[[B:.*]] = %{{.*}}) -> (!rocq_tile.token, !rocq_tile.token)
  // CHECK:   rocq_tile.await %[[A]], %[[B]]
  // CHECK: rocq_tile.await %[[LAST]]#0, %[[LAST]]#1
  gpu.func @a_loop_carries_tokens(%p: !llvm.ptr<1>, %n: i32) kernel
      attributes {known_block_size = array<i32: 64, 1, 1>, rocq_tile.lds_bytes = 2048} {
    %buffer = rocq_block.alloc at 0 : !lds
    %x = rocq_block.view %p[0, 0] : !x
    %first = rocq_block.copy %x[0, 0] to %buffer : !x -> !lds
    %last = scf.for %i = %n to %n step %n iter_args(%token = %first) -> !rocq_block.token : i32 {
      rocq_block.barrier after %token
      %next = rocq_block.copy %x[0, 0] to %buffer : !x -> !lds
      scf.yield %next : !rocq_block.token
    }
    rocq_block.barrier after %last
    gpu.return
  }
}
