// RUN: rocq-opt %s --rocq-set-target=target=gfx950 --convert-tile-to-gpu | FileCheck %s

gpu.module @kernels {
  // CHECK-LABEL: gpu.func @pins_a_scaled_instruction
  // CHECK: %[[SUMS:.*]] = amdgpu.scaled_mfma 32x32x64 (%{{.*}}[0] * %{{.*}}) * (%{{.*}}[2] * %
  // CHECK-SAME: vector<32xf4E2M1FN>, {{.*}} vector<32xf6E2M3FN>, vector<16xf32>
  // CHECK-NEXT: llvm.inline_asm "", "={a[16:31]},0" %[[SUMS]]
  gpu.func @pins_a_scaled_instruction(%a: vector<4xi32>, %b: vector<6xi32>, %s: i32, %c: vector<16xf32>) -> vector<16xf32> {
    %d = rocq_tile.mma <v_mfma_scale_f32_32x32x64_f8f6f4, fp4, fp6> %a, %b scale %s[2], %c {agpr = 16 : i32}
        : vector<4xi32>, vector<6xi32>, vector<16xf32>
    gpu.return %d : vector<16xf32>
  }

  // CHECK-LABEL: gpu.func @counts_waits_first
  // CHECK: rocdl.raw.ptr.buffer.load.lds
  // CHECK: amdgpu.sched_barrier allow = <none>
  // CHECK: amdgpu.memory_counter_wait load(1)
  // CHECK: amdgpu.memory_counter_wait load(0)
  gpu.func @counts_waits_first(%d: !llvm.ptr<8>, %i: i32) attributes {rocq_tile.lds_bytes = 2048} {
    %token = rocq_tile.load_to_lds %d[%i + %i] to %i skip 0 : !rocq_tile.token
    rocq_tile.sched_barrier
    %next = rocq_tile.load_to_lds %d[%i + %i] to %i skip 1024 : !rocq_tile.token
    rocq_tile.await %token
    rocq_tile.await %next
    gpu.return
  }
}
