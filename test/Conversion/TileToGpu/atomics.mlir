// RUN: rocq-compile %s --target gfx942 --emit asm | FileCheck %s --check-prefix=CDNA
// RUN: rocq-compile %s --target gfx1201 --emit asm | FileCheck %s --check-prefix=RDNA

// CDNA: buffer_wbl2 sc1
// CDNA: buffer_atomic_add {{.*}} sc0{{$}}
// CDNA: buffer_inv sc1
// CDNA: buffer_atomic_cmpswap {{.*}} sc1{{$}}
// RDNA: buffer_atomic_add_u32 {{.*}} scope:SCOPE_DEV
// RDNA: global_inv scope:SCOPE_DEV
// RDNA: buffer_atomic_cmpswap_b32 {{.*}} scope:SCOPE_SYS
gpu.module @kernels {
  gpu.func @carries_scopes(%pointer: !llvm.ptr<1>, %size: i64, %i: i32) kernel {
    %d = rocq_tile.descriptor %pointer[%size] size %size
    %old = rocq_tile.atomic_rmw add %i, %d[%i] acq_rel device : i32
    rocq_tile.atomic_cas %old to %i, %d[%i] relaxed system : i32
    gpu.return
  }
}
