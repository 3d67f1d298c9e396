//===- Requirements.h - What ops need of dynamic sizes ----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_DIALECT_ROCQ_TRANSFORMS_REQUIREMENTS_H
#define ROCQ_DIALECT_ROCQ_TRANSFORMS_REQUIREMENTS_H

#include "Dialect/Rocq/Transforms/Shapes.h"

namespace rocq {

/// Adds `rocq.require` ops to the top of a function, each rule once. Sizes are
/// those of `Shapes::inferApart`.
class Requirements {
public:
  /// Named as in `rocq.require`.
  enum class Relation : uint8_t { Equal, AtMost, AtLeast, MultipleOf };

  explicit Requirements(mlir::func::FuncOp function);

  /// Whether every call meets the rule, as far as is plain to see.
  static bool isMet(mlir::AffineExpr size, Relation relation,
                    mlir::AffineExpr bound);

  /// `need` completes "the op needs". A rule that no call meets is an error.
  void add(mlir::Operation *op, const llvm::Twine &need, mlir::AffineExpr size,
           Relation relation, mlir::AffineExpr bound,
           llvm::ArrayRef<mlir::AffineExpr> unlessEmpty = {});
  void add(mlir::Operation *op, const llvm::Twine &need, mlir::AffineExpr size,
           Relation relation, int64_t bound,
           llvm::ArrayRef<mlir::AffineExpr> unlessEmpty = {});

  /// The rules about the sizes that `op` computes, and about its results.
  void addForSizes(mlir::Operation *op, const Shapes &shapes);
  /// The limits that kernels set on its results.
  void addForLimits(mlir::Operation *op, const Shapes &shapes);
  /// The rules of a slice or a reshape.
  void addForView(mlir::Operation *op, const Shapes &shapes);

  bool hasFailed() const { return isImpossible; }

private:
  mlir::OpBuilder builder;
  /// The argument and the axis of each symbol.
  llvm::SmallVector<std::pair<int32_t, int32_t>> dimensions;
  /// The attributes, less the wording, of the function's `rocq.require` ops.
  llvm::DenseSet<mlir::Attribute> stated;
  bool isImpossible = false;
};

} // namespace rocq

#endif // ROCQ_DIALECT_ROCQ_TRANSFORMS_REQUIREMENTS_H
