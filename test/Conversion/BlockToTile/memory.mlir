// RUN: rocq-opt %s --rocq-set-target=target=gfx950 --rocq-block-distribute \
// RUN:   | FileCheck %s --implicit-check-not=rocq_block.

// A lane holds 16 bytes of each of two rows.
!tile = tensor<16x64xf16, #rocq_block.layout<register = [[0, 1], [0, 2], [0, 4], [8, 0]], lane = [[0, 8], [0, 16], [0, 32], [1, 0], [2, 0], [4, 0]]>>
!lds = !rocq_block.lds<16x64xf16, #rocq_block.layout<offset = [[0, 1], [0, 2], [0, 4], [0, 8], [0, 16], [0, 32], [1, 0], [2, 0], [4, 0], [8, 0]]>>
!x = !rocq_block.view<[16, 64], f16>
!offsets = tensor<16x1xi32, #rocq_block.layout<register = [[8, 0]], lane = [[0, 0], [0, 0], [0, 0], [1, 0], [2, 0], [4, 0]]>>

gpu.module @kernels {
  // CHECK-LABEL: @a_vector_is_one_access
  // CHECK: %[[X:.*]] = rocq_tile.descriptor %arg0
  // CHECK: %[[Y:.*]] = rocq_tile.descriptor %arg1
  // CHECK: %[[UPPER:.*]] = rocq_tile.load %[[X]][{{.*}}] nontemporal : vector<4xi32>
  // CHECK: %[[LOWER:.*]] = rocq_tile.load %[[X]][{{.*}}] nontemporal : vector<4xi32>
  // CHECK: rocq_tile.store %[[UPPER]], %[[Y]][{{.*}}] : vector<4xi32>
  // CHECK: rocq_tile.store %[[LOWER]], %[[Y]][{{.*}}] : vector<4xi32>
  // CHECK-NOT: rocq_tile.
  gpu.func @a_vector_is_one_access(%p: !llvm.ptr<1>, %q: !llvm.ptr<1>) kernel
      attributes {known_block_size = array<i32: 64, 1, 1>} {
    %x = rocq_block.view %p[0, 0] : !x
    %y = rocq_block.view %q[0, 0] : !x
    %a = rocq_block.load %x[0, 0] nontemporal : !x -> !tile
    rocq_block.store %a, %y[0, 0] : !tile -> !x
    gpu.return
  }

  // A row of 62 ends inside a vector, so each pair of elements is read apart.
  // CHECK-LABEL: @ragged
  // CHECK-COUNT-8: rocq_tile.load {{.*}} : i32
  // CHECK-NOT: rocq_tile.
  gpu.func @ragged(%p: !llvm.ptr<1>) kernel attributes {known_block_size = array<i32: 64, 1, 1>} {
    %x = rocq_block.view %p[0, 0] : <[16, 62], f16>
    %a = rocq_block.load %x[0, 0] : <[16, 62], f16> -> !tile
    gpu.return
  }

  // The wave copies 1024 bytes at a time, and the barrier waits for both copies.
  // CHECK-LABEL: @lds
  // CHECK: %[[FIRST:.*]] = rocq_tile.load_to_lds
  // CHECK: %[[SECOND:.*]] = rocq_tile.load_to_lds
  // CHECK: rocq_tile.await %[[FIRST]], %[[SECOND]]
  // CHECK-NEXT: rocq_tile.barrier
  // CHECK-COUNT-2: rocq_tile.lds_read {{.*}} : vector<4xi32>
  // CHECK-COUNT-2: rocq_tile.lds_write {{.*}} : vector<4xi32>
  gpu.func @lds(%p: !llvm.ptr<1>) kernel
      attributes {known_block_size = array<i32: 64, 1, 1>, rocq_tile.lds_bytes = 2048} {
    %buffer = rocq_block.alloc at 0 : !lds
    %x = rocq_block.view %p[0, 0] : !x
    %token = rocq_block.copy %x[0, 0] to %buffer : !x -> !lds
    rocq_block.barrier after %token
    %a = rocq_block.read %buffer[0, 0] : !lds -> !tile
    rocq_block.write %a[0, 0] to %buffer : !tile -> !lds
    gpu.return
  }

  // One offset for each row leaves the vectors whole.
  // CHECK-LABEL: @gather
  // CHECK: %[[X:.*]] = rocq_tile.descriptor %arg0
  // CHECK-COUNT-2: rocq_tile.load %[[X]][{{.*}}] : vector<8xf16>
  // CHECK-NOT: rocq_tile.
  gpu.func @gather(%p: !llvm.ptr<1>, %size: i64) kernel attributes {known_block_size = array<i32: 64, 1, 1>} {
    %at = rocq_block.index affine_map<(d0, d1) -> (d0 * 128)>() : !offsets
    %a = rocq_block.gather %p[%at] of %size : !offsets -> !tile
    gpu.return
  }
}
