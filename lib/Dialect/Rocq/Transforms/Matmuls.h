//===- Matmuls.h - Product ops, as the planner sees them --------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_DIALECT_ROCQ_TRANSFORMS_MATMULS_H
#define ROCQ_DIALECT_ROCQ_TRANSFORMS_MATMULS_H

#include "rocq/Dialect/Rocq/IR/RocqOps.h"
#include "rocq/Planning/CostModel.h"

namespace rocq {

/// The products that share a kernel with `product`, itself included.
llvm::SmallVector<MatmulOpInterface> getSiblings(MatmulOpInterface product);

/// Reports a product that no chip could take, and that cannot be modelled.
mlir::LogicalResult verifyLimits(MatmulOpInterface product);

/// Obeys the op's `instruction`, and reports a product that has no route.
mlir::FailureOr<Route> getRoute(MatmulOpInterface product, const Chip &chip);

/// Whether the rows of the activations are known only at run time.
bool hasDynamicRows(MatmulOpInterface product);

/// Dynamic rows are taken to be `maxRows`, or many if that is 0.
Problem getProblem(MatmulOpInterface product, int64_t maxRows);

Tiling getTiling(TilingAttr attribute);

} // namespace rocq

#endif // ROCQ_DIALECT_ROCQ_TRANSFORMS_MATMULS_H
