//===- BatchInvariance.h - What no tiling can make invariant ----*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_DIALECT_ROCQ_TRANSFORMS_BATCHINVARIANCE_H
#define ROCQ_DIALECT_ROCQ_TRANSFORMS_BATCHINVARIANCE_H

#include "mlir/IR/BuiltinOps.h"

namespace rocq {

/// Reports each op whose format lets one row of a batch change another.
mlir::LogicalResult verifyRowsAreApart(mlir::ModuleOp module);

} // namespace rocq

#endif // ROCQ_DIALECT_ROCQ_TRANSFORMS_BATCHINVARIANCE_H
