//===- Contraction.h - A sum of products as a matmul ------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_CONVERSION_LINALGTOROCQ_CONTRACTION_H
#define ROCQ_CONVERSION_LINALGTOROCQ_CONTRACTION_H

#include "Conversion/LinalgToRocq/Term.h"

#include "llvm/Support/Error.h"

namespace rocq::import {

/// A linalg op whose body yields `sum + a * b`.
class Contraction {
public:
  static std::optional<Contraction> match(mlir::linalg::LinalgOp op);

  bool hasCodes() const;
  /// Whether each factor has a loop of its own, and so is used many times.
  bool isMatmul() const;
  /// Whether a matrix instruction would have more than one column to fill.
  bool hasColumns() const;

  /// What replaces the op, or why nothing can. Unless `rounding` is null, f32
  /// activations are rounded to it.
  llvm::Expected<mlir::Value> build(mlir::Type rounding);

private:
  Contraction(mlir::linalg::LinalgOp op, Term product);
  llvm::Error checkTypes();
  llvm::Expected<mlir::Value> buildWithWeights(unsigned weights,
                                               mlir::Type rounding);

  mlir::linalg::LinalgOp op;
  Term product;
  /// The loops of the result, in its order: those that both factors vary with,
  /// and each one's own. A loop of one step counts for neither.
  llvm::SmallVector<unsigned> shared, own[2], neither;
};

} // namespace rocq::import

#endif // ROCQ_CONVERSION_LINALGTOROCQ_CONTRACTION_H
