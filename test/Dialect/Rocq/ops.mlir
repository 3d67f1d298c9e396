// RUN: rocq-opt %s | rocq-opt | FileCheck %s
// RUN: rocq-opt %s --mlir-print-op-generic | rocq-opt | FileCheck %s
// RUN: rocq-opt %s --emit-bytecode | rocq-opt | FileCheck %s

// CHECK-LABEL: @conversions
func.func @conversions(%x: tensor<8x64xf32>, %mask: tensor<8x64xi1>) {
  // CHECK: rocq.quantize %arg0 : tensor<8x64xf32> -> !rocq.tensor<8x64, mxfp4>
  %q = rocq.quantize %x rule = even : tensor<8x64xf32> -> !rocq.tensor<8x64, mxfp4>
  // CHECK: rocq.quantize %arg0 rule = rceil :
  %r = rocq.quantize %x rule = rceil : tensor<8x64xf32> -> !rocq.tensor<8x64, mxfp4>
  // CHECK: rocq.dequantize %0 : !rocq.tensor<8x64, mxfp4> -> tensor<8x64xbf16>
  %y = rocq.dequantize %q : !rocq.tensor<8x64, mxfp4> -> tensor<8x64xbf16>
  // CHECK: rocq.sparsify %2 : tensor<8x64xbf16> -> !rocq.tensor<8x64, bf16, 2:4>
  %s = rocq.sparsify %y : tensor<8x64xbf16> -> !rocq.tensor<8x64, bf16, 2:4>
  // CHECK: rocq.sparsify %0 mask(%arg1 : tensor<8x64xi1>) :
  %t = rocq.sparsify %q mask(%mask : tensor<8x64xi1>) : !rocq.tensor<8x64, mxfp4> -> !rocq.tensor<8x64, mxfp4, 2:4>
  return
}

// The verifier holds each part to its shape, with partial bytes and blocks.
// CHECK-LABEL: @parts
// CHECK-COUNT-5: rocq.disassemble
func.func @parts(%a: !rocq.tensor<?x33, mxfp6_e2m3>, %b: !rocq.tensor<2x129x130, fp8_block128>,
                 %c: !rocq.tensor<3x70, uint4_g32, 2:4>, %d: !rocq.tensor<17, nvfp4>, %e: !rocq.tensor<?x5, fp8_tensor>) {
  %0:2 = rocq.disassemble %a : !rocq.tensor<?x33, mxfp6_e2m3> -> tensor<?x25xi8>, tensor<?x2xi8>
  %1:2 = rocq.disassemble %b : !rocq.tensor<2x129x130, fp8_block128> -> tensor<2x129x130xi8>, tensor<2x2x2xf32>
  %2:4 = rocq.disassemble %c : !rocq.tensor<3x70, uint4_g32, 2:4> -> tensor<3x18xi8>, tensor<3x3xf16>, tensor<3x3xi8>, tensor<3x9xi8>
  %3:3 = rocq.disassemble %d : !rocq.tensor<17, nvfp4> -> tensor<9xi8>, tensor<2xi8>, tensor<1xf32>
  %4:2 = rocq.disassemble %e : !rocq.tensor<?x5, fp8_tensor> -> tensor<?x5xi8>, tensor<1x1xf32>
  return
}

// CHECK-LABEL: @matmuls
// CHECK-SAME: {rocq.compliance = 5.000000e-01 : f64, rocq.weight}
func.func @matmuls(%x: tensor<?x64xf16>, %batch: tensor<4x?x64xf16>, %counts: tensor<4xi32>,
                    %w: !rocq.tensor<16x64, int4_g32> {rocq.weight, rocq.compliance = 0.5}, %experts: !rocq.tensor<4x16x64, fp8>) {
  // CHECK: rocq.matmul %arg0, %arg3 {tiling = [#rocq.tiling<{{.*}}, max_rows = 16>, #rocq.tiling<{{.*}}, stages = 2>]}
  %0 = rocq.matmul %x, %w {tiling = [#rocq.tiling<block = [16, 64, 64], waves = [1, 4], stages = 2, max_rows = 16>,
                                     #rocq.tiling<block = [64, 64, 64], waves = [2, 2], stages = 2>]}
    : tensor<?x64xf16>, !rocq.tensor<16x64, int4_g32> -> tensor<?x16xf32>
  // CHECK: rocq.matmul %arg1, %arg3 : {{.*}} -> tensor<4x?x16xf16>
  %1 = rocq.matmul %batch, %w : tensor<4x?x64xf16>, !rocq.tensor<16x64, int4_g32> -> tensor<4x?x16xf16>
  // CHECK: rocq.matmul %arg1, %arg4 : {{.*}} -> tensor<4x?x16xbf16>
  %2 = rocq.matmul %batch, %experts : tensor<4x?x64xf16>, !rocq.tensor<4x16x64, fp8> -> tensor<4x?x16xbf16>
  // CHECK: rocq.fused -> tensor<?x16xf32> {
  %3 = rocq.fused -> tensor<?x16xf32> {
    // CHECK-NEXT: %[[Y:.*]] = rocq.grouped_matmul %arg0, %arg4, %arg2 :
    %y = rocq.grouped_matmul %x, %experts, %counts : tensor<?x64xf16>, !rocq.tensor<4x16x64, fp8>, tensor<4xi32> -> tensor<?x16xf32>
    // CHECK-NEXT: rocq.yield %[[Y]]
    rocq.yield %y : tensor<?x16xf32>
  }
  return
}
