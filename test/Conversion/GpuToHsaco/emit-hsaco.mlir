// RUN: rocq-compile %s --target gfx950 -o %t.hsaco --report | FileCheck %s --check-prefix=REPORT
// RUN: llvm-readelf --sections --notes %t.hsaco | FileCheck %s --check-prefix=ELF
// RUN: rocq-compile %s --target gfx950 -o %t.again
// RUN: cmp %t.hsaco %t.again
// RUN: rocq-compile %s --target gfx950 --emit llvm | FileCheck %s --check-prefix=LLVM
// RUN: rocq-compile %s --target r9700 --emit asm | FileCheck %s --check-prefix=WAVE32
// RUN: rocq-opt %s --rocq-to-hsaco=target=gfx942 | FileCheck %s --check-prefix=BINARY

// REPORT: Compiled for mi355x (gfx950)
// REPORT: exponential
// REPORT-NEXT: microseconds 1.50
// REPORT-NEXT: registers {{[1-9][0-9]*}} vector
// REPORT-NEXT: spills 0 vector, 0 scalar, 0 bytes
// REPORT-NEXT: LDS 0 bytes
// REPORT-NEXT: occupancy 8 waves per SIMD, 32 workgroups of 64 threads

// The plan has address 0 and no flags, and no argument is hidden.
// ELF: .rocq.plan PROGBITS 0000000000000000 {{[0-9a-f]+ [0-9a-f]+}} 00 0 0 1
// ELF-NOT: hidden_
// ELF: .kernarg_segment_size: 20
// ELF: .reqd_workgroup_size:

// LLVM: define amdgpu_kernel void @exponential
// LLVM-COUNT-1: call float @llvm.exp.f32
// LLVM-NOT: call float @llvm.exp.f32
// LLVM: "amdgpu-flat-work-group-size"="64,64"
// LLVM-SAME: "amdgpu-waves-per-eu"="1"

// WAVE32: .amdhsa_wavefront_size32 1

// BINARY: rocq_plan.program @exponential
// BINARY: gpu.binary @kernels
// BINARY-SAME: bin = "\7FELF

gpu.module @kernels {
  gpu.func @exponential(%x: !llvm.ptr<1>, %y: !llvm.ptr<1>, %size: i32) kernel
      attributes {known_block_size = array<i32: 64, 1, 1>,
                  rocq.llvm_attributes = {"amdgpu-waves-per-eu" = "1"},
                  rocq.report = {microseconds = 1.5}} {
    %thread = gpu.thread_id x
    %first = arith.index_cast %thread : index to i32
    %step = arith.constant 64 : i32
    scf.for %i = %first to %size step %step : i32 {
      %from = llvm.getelementptr %x[%i] : (!llvm.ptr<1>, i32) -> !llvm.ptr<1>, f32
      %to = llvm.getelementptr %y[%i] : (!llvm.ptr<1>, i32) -> !llvm.ptr<1>, f32
      %value = llvm.load %from : !llvm.ptr<1> -> f32
      %result = math.exp %value : f32
      llvm.store %result, %to : f32, !llvm.ptr<1>
    }
    gpu.return
  }
}

rocq_plan.program @exponential target "mi355x"
    arguments [#rocq_plan.tensor<tensor<?xf32>, [s0]>]
    results [#rocq_plan.tensor<tensor<?xf32>, [s0]>] {
  %x = rocq_plan.argument 0 part 0
  %y = rocq_plan.result 0 part 0
  %done = rocq_plan.launch @exponential(%x, write %y) scalars [s0] grid [1, 1, 1] block [64, 1, 1]
}
