// RUN: rocq-opt %s --rocq-set-target=target=gfx942 --rocq-lower-kernels | FileCheck %s

gpu.module @kernels {
  // CHECK-LABEL: llvm.func @math
  // CHECK: llvm.intr.exp2
  // CHECK: llvm.intr.sqrt
  // CHECK-COUNT-2: llvm.call @__ocml_erf_f32
  // CHECK-NOT: unrealized_conversion_cast
  gpu.func @math(%p: !llvm.ptr<1>) kernel {
    %x = llvm.load %p : !llvm.ptr<1> -> vector<2xf32>
    %a = math.exp2 %x : vector<2xf32>
    %b = math.rsqrt %a : vector<2xf32>
    %c = math.erf %b : vector<2xf32>
    llvm.store %c, %p : vector<2xf32>, !llvm.ptr<1>
    gpu.return
  }

  // CHECK-LABEL: llvm.func @vectors
  // CHECK-NOT: {{ (vector|arith|amdgpu|gpu)\.}}
  // CHECK: rocdl.mfma.f32.16x16x16f16
  // CHECK-NOT: {{ (vector|arith|amdgpu|gpu)\.}}
  // CHECK: llvm.return
  gpu.func @vectors(%p: !llvm.ptr<1>, %n: i32) kernel {
    %x = llvm.load %p : !llvm.ptr<1> -> vector<8xf16>
    %half = vector.extract_strided_slice %x {offsets = [4], sizes = [4], strides = [1]}
        : vector<8xf16> to vector<4xf16>
    %steps = arith.ceildivsi %n, %n : i32
    %start = arith.sitofp %steps : i32 to f32
    %sum = vector.broadcast %start : f32 to vector<4xf32>
    gpu.barrier
    %y = amdgpu.mfma 16x16x16 %half * %half + %sum blgp = none
        : vector<4xf16>, vector<4xf16>, vector<4xf32>
    %parts:4 = vector.to_elements %y : vector<4xf32>
    %pair = vector.from_elements %parts#3, %parts#0 : vector<2xf32>
    %z = vector.insert_strided_slice %pair, %y {offsets = [1], strides = [1]}
        : vector<2xf32> into vector<4xf32>
    llvm.store %z, %p : vector<4xf32>, !llvm.ptr<1>
    gpu.return
  }
}
