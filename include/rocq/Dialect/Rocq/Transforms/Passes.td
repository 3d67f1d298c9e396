//===- Passes.td - Passes that prepare a module ------------*- tablegen -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_DIALECT_ROCQ_TRANSFORMS_PASSES_TD
#define ROCQ_DIALECT_ROCQ_TRANSFORMS_PASSES_TD

include "mlir/Pass/PassBase.td"

def SetTargetPass : Pass<"rocq-set-target", "::mlir::ModuleOp"> {
  let summary = "Record the device to compile for";
  let description = [{
    Sets the module's `rocq.target` to the name of a device. A chip stands for
    its usual device. With no `target`, the module must name one already.
  }];
  let options = [
    Option<"target", "target", "std::string", "", "A chip or a device">,
  ];
  let dependentDialects = ["::rocq::RocqDialect"];
}

def SelectEntryPass : Pass<"rocq-select-entry", "::mlir::ModuleOp"> {
  let summary = "Keep the one function that becomes the program";
  let description = [{
    Inlines every call in the entry function, and erases all other functions.
    With no `entry`, it is the one public function that nothing calls.
  }];
  let options = [
    Option<"entry", "entry", "std::string", "", "The function's name">,
  ];
}

#endif // ROCQ_DIALECT_ROCQ_TRANSFORMS_PASSES_TD
