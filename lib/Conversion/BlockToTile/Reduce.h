//===- Reduce.h - Reductions across lanes and waves -------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_CONVERSION_BLOCKTOTILE_REDUCE_H
#define ROCQ_CONVERSION_BLOCKTOTILE_REDUCE_H

#include "Conversion/BlockToTile/Distributor.h"

namespace rocq::block {

/// Combines each of `shares` with those of the lanes and waves that hold other
/// parts of the same blocks. All of them get the same bits. Between waves, this
/// takes a barrier.
void reduceAcrossLanes(Distributor &k, mlir::vector::CombiningKind kind,
                       mlir::Value tile, mlir::Value blocks,
                       llvm::MutableArrayRef<mlir::Value> shares);

} // namespace rocq::block

#endif // ROCQ_CONVERSION_BLOCKTOTILE_REDUCE_H
