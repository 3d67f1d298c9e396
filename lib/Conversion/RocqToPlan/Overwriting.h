//===- Overwriting.h - When an op may work in place -------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_CONVERSION_ROCQTOPLAN_OVERWRITING_H
#define ROCQ_CONVERSION_ROCQTOPLAN_OVERWRITING_H

#include "rocq/Dialect/Rocq/IR/RocqOps.h"

namespace rocq {

/// Whether nothing reads the memory of the tensor that `use` takes, under any
/// of its names, in the kernel of `use` or after it.
bool isLastUse(mlir::OpOperand &use);

/// Reports an op that cannot take a strided tensor, if one uses `tensor`.
mlir::LogicalResult verifyStridedUses(mlir::Value tensor);

} // namespace rocq

#endif // ROCQ_CONVERSION_ROCQTOPLAN_OVERWRITING_H
