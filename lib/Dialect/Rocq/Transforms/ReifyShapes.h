//===- ReifyShapes.h - The sizes of tensors as values -----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_DIALECT_ROCQ_TRANSFORMS_REIFYSHAPES_H
#define ROCQ_DIALECT_ROCQ_TRANSFORMS_REIFYSHAPES_H

#include "mlir/IR/Builders.h"

namespace rocq {

/// Of a builtin or a quantized tensor. Null for a dynamic last axis of a
/// quantized one, unless the op that made it tells.
mlir::OpFoldResult buildSize(mlir::OpBuilder &b, mlir::Value tensor,
                             int64_t axis);

} // namespace rocq

#endif // ROCQ_DIALECT_ROCQ_TRANSFORMS_REIFYSHAPES_H
