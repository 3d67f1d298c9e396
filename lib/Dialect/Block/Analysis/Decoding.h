//===- Decoding.h - Tiles that are made of loads alone ----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_DIALECT_BLOCK_ANALYSIS_DECODING_H
#define ROCQ_DIALECT_BLOCK_ANALYSIS_DECODING_H

#include "rocq/Dialect/Block/IR/BlockOps.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

namespace rocq::block {

/// The loads, and the ops that decode them lane by lane, which make `tile` and
/// nothing else. They are in order. There are none if it is made otherwise.
inline llvm::SmallVector<mlir::Operation *> findDecoding(mlir::Value tile) {
  mlir::Operation *op = tile.getDefiningOp();
  if (llvm::isa_and_present<LoadOp>(op))
    return {op};
  if (!llvm::isa_and_present<DequantizeOp, WidenOp, mlir::arith::ExtFOp,
                             mlir::arith::TruncFOp>(op))
    return {};
  llvm::SmallVector<mlir::Operation *> ops;
  for (mlir::Value operand : op->getOperands()) {
    llvm::SmallVector<mlir::Operation *> own = findDecoding(operand);
    if (own.empty() || !operand.hasOneUse() ||
        operand.getParentBlock() != op->getBlock())
      return {};
    ops.append(own);
  }
  ops.push_back(op);
  return ops;
}

} // namespace rocq::block

#endif // ROCQ_DIALECT_BLOCK_ANALYSIS_DECODING_H
