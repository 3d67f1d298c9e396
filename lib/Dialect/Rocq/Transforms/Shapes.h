//===- Shapes.h - Dimensions as affine expressions --------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_DIALECT_ROCQ_TRANSFORMS_SHAPES_H
#define ROCQ_DIALECT_ROCQ_TRANSFORMS_SHAPES_H

#include "rocq/Dialect/Rocq/IR/RocqDialect.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/AffineExpr.h"

namespace rocq {

using Shape = llvm::SmallVector<mlir::AffineExpr, 4>;

/// A tensor seen as a matrix: its last axis by all the others.
struct Extent {
  mlir::AffineExpr rows, columns;

  bool operator==(const Extent &) const = default;
};

std::optional<int64_t> getConstant(mlir::AffineExpr size);

/// Equal for any order of the same factors.
mlir::AffineExpr getProduct(llvm::ArrayRef<mlir::AffineExpr> sizes,
                            mlir::MLIRContext *context);

Extent getExtent(llvm::ArrayRef<mlir::AffineExpr> shape,
                 mlir::MLIRContext *context);

/// The shape of a part of a quantized tensor.
Shape getPartShape(QuantizedType type, Shape shape, StoragePart part);

/// Whether `type` is a ranked tensor, plain or quantized.
bool isTensor(mlir::Type type);

/// The dimensions of every tensor in a function, and its index values, in terms
/// of symbols that are dynamic dimensions of the arguments. Dimensions that the
/// ops need to be equal get the same expression.
class Shapes {
public:
  /// Reports a dimension that does not follow from the arguments' shapes.
  static mlir::FailureOr<Shapes> infer(mlir::func::FuncOp function);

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
