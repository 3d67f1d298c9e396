// DEFINE: %{opt} = mlir-opt %s --load-dialect-plugin=%rocq_lib/RocqPlugin.so --load-pass-plugin=%rocq_lib/RocqPlugin.so
// RUN: %{opt} --pass-pipeline="builtin.module(rocq-to-hsaco{target=gfx950})" | FileCheck %s --check-prefix=HSACO
// RUN: %{opt} --pass-pipeline="builtin.module(convert-rocq-to-linalg,cse)" | FileCheck %s --check-prefix=LINALG --implicit-check-not=rocq

// HSACO: gpu.binary
// HSACO-SAME: bin = "\7FELF
// LINALG: func.func @quantize(%arg0: tensor<8x64xf32>) -> (tensor<8x32xi8>, tensor<8x2xi8>)

func.func @quantize(%x: tensor<8x64xf32>) -> !rocq.tensor<8x64, mxfp4> {
  %q = rocq.quantize %x : tensor<8x64xf32> -> !rocq.tensor<8x64, mxfp4>
  return %q : !rocq.tensor<8x64, mxfp4>
}
