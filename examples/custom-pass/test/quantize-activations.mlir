// RUN: custom-opt %s --quantize-activations | FileCheck %s
// RUN: custom-opt %s --rocq-to-hsaco="target=gfx950 rocq-passes=quantize-activations emit=tile" \
// RUN:   | rocq-compile --emit asm | FileCheck %s --check-prefix=ASM

// CHECK: %[[Q:.*]] = rocq.quantize %arg0 : tensor<4x64xbf16> -> !rocq.tensor<4x64, mxfp6_e2m3>
// CHECK: rocq.matmul %[[Q]], %arg1
// ASM: v_mfma_scale
!w = !rocq.tensor<16x64, mxfp4>
func.func @linear(%x: tensor<4x64xbf16>, %w: !w {rocq.weight}) -> tensor<4x16xf32> {
  %y = rocq.matmul %x, %w : tensor<4x64xbf16>, !w -> tensor<4x16xf32>
  return %y : tensor<4x16xf32>
}
