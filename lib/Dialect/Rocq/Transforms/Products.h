//===- Products.h - Product ops, as the planner sees them -------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_DIALECT_ROCQ_TRANSFORMS_PRODUCTS_H
#define ROCQ_DIALECT_ROCQ_TRANSFORMS_PRODUCTS_H

#include "rocq/Dialect/Rocq/IR/RocqOps.h"
#include "rocq/Target/CostModel.h"

namespace rocq {

/// The products that share a kernel with `product`, itself included.
llvm::SmallVector<ProductOpInterface> getSiblings(ProductOpInterface product);

/// Reports a product that no chip could take, and that cannot be modelled.
mlir::LogicalResult verifyLimits(ProductOpInterface product);

/// Obeys the op's `instruction`, and reports a product that has no route.
mlir::FailureOr<Route> getRoute(ProductOpInterface product, const Chip &chip);

/// Whether the rows of the activations are known only at run time.
bool hasDynamicRows(ProductOpInterface product);

/// Dynamic rows are taken to be `maxRows`, or many if that is 0.
Problem getProblem(ProductOpInterface product, int64_t maxRows);

Tiling getTiling(TilingAttr attribute);

} // namespace rocq

#endif // ROCQ_DIALECT_ROCQ_TRANSFORMS_PRODUCTS_H
