// A W4A6 GEMM with its quantizer is short enough to read, and compiles from there.

// RUN: rocq-compile %s --target gfx950 --emit block -o %t.mlir
// RUN: FileCheck %s --input-file %t.mlir --implicit-check-not=rocq_tile.
// RUN: wc -l < %t.mlir | FileCheck %s --check-prefix=LINES --match-full-lines
// RUN: rocq-compile %t.mlir --emit asm | FileCheck %s --check-prefix=ASM

// CHECK: rocq_block.quantize <mxfp6_e2m3>
// CHECK: rocq_block.arrange <mxfp4>
// CHECK: rocq_block.mma
// CHECK-NOT: rocq_block.mma

// From 1 to 149.
// LINES: {{([1-9][0-9]?|1[0-4][0-9])}}

// ASM: v_mfma_scale_f32

!t = tensor<4096x4096xbf16>
!q = !rocq.tensor<4096x4096, mxfp6_e2m3>
!w = !rocq.tensor<4096x4096, mxfp4>
func.func @linear(%x: !t, %w: !w {rocq.weight}) -> !t {
  %q = rocq.quantize %x : !t -> !q
  %y = rocq.matmul %q, %w : !q, !w -> !t
  return %y : !t
}
