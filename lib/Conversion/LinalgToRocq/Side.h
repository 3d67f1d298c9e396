//===- Side.h - One operand of a contraction --------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_CONVERSION_LINALGTOROCQ_SIDE_H
#define ROCQ_CONVERSION_LINALGTOROCQ_SIDE_H

#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace rocq::import {

/// One operand of a contraction, as a matrix or a batch of them. Its columns,
/// K, are the reduction loops together, whose sizes are static.
struct Side {
  mlir::linalg::LinalgOp contraction;
  /// Parallel loops, the outermost first. With no `rows` there is one row.
  llvm::SmallVector<unsigned> batch, rows;

  /// An axis for each of those loops, and then K.
  llvm::SmallVector<int64_t> getShape() const;
  /// The same without K, as values where they are dynamic.
  llvm::SmallVector<mlir::OpFoldResult>
  getSizes(mlir::ImplicitLocOpBuilder &b) const;
  /// Gives a tensor of that rank one axis of rows, and at most one of batches.
  mlir::Value collapse(mlir::ImplicitLocOpBuilder &b, mlir::Value tensor) const;

  /// Takes the axes of `getShape` to the loops. Other loops stay at 0.
  mlir::AffineMap getLoops() const;
};

/// The value of a formula of the loops.
int64_t evaluate(mlir::AffineExpr expression, llvm::ArrayRef<int64_t> loops);

} // namespace rocq::import

#endif // ROCQ_CONVERSION_LINALGTOROCQ_SIDE_H
