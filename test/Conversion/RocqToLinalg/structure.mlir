// RUN: rocq-opt %s --split-input-file --convert-rocq-to-linalg --verify-diagnostics | FileCheck %s --implicit-check-not=rocq

!q = !rocq.tensor<8x64, mxfp4>

// CHECK: func.func private @outside(tensor<8x32xi8>, tensor<8x2xi8>) -> (tensor<8x32xi8>, tensor<8x2xi8>)
func.func private @outside(!q) -> !q

// CHECK: @parts_pass_through_calls_and_branches(%arg0: tensor<8x32xi8>, %arg1: tensor<8x2xi8>, %arg2: i1)
func.func @parts_pass_through_calls_and_branches(%q: !q {rocq.weight}, %condition: i1) -> tensor<8x2xi8> {
  // CHECK: %[[R:.*]]:2 = scf.if %arg2
  %r = scf.if %condition -> !q {
    // CHECK: call @outside(%arg0, %arg1)
    %other = func.call @outside(%q) : (!q) -> !q
    scf.yield %other : !q
  } else {
    scf.yield %q : !q
  }
  %scales = rocq.fused -> tensor<8x2xi8> {
    %parts:2 = rocq.disassemble %r : !q -> tensor<8x32xi8>, tensor<8x2xi8>
    rocq.yield %parts#1 : tensor<8x2xi8>
  }
  // CHECK: return %[[R]]#1
  return %scales : tensor<8x2xi8>
}

// -----

func.func @dynamic_columns(%q: !rocq.tensor<8x?, mxfp4>) {
  // expected-error @+1 {{the last axis of '!rocq.tensor<8x?, mxfp4>' is dynamic}}
  %x = rocq.dequantize %q : !rocq.tensor<8x?, mxfp4> -> tensor<8x?xf32>
  return
}
