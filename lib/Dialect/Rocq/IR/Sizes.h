//===- Sizes.h - Dimensions as affine expressions ---------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_DIALECT_ROCQ_IR_SIZES_H
#define ROCQ_DIALECT_ROCQ_IR_SIZES_H

#include "rocq/Dialect/Rocq/IR/RocqDialect.h"

#include "mlir/IR/AffineExpr.h"

namespace rocq {

using Shape = llvm::SmallVector<mlir::AffineExpr, 4>;

/// A tensor seen as a matrix: its last axis by all the others.
struct Extent {
  mlir::AffineExpr rows, columns;

  bool operator==(const Extent &) const = default;
};

std::optional<int64_t> getConstant(mlir::AffineExpr size);

/// Symbols are dimensions, so only such a constant can make a size negative.
bool hasNegativeConstant(mlir::AffineExpr expression);

/// Whether `expression` has at most 256 operators and operands. A short program
/// can make one of any length, which no pass could walk.
bool isShort(mlir::AffineExpr expression);

/// Equal for any order of the same factors. A constant saturates.
mlir::AffineExpr getProduct(llvm::ArrayRef<mlir::AffineExpr> sizes,
                            mlir::MLIRContext *context);

/// The lesser of two sizes that are less than 2^31 apart.
mlir::AffineExpr getLesser(mlir::AffineExpr a, mlir::AffineExpr b);

Extent getExtent(llvm::ArrayRef<mlir::AffineExpr> shape,
                 mlir::MLIRContext *context);

/// The shape of a part of a quantized tensor.
Shape getPartShape(QuantizedType type, Shape shape, StoragePart part);

/// Whether `type` is a ranked tensor, plain or quantized.
bool isTensor(mlir::Type type);

/// Reports a tensor of `type` whose `shape` is past the limits of kernels.
mlir::LogicalResult verifySize(mlir::Location location, mlir::Type type,
                               llvm::ArrayRef<int64_t> shape);

/// Reports the tensor `name` of `op` unless it has this shape, or is null.
mlir::LogicalResult verifyShape(mlir::Operation *op, llvm::StringRef name,
                                mlir::Value tensor,
                                llvm::ArrayRef<int64_t> shape);

/// As "?x64".
std::string spellShape(llvm::ArrayRef<int64_t> shape);

} // namespace rocq

#endif // ROCQ_DIALECT_ROCQ_IR_SIZES_H
