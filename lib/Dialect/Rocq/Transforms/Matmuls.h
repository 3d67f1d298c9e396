//===- Matmuls.h - Matmul ops, as the planner sees them ---------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_DIALECT_ROCQ_TRANSFORMS_MATMULS_H
#define ROCQ_DIALECT_ROCQ_TRANSFORMS_MATMULS_H

#include "rocq/Dialect/Rocq/IR/AttentionOps.h"
#include "rocq/Dialect/Rocq/IR/RocqOps.h"
#include "rocq/Planning/AttentionTiling.h"
#include "rocq/Planning/CostModel.h"

namespace rocq {

/// The matmuls that share a kernel with `matmul`, itself included.
llvm::SmallVector<MatmulOpInterface> getSiblings(MatmulOpInterface matmul);

/// Reports a matmul that no chip could take, and that cannot be modelled.
mlir::LogicalResult verifyLimits(MatmulOpInterface matmul);

Rounding getRounding(MatmulOpInterface matmul);

/// Obeys the op's `instruction`, and reports a matmul that has no route.
mlir::FailureOr<Route> getRoute(MatmulOpInterface matmul, const Chip &chip);

/// Whether the rows of the activations are known only at run time.
bool hasDynamicRows(MatmulOpInterface matmul);

/// Dynamic rows are taken to be `maxRows`, or many if that is 0.
Problem getProblem(MatmulOpInterface matmul, int64_t maxRows);
AttentionProblem getProblem(AttentionOpInterface op);

Tiling getTiling(TilingAttr attribute);
TilingAttr getTilingAttr(mlir::MLIRContext *context, const Tiling &tiling,
                         int64_t maxRows = 0);

} // namespace rocq

#endif // ROCQ_DIALECT_ROCQ_TRANSFORMS_MATMULS_H
