//===- Argmax.h - A reduction that also finds an index ----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_DIALECT_ROCQ_TRANSFORMS_ARGMAX_H
#define ROCQ_DIALECT_ROCQ_TRANSFORMS_ARGMAX_H

#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace rocq {

/// The results of `op` from reductions with one combiner each, if it finds a
/// largest or a least element and its index.
mlir::FailureOr<llvm::SmallVector<mlir::Value>>
decomposeArgmax(mlir::OpBuilder &builder, mlir::linalg::GenericOp op);

} // namespace rocq

#endif // ROCQ_DIALECT_ROCQ_TRANSFORMS_ARGMAX_H
