//===- Verify.h - Checks that several ops share -----------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_DIALECT_BLOCK_IR_VERIFY_H
#define ROCQ_DIALECT_BLOCK_IR_VERIFY_H

#include "rocq/Dialect/Block/IR/Tiles.h"

namespace rocq::block {

/// The position has an operand for each index that is not a constant, and no
/// negative constant.
mlir::LogicalResult verifyPosition(mlir::Operation *op,
                                   llvm::ArrayRef<int64_t> staticIndices,
                                   mlir::ValueRange indices);

template <typename Op>
mlir::LogicalResult verifyPosition(Op op) {
  return verifyPosition(op, op.getStaticIndices(), op.getIndices());
}

/// A part of `rows` x `columns` at this position lies inside `shape`. Only the
/// row may be a run-time value.
mlir::LogicalResult verifyPart(mlir::Operation *op,
                               llvm::ArrayRef<int64_t> position,
                               llvm::ArrayRef<int64_t> part,
                               llvm::ArrayRef<int64_t> shape);

/// The same, and each lane holds its share of the part already.
mlir::LogicalResult verifyRegisters(mlir::Operation *op,
                                    llvm::ArrayRef<int64_t> position,
                                    mlir::RankedTensorType part,
                                    mlir::RankedTensorType tile);

mlir::LogicalResult verifySameElement(mlir::Operation *op, mlir::Type a,
                                      mlir::Type b);

/// `blocks`, which may be null, has one element for each block of `tile`. If
/// both have layouts, each lane holds those of its own blocks.
mlir::LogicalResult verifyBlocksOf(mlir::Operation *op, mlir::Value blocks,
                                   mlir::Type tile);

/// `other`, which may be null, has an element for each of `tile`.
mlir::LogicalResult verifySameShape(mlir::Operation *op, mlir::Value other,
                                    mlir::Value tile);
/// `blocks`, which may be null, has an element for each block of each row.
mlir::LogicalResult verifyBlocksOfRows(mlir::Operation *op, mlir::Value blocks,
                                       mlir::Value tile);

/// Each tile is a part of the format, has its element, and goes with the codes.
mlir::LogicalResult verifyParts(mlir::Operation *op, const Format &format,
                                const PartsOf<mlir::Value> &parts);

} // namespace rocq::block

#endif // ROCQ_DIALECT_BLOCK_IR_VERIFY_H
