// RUN: rocq-opt %s --rocq-select-entry=entry=twice | FileCheck %s
// RUN: not rocq-opt %s --rocq-select-entry 2>&1 | FileCheck %s --check-prefix=SEVERAL
// RUN: not rocq-opt %s --rocq-select-entry=entry=thrice 2>&1 | FileCheck %s --check-prefix=MISSING
// RUN: not rocq-opt %s --rocq-select-entry=entry=forever 2>&1 | FileCheck %s --check-prefix=RECURSIVE

// CHECK-NOT: func.func
// CHECK: func.func @twice
// CHECK-NEXT: math.exp %arg0
// CHECK-NEXT: math.exp %0
// CHECK-NOT: func.func
// SEVERAL: error: a code object holds one function; choose an entry from once, twice, other, forever
// MISSING: error: there is no function 'thrice'
// RECURSIVE: error: calls are recursive

func.func private @once(%x: tensor<4xf32>) -> tensor<4xf32> {
  %y = math.exp %x : tensor<4xf32>
  return %y : tensor<4xf32>
}

func.func @twice(%x: tensor<4xf32>) -> tensor<4xf32> {
  %y = call @once(%x) : (tensor<4xf32>) -> tensor<4xf32>
  %z = call @once(%y) : (tensor<4xf32>) -> tensor<4xf32>
  return %z : tensor<4xf32>
}

func.func @other() {
  return
}

func.func @forever() {
  call @forever() : () -> ()
  return
}
