//===- Elementwise.h - Scalar ops, applied to runs --------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A number of the source program becomes a scalar if it is the same for a whole
// run, and a vector otherwise.
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_CONVERSION_ROCQTOBLOCK_ELEMENTWISE_H
#define ROCQ_CONVERSION_ROCQTOBLOCK_ELEMENTWISE_H

#include "Conversion/RocqToBlock/Reduce.h"
#include "Conversion/RocqToPlan/LaunchBuilder.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace rocq {

/// Emits an `arith` or `math` op again, for these operands.
KernelBuilder::Values applyElementwise(LaunchBuilder &k, mlir::Operation *op,
                                       mlir::ValueRange operands);

Reduction getReduction(LaunchBuilder &k, mlir::linalg::LinalgOp op);

/// Computes the numbers of a program: those in the body of a linalg op, and
/// those that stand outside any group.
class NumberEmitter {
public:
  explicit NumberEmitter(LaunchBuilder &k) : k(k) {}

  void bind(mlir::Value number, mlir::Value value) { known[number] = value; }
  /// The recursion goes no further than what is bound or was asked for before.
  mlir::Value get(mlir::Value number);

private:
  LaunchBuilder &k;
  llvm::DenseMap<mlir::Value, mlir::Value> known;
};

} // namespace rocq

#endif // ROCQ_CONVERSION_ROCQTOBLOCK_ELEMENTWISE_H
