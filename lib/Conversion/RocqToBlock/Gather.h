//===- Gather.h - Loads of broadcast and permuted tensors -------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_CONVERSION_ROCQTOBLOCK_GATHER_H
#define ROCQ_CONVERSION_ROCQTOBLOCK_GATHER_H

#include "Conversion/RocqToBlock/Runs.h"
#include "Dialect/Rocq/Transforms/Positions.h"

namespace rocq {

/// The elements of a plain tensor that a run needs: a vector, or one scalar if
/// `position` does not depend on the column.
mlir::Value loadAt(LaunchBuilder &k, mlir::Value tensor,
                   const Position &position, const Access &access,
                   const RunPlace &place);

/// The elements at coordinates that the kernel computes, which are i64 scalars
/// or vectors. An element outside the tensor's memory reads as zero.
mlir::Value loadElements(LaunchBuilder &k, mlir::Value tensor,
                         llvm::ArrayRef<Int> coordinates);

} // namespace rocq

#endif // ROCQ_CONVERSION_ROCQTOBLOCK_GATHER_H
