//===- Combiner.h - The op that a reduction folds with ----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_DIALECT_ROCQ_TRANSFORMS_COMBINER_H
#define ROCQ_DIALECT_ROCQ_TRANSFORMS_COMBINER_H

#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace rocq {

/// The op that folds an element into result `index` of a reduction, if it is a
/// plain sum, product, maximum or the like.
mlir::Operation *getCombiner(mlir::linalg::LinalgOp op, unsigned index);

/// The element that this op folds in.
mlir::Value getTerm(mlir::linalg::LinalgOp op, unsigned index);

/// Floats narrower than f32 are reduced in f32.
mlir::Type getAccumulatorType(mlir::Type element);

/// The accumulator that `combiner` leaves as it is.
mlir::TypedAttr getNeutral(mlir::Operation *combiner);

/// Applies the operation of `combiner` to other operands, of any type.
mlir::Value combine(mlir::OpBuilder &builder, mlir::Operation *combiner,
                    mlir::Value lhs, mlir::Value rhs);

} // namespace rocq

#endif // ROCQ_DIALECT_ROCQ_TRANSFORMS_COMBINER_H
