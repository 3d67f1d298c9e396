//===- Scatter.cpp - Writes to computed addresses -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/BlockToTile/Blocks.h"
#include "Dialect/Block/Utils/Planes.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

#include <numeric>

using namespace mlir;
using namespace rocq;
using namespace rocq::block;

/// The bytes in memory of `count` elements from register `first` on.
static Registers getBytes(Distributor &k, Value tile, int first, int count) {
  Registers held = k.get(tile), bytes(k.getI8Type());
  if (getBits(tile) == 1)
    bytes.append(resize(k.wrap(held.getVector(k, first, count)), 8).get(k));
  else
    bytes.append(held, first, count);
  return bytes;
}

static LogicalResult lowerScatter(Distributor &k, block::ScatterOp op) {
  constexpr int widest = 16, dword = 4;
  Value tile = op.getTile(), offsets = op.getOffsets();
  TileLayout layout(tile);
  int bits = getStoredBits(getElementTypeOrSelf(tile));
  int blockColumns = getColumns(tile) / getColumns(offsets);
  int length =
      std::min(layout.getVectorLength(), getLinearExtent(blockColumns));
  if (length * bits % 8 != 0)
    return op.emitOpError("must move whole bytes, but a lane holds only ")
           << length << " neighbours of a block";
  int size = length * bits / 8, alignment = std::gcd(size, dword);

  Int isFirst = k.isFirstHolder(layout.getLinear());
  Int inBlock = k.getOrigin(layout.getLinear(), Dim::Column) % blockColumns;
  auto getOwn = [&](Value part, int index) {
    return k.wrap(k.get(part).getScalar(k, findRegister(tile, index, part)));
  };
  for (int first = 0; first < layout.size(); first += length)
    k.when(isFirst & getOwn(op.getMask(), first), [&] {
      Int element = getOwn(offsets, first) +
                    (inBlock + layout[first].column % blockColumns);
      Int start = element * bits / 8;
      Registers bytes = getBytes(k, tile, first, length);
      for (int done = 0, count; done < size; done += count) {
        count = alignment < dword ? alignment : std::min(size - done, widest);
        Value piece =
            count > dword
                ? bytes.getDwords(k, done, count)
                : resize(bytes.getField(k, done, count), 8 * count).get(k);
        LLVM::StoreOp::create(
            k, piece, addBytes(k, op.getPointer(), start + done), alignment);
      }
    });
  return success();
}

static void lowerFlag(Distributor &k, FlagOp op) {
  k.when(isAnyTrue(k, op.getMask()), [&] {
    tile::AtomicRmwOp::create(k, tile::AtomicKind::Or, k.i32(1),
                              k.descriptor(op.getPointer(), 0, sizeof(int32_t)),
                              k.i32(0), tile::Ordering::Relaxed,
                              tile::Scope::Device);
  });
}

void block::populateScatterLowerings(Lowerings &lowerings) {
  lowerings.add(lowerFlag);
  lowerings.add(lowerScatter);
}
