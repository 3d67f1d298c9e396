//===- ControlFlow.h - Values in loops and branches -------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_DIALECT_TILE_ANALYSIS_CONTROLFLOW_H
#define ROCQ_DIALECT_TILE_ANALYSIS_CONTROLFLOW_H

#include "mlir/Dialect/SCF/IR/SCF.h"

namespace rocq::tile {

/// The names under which an operand lives on, if `scf.for` or `scf.if` only
/// passes it along.
struct Forwarding {
  /// Null unless it enters a loop, or goes round one.
  mlir::BlockArgument argument;
  /// Null if the operand is not passed along.
  mlir::OpResult result;

  explicit Forwarding(mlir::OpOperand &use);
  explicit operator bool() const { return bool(result); }
  llvm::SmallVector<mlir::Value, 2> getValues() const;
};

/// The n of a loop from x to x + n, or null.
mlir::Value getAddend(mlir::scf::ForOp loop);

} // namespace rocq::tile

#endif // ROCQ_DIALECT_TILE_ANALYSIS_CONTROLFLOW_H
