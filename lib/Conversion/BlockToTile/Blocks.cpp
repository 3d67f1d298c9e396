//===- Blocks.cpp - A tile beside the tile of its blocks ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/BlockToTile/Blocks.h"

using namespace mlir;
using namespace rocq;
using namespace rocq::block;

int block::findRegister(Value tile, int index, Value other) {
  Point place = TileLayout(tile)[index];
  auto scale = [](int64_t at, int from, int to) { return int(at * to / from); };
  return *TileLayout(other).find(
      scale(place.row, getRows(tile), getRows(other)),
      scale(place.column, getColumns(tile), getColumns(other)));
}

SmallVector<Value> block::getBlocks(Distributor &k, Value tile, Value blocks) {
  Registers held = k.get(tile);
  SmallVector<Registers> parts(TileLayout(blocks).size(),
                               Registers(getElementTypeOrSelf(tile)));
  for (int index : llvm::seq(held.size()))
    parts[findRegister(tile, index, blocks)].append(held, index, 1);
  return llvm::map_to_vector(parts, [&](const Registers &part) {
    return part.getVector(k, 0, part.size());
  });
}

Int block::isAnyTrue(Distributor &k, Value tile) {
  Registers held = k.get(tile);
  Int any = Int::getBool(false);
  for (int index : llvm::seq(held.size()))
    any = any | k.wrap(held.getScalar(k, index));
  return any;
}
