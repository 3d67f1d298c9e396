//===- Positions.h - Which element of a tensor a kernel needs ---*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A kernel covers a domain of rows, d0, and columns, d1. A position gives a
// tensor's coordinates in terms of these. In a kernel over 6 x 64:
//
//   tensor<2x3x64>   its own element   (d0 floordiv 3, d0 mod 3, d1)
//   tensor<6>        one for each row  (d0)
//   tensor<64>       a bias            (d1)
//
// A coordinate along an axis of size 1 is always the constant 0.
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_DIALECT_ROCQ_TRANSFORMS_POSITIONS_H
#define ROCQ_DIALECT_ROCQ_TRANSFORMS_POSITIONS_H

#include "Dialect/Rocq/Transforms/Shapes.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace rocq {

using Position = llvm::SmallVector<mlir::AffineExpr, 4>;

/// What an op is to a kernel.
enum class OpKind : uint8_t {
  /// No kernel computes it.
  None,
  /// Another name for the same bytes, which may also stand inside a fusion.
  Reshape,
  /// Each element of the result follows from one element of each operand.
  Map,
  Reduction,
  /// Quantize, dequantize or sparsify.
  Conversion,
  /// A Hadamard transform.
  Rotation,
  Matmul,
  Collective,
  Attention,
  /// It covers its sources, and not its results.
  Scatter,
  /// A top-k, which covers its input.
  Selection,
  Sort,
};

OpKind getKind(mlir::Operation *op);

/// Whether the results of `op` are the memory of its operands.
bool isView(mlir::Operation *op);

/// The attention whose heads `op` lays side by side, if a kernel of attention
/// can compute what follows from that; or null.
mlir::Operation *findMergedAttention(mlir::Operation *op);

/// The tensor whose elements `op` is computed for.
mlir::Value getCovered(mlir::Operation *op);

/// The domain of a kernel that ends with `op`.
Extent getDomain(const Shapes &shapes, mlir::Operation *op);

/// The position of a tensor with an element for each row and column.
Position getOwnPosition(llvm::ArrayRef<mlir::AffineExpr> shape,
                        mlir::MLIRContext *context);
/// The position of a tensor with an element for each row.
Position getRowPosition(llvm::ArrayRef<mlir::AffineExpr> shape,
                        mlir::MLIRContext *context);

/// A tensor's position in a domain, where both are known.
struct Access {
  const Shapes &shapes;
  Extent domain;

  bool isOwn(mlir::Value tensor, const Position &position) const;
  bool isPerRow(mlir::Value tensor, const Position &position) const;

  /// The loop indices of `op` when its results are at `result`. Reduction loops
  /// run along the columns.
  Position getLoops(mlir::linalg::LinalgOp op, const Position &result) const;

  /// Where an op reads `operand` when its results are at `result`. Nothing, if
  /// a reshape would scatter the rows.
  std::optional<Position> getOperandPosition(mlir::OpOperand &operand,
                                             const Position &result) const;
};

} // namespace rocq

#endif // ROCQ_DIALECT_ROCQ_TRANSFORMS_POSITIONS_H
