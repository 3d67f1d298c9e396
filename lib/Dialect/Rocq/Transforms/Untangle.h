//===- Untangle.h - Cuts the uses that carry no data ------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_DIALECT_ROCQ_TRANSFORMS_UNTANGLE_H
#define ROCQ_DIALECT_ROCQ_TRANSFORMS_UNTANGLE_H

#include "Dialect/Rocq/Transforms/Shapes.h"

namespace rocq {

/// Rewrites the uses that need no element from memory, and would only tie
/// fusions together. Sizes come from the arguments, an output that is not read
/// is a new `tensor.empty`, and each user of a splat has a `linalg.fill` of its
/// own. `shapes` is stale afterwards.
void untangle(mlir::func::FuncOp function, const Shapes &shapes);

} // namespace rocq

#endif // ROCQ_DIALECT_ROCQ_TRANSFORMS_UNTANGLE_H
