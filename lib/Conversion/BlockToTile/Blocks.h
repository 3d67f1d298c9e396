//===- Blocks.h - A tile beside the tile of its blocks ----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_CONVERSION_BLOCKTOTILE_BLOCKS_H
#define ROCQ_CONVERSION_BLOCKTOTILE_BLOCKS_H

#include "Conversion/BlockToTile/Distributor.h"

namespace rocq::block {

/// The register of `other` that goes with register `index` of `tile`, where
/// one of them has an element for each block of the other. Of a block, that is
/// the first.
int findRegister(mlir::Value tile, int index, mlir::Value other);

/// The bits of the element of `blocks`, which may be null, that goes with a
/// register of `tile`.
inline Int getShared(Distributor &k, mlir::Value tile, int index,
                     mlir::Value blocks) {
  return blocks ? k.get(blocks).getField(k, findRegister(tile, index, blocks))
                : 0;
}

/// The same for each of the parts that blocks share.
inline PartsOf<Int> getBlockBits(Distributor &k, mlir::Value tile, int index,
                                 const PartsOf<mlir::Value> &parts) {
  PartsOf<Int> bits;
  for (StoragePart part : llvm::make_filter_range(allParts, isOfBlocks))
    bits[part] = getShared(k, tile, index, parts[part]);
  return bits;
}

/// For each register of `blocks`, what the lane holds of that block of `tile`.
llvm::SmallVector<mlir::Value> getBlocks(Distributor &k, mlir::Value tile,
                                         mlir::Value blocks);

/// Whether this lane holds a true element of a tile of i1.
Int isAnyTrue(Distributor &k, mlir::Value tile);

} // namespace rocq::block

#endif // ROCQ_CONVERSION_BLOCKTOTILE_BLOCKS_H
