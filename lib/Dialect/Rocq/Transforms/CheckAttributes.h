//===- CheckAttributes.h - No attribute is ignored --------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_DIALECT_ROCQ_TRANSFORMS_CHECKATTRIBUTES_H
#define ROCQ_DIALECT_ROCQ_TRANSFORMS_CHECKATTRIBUTES_H

#include "mlir/IR/Operation.h"

namespace rocq {

/// Reports an attribute of `op`, or an encoding of its tensors, that no pass
/// would honour.
mlir::LogicalResult checkAttributes(mlir::Operation *op);

} // namespace rocq

#endif // ROCQ_DIALECT_ROCQ_TRANSFORMS_CHECKATTRIBUTES_H
