// RUN: rocq-opt %s --rocq-unroll-loops --split-input-file --verify-diagnostics | FileCheck %s

// CHECK-LABEL: @nested
// CHECK-COUNT-3: arith.negf
// CHECK-NOT:   arith.negf
func.func @nested(%x: tensor<4xf32>) -> tensor<4xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %y = scf.for %i = %c0 to %c3 step %c1 iter_args(%a = %x) -> tensor<4xf32> {
    %z = scf.for %j = %c0 to %i step %c1 iter_args(%b = %a) -> tensor<4xf32> {
      %minus = arith.negf %b : tensor<4xf32>
      %more = arith.addf %minus, %x : tensor<4xf32>
      scf.yield %more : tensor<4xf32>
    }
    scf.yield %z : tensor<4xf32>
  }
  return %y : tensor<4xf32>
}

// -----

func.func @dynamic(%n: index) {
  // expected-error @+1 {{needs constant bounds}}
  scf.forall (%i) in (%n) {
  }
  return
}

// -----

func.func @long() {
  // expected-error @+1 {{more than 4096 trips}}
  scf.forall (%i, %j) in (1000000, 1000000) {
  }
  return
}
