// RUN: rocq-opt %s --canonicalize | FileCheck %s

!q = !rocq.tensor<8x64, mxfp4>

// CHECK-LABEL: @disassemble_of_assemble
// CHECK-NEXT: return %arg0, %arg1
func.func @disassemble_of_assemble(%data: tensor<8x32xi8>, %scales: tensor<8x2xi8>) -> (tensor<8x32xi8>, tensor<8x2xi8>) {
  %q = rocq.assemble %data, %scales : tensor<8x32xi8>, tensor<8x2xi8> -> !q
  %0:2 = rocq.disassemble %q : !q -> tensor<8x32xi8>, tensor<8x2xi8>
  return %0#0, %0#1 : tensor<8x32xi8>, tensor<8x2xi8>
}

// CHECK-LABEL: @assemble_of_disassemble
// CHECK-NEXT: return %arg0
func.func @assemble_of_disassemble(%q: !q) -> !q {
  %0:2 = rocq.disassemble %q : !q -> tensor<8x32xi8>, tensor<8x2xi8>
  %1 = rocq.assemble %0#0, %0#1 : tensor<8x32xi8>, tensor<8x2xi8> -> !q
  return %1 : !q
}

// CHECK-LABEL: @other_scales_or_shape_stay
// CHECK-COUNT-2: rocq.assemble
func.func @other_scales_or_shape_stay(%q: !q, %scales: tensor<8x2xi8>) -> (!q, !rocq.tensor<8x63, mxfp4>) {
  %0:2 = rocq.disassemble %q : !q -> tensor<8x32xi8>, tensor<8x2xi8>
  %1 = rocq.assemble %0#0, %scales : tensor<8x32xi8>, tensor<8x2xi8> -> !q
  %2 = rocq.assemble %0#0, %0#1 : tensor<8x32xi8>, tensor<8x2xi8> -> !rocq.tensor<8x63, mxfp4>
  return %1, %2 : !q, !rocq.tensor<8x63, mxfp4>
}

// CHECK-LABEL: @a_round_trip_is_lossy_and_stays
// CHECK-NEXT: rocq.quantize
// CHECK-NEXT: rocq.dequantize
// CHECK-NEXT: rocq.quantize
func.func @a_round_trip_is_lossy_and_stays(%x: tensor<8x64xf32>) -> !q {
  %0 = rocq.quantize %x : tensor<8x64xf32> -> !q
  %1 = rocq.dequantize %0 : !q -> tensor<8x64xf32>
  %2 = rocq.quantize %1 : tensor<8x64xf32> -> !q
  return %2 : !q
}

// Codes 1, 2 are 0x21, and six-bit codes 1, 2, 3, 4 are 0x81, 0x30, 0x10.
// CHECK-LABEL: @bytes_of_constants
// CHECK-DAG: dense<[33, -1]> : tensor<2xi8>
// CHECK-DAG: dense<[-127, 48, 16]> : tensor<3xi8>
// CHECK-NOT: rocq.to_bytes
func.func @bytes_of_constants() -> (tensor<2xi8>, tensor<3xi8>) {
  %fp4 = arith.constant dense<[0.5, 1.0, -6.0, -6.0]> : tensor<4xf4E2M1FN>
  %six = arith.constant dense<[1, 2, 3, 4]> : tensor<4xi6>
  %0 = rocq.to_bytes %fp4 : tensor<4xf4E2M1FN> -> tensor<2xi8>
  %1 = rocq.to_bytes %six : tensor<4xi6> -> tensor<3xi8>
  return %0, %1 : tensor<2xi8>, tensor<3xi8>
}
