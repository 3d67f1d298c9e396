//===- CheckBuilder.h - Adds the checks of one function ---------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_DIALECT_ROCQ_TRANSFORMS_CHECKBUILDER_H
#define ROCQ_DIALECT_ROCQ_TRANSFORMS_CHECKBUILDER_H

#include "Dialect/Rocq/Transforms/Requirements.h"
#include "rocq/Dialect/Rocq/IR/CheckOps.h"

#include "mlir/IR/IRMapping.h"

namespace rocq {

/// Appends `rocq.check` ops to a function, each once, with what computes their
/// operands.
class CheckBuilder : public mlir::ImplicitLocOpBuilder {
public:
  CheckBuilder(mlir::func::FuncOp function, const Shapes &shapes,
               Requirements &requirements);

  /// Checks a tensor for the sake of `op`. A kind that has a bound gets the
  /// size of `bounding` on `axis`.
  void check(mlir::Operation *op, CheckKind kind, mlir::Value tensor,
             mlir::Value bounding = {}, int64_t axis = 0);

  /// Makes sure that `op` reads within its tensors, if it is a `linalg` op or a
  /// `tensor.extract` outside of one.
  void checkIndices(mlir::Operation *op);

  /// A 2:4 group with too few marks is filled up with the code of zero, so that
  /// code must exist.
  void checkZeroPoints(SparsifyOp op);
  void checkRows(GroupedMatmulOp op);

  /// The same value, where the end of the function can use it. What only a
  /// `rocq.fused` holds is computed again.
  mlir::Value lift(mlir::Value value);

  const Shapes &shapes;
  Requirements &requirements;

private:
  mlir::IRMapping lifted;
  llvm::DenseSet<std::tuple<CheckKind, mlir::Value, mlir::AffineExpr>> checked;
};

} // namespace rocq

#endif // ROCQ_DIALECT_ROCQ_TRANSFORMS_CHECKBUILDER_H
