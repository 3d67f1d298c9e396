// RUN: custom-opt %s --stream-weights | FileCheck %s --implicit-check-not=nontemporal

#m = #rocq_plan<size[s0]>
#tiling = #rocq.tiling<block = [16, 16, 32], waves = [1, 1], stages = 2>

gpu.module @kernels {
  // CHECK-LABEL: gpu.func @one_row_of_tiles
  // CHECK: rocq_block.load {{.*}} nontemporal : <[16, 32], f16>
  gpu.func @one_row_of_tiles(%x: !llvm.ptr<1>, %w: !llvm.ptr<1>, %m: i32 {rocq_plan.size = #m}) kernel
      attributes {known_block_size = array<i32: 64, 1, 1>, rocq.tiling = #tiling} {
    %activations = rocq_block.view %x[0, 0] : <[s0, 32], f16>
    %weights = rocq_block.view %w[0, 0] : <[16, 32], f16>
    %a = rocq_block.load %activations[0, 0] : <[s0, 32], f16> -> tensor<16x32xf16>
    %b = rocq_block.load %weights[0, 0] : <[16, 32], f16> -> tensor<16x32xf16>
    gpu.return
  }

  // CHECK-LABEL: gpu.func @also_launched_for_many_rows
  // CHECK: gpu.return
  gpu.func @also_launched_for_many_rows(%x: !llvm.ptr<1>, %w: !llvm.ptr<1>, %m: i32 {rocq_plan.size = #m}) kernel
      attributes {known_block_size = array<i32: 64, 1, 1>, rocq.tiling = #tiling} {
    %activations = rocq_block.view %x[0, 0] : <[s0, 32], f16>
    %weights = rocq_block.view %w[0, 0] : <[16, 32], f16>
    %a = rocq_block.load %activations[0, 0] : <[s0, 32], f16> -> tensor<16x32xf16>
    %b = rocq_block.load %weights[0, 0] : <[16, 32], f16> -> tensor<16x32xf16>
    gpu.return
  }
}

rocq_plan.program @linear target "mi355x"
    arguments [#rocq_plan.tensor<tensor<?x32xf16>, [s0, 32]>] results [] {
  %x = rocq_plan.argument 0 part 0
  %w = rocq_plan.prepared bytes [1024]
  %0 = rocq_plan.launch @one_row_of_tiles(%x, %w) scalars [s0]
      grid [1, 1, 1] block [64, 1, 1] when <[s0] from 1 to 16>
  %1 = rocq_plan.launch @also_launched_for_many_rows(%x, %w) scalars [s0]
      grid [1, 1, 1] block [64, 1, 1] when <[s0] from 1 to 16>
  %2 = rocq_plan.launch @also_launched_for_many_rows(%x, %w) scalars [s0]
      grid [s0 ceildiv 16, 1, 1] block [64, 1, 1] when <[s0] from 17 to 32>
}
