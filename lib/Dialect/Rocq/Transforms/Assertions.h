//===- Assertions.h - cf.assert as rocq's own checks ------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_DIALECT_ROCQ_TRANSFORMS_ASSERTIONS_H
#define ROCQ_DIALECT_ROCQ_TRANSFORMS_ASSERTIONS_H

#include "Dialect/Rocq/Transforms/Requirements.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"

namespace rocq {

/// Erases an assertion about sizes, which it adds to the requirements, and one
/// about the bounds of a `tensor.extract`, which are checked anyway.
mlir::LogicalResult replaceAssertion(mlir::cf::AssertOp op,
                                     const Shapes &shapes,
                                     Requirements &requirements);

} // namespace rocq

#endif // ROCQ_DIALECT_ROCQ_TRANSFORMS_ASSERTIONS_H
