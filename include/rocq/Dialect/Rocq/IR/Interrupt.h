//===- Interrupt.h - Stopping a long compile --------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_DIALECT_ROCQ_IR_INTERRUPT_H
#define ROCQ_DIALECT_ROCQ_IR_INTERRUPT_H

#include "mlir/IR/Action.h"
#include "mlir/IR/MLIRContext.h"

namespace rocq {

/// A place between two kernels. A context's action handler stops the compile
/// by skipping it.
struct Checkpoint : mlir::tracing::ActionImpl<Checkpoint> {
  using ActionImpl::ActionImpl;
  static constexpr llvm::StringLiteral tag = "rocq-checkpoint";
};

/// If so, the pass that asks should fail, with no diagnostic.
inline bool isInterrupted(mlir::MLIRContext *context) {
  bool goesOn = false;
  context->executeAction<Checkpoint>([&] { goesOn = true; }, {});
  return !goesOn;
}

} // namespace rocq

#endif // ROCQ_DIALECT_ROCQ_IR_INTERRUPT_H
