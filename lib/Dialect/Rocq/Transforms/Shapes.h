//===- Shapes.h - The dimensions of all tensors -----------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_DIALECT_ROCQ_TRANSFORMS_SHAPES_H
#define ROCQ_DIALECT_ROCQ_TRANSFORMS_SHAPES_H

#include "Dialect/Rocq/IR/Sizes.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace rocq {

/// The arguments and results in `function` that are tensors, in order.
llvm::SmallVector<mlir::Value> getTensors(mlir::func::FuncOp function);

/// The number of the result that an argument of a function is tied to.
std::optional<unsigned> getTiedResult(mlir::BlockArgument argument);

/// The result of an op on indices, given its operands. Null if that is not
/// affine. Every division is that of a dividend that is not negative.
mlir::AffineExpr getIndexFormula(mlir::Operation *op,
                                 llvm::ArrayRef<mlir::AffineExpr> operands);

/// The dimensions of every tensor in a function, and its index values, in terms
/// of symbols that are dynamic dimensions of the arguments. Dimensions that the
/// ops need to be equal get the same expression.
class Shapes {
public:
  /// Reports a dimension that does not follow from the arguments' shapes, and a
  /// tensor that is too large.
  static mlir::FailureOr<Shapes> infer(mlir::func::FuncOp function);

  /// Is told of two sizes that `op` needs to be equal, and what they are.
  using EqualityHandler =
      llvm::function_ref<void(mlir::Operation *op, mlir::AffineExpr a,
                              mlir::AffineExpr b, const llvm::Twine &need)>;

  /// Like `infer`, but each dynamic dimension of the arguments, in order, keeps
  /// a symbol of its own. So the sizes hold for a call that is not yet checked.
  static mlir::FailureOr<Shapes> inferApart(mlir::func::FuncOp function,
                                            EqualityHandler handler);

  Shape getShape(mlir::Value tensor) const;
  /// A negative `axis` counts from the end.
  mlir::AffineExpr getDim(mlir::Value tensor, int axis) const;
  Extent getExtent(mlir::Value tensor) const {
    return rocq::getExtent(getShape(tensor), context);
  }
  /// Null unless `index` follows from the arguments' shapes.
  mlir::AffineExpr getSize(mlir::OpFoldResult index) const;

private:
  friend class ShapeInference;

  mlir::MLIRContext *context = nullptr;
  /// An index value has one entry.
  llvm::DenseMap<mlir::Value, Shape> shapes;
};

} // namespace rocq

#endif // ROCQ_DIALECT_ROCQ_TRANSFORMS_SHAPES_H
