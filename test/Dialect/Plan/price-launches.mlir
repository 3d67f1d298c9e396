// RUN: rocq-opt %s --rocq-price-launches | FileCheck %s

gpu.module @kernels {
  // Each trip waits for a line of its own.
  gpu.func @walk(%x: !llvm.ptr<1>, %end: i32) kernel {
    %zero = arith.constant 0 : i32
    %line = arith.constant 128 : i32
    %start = arith.constant 0 : i64
    %size = arith.constant 1048576 : i64
    %window = rocq_tile.descriptor %x[%start] size %size
    scf.for %offset = %zero to %end step %line : i32 {
      %word = rocq_tile.load %window[%offset] : i32
    }
    gpu.return
  }
}

rocq_plan.program @walks target "mi355x"
    arguments [#rocq_plan.tensor<tensor<1048576xi8>, [1048576]>] results [] {
  %x = rocq_plan.argument 0 part 0
  // CHECK: scalars [128] {{.*}} microseconds = 3.{{[0-9e+]*}} : f64, wavefronts = 1 :
  %short = rocq_plan.launch @walk(%x) scalars [128] grid [1, 1, 1] block [64, 1, 1]
  // CHECK: scalars [12800] {{.*}} microseconds = 54.{{[0-9]*}} : f64
  %long = rocq_plan.launch @walk(%x) scalars [12800] grid [1, 1, 1] block [64, 1, 1]
  // CHECK: scalars [256] {{.*}}microseconds = 9.5
  %given = rocq_plan.launch @walk(%x) scalars [256] grid [1, 1, 1] block [64, 1, 1] {microseconds = 9.5}
}
