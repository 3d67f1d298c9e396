//===- Scatter.h - The stores of a rocq.scatter -----------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_CONVERSION_ROCQTOBLOCK_SCATTER_H
#define ROCQ_CONVERSION_ROCQTOBLOCK_SCATTER_H

#include "Conversion/RocqToBlock/TilePlace.h"
#include "rocq/Dialect/Rocq/IR/ScatterOps.h"

namespace rocq {

/// Writes a tile of the source of `result`. `indices` are tiles of the op's
/// indices, whose sides are those of the place or 1.
void scatterTile(LaunchBuilder &k, const TilePlace &place,
                 mlir::OpResult result, const QuantizedTile &tile,
                 mlir::ValueRange indices);

} // namespace rocq

#endif // ROCQ_CONVERSION_ROCQTOBLOCK_SCATTER_H
