//===- MergedWeights.h - Gate and up in one matmul --------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Where two slices take a matmul's result apart and later ops join them again,
// the kernel covers the columns of one slice, and reads the matmul twice.
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_DIALECT_ROCQ_TRANSFORMS_MERGEDWEIGHTS_H
#define ROCQ_DIALECT_ROCQ_TRANSFORMS_MERGEDWEIGHTS_H

#include "Dialect/Rocq/Transforms/Positions.h"
#include "rocq/Dialect/Rocq/IR/RocqOps.h"

namespace rocq {

/// Where the two parts lie among a matmul's columns.
enum class Merging : uint8_t { None, Halves, Interleaved };

/// Where a kernel of so many `columns` reads part 0 or 1, given its `own`
/// position.
Position getPartPosition(Position own, Merging merging, int part,
                         int64_t columns);

/// How `positions` are the two parts of the columns of `tensor`, if they are.
Merging matchParts(llvm::ArrayRef<Position> positions, mlir::Value tensor,
                   Extent domain);

/// How slices in its block take the result of `matmul` apart, if they do.
Merging findSlicing(MatmulOpInterface matmul);

/// The same, of a matmul that shares a kernel with those slices.
Merging getMerging(MatmulOpInterface matmul);

} // namespace rocq

#endif // ROCQ_DIALECT_ROCQ_TRANSFORMS_MERGEDWEIGHTS_H
