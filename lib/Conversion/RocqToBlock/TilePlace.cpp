//===- TilePlace.cpp - Where a tile lies in its tensors -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/RocqToBlock/TilePlace.h"

#include <numeric>

using namespace mlir;
using namespace rocq;

TilePlace rocq::dealTiles(LaunchBuilder &k, int rows, int columns,
                          AffineExpr across, Int first) {
  Int count = k.scalar(across), number = k.workgroup() - first;
  return {rows, columns, number / count * rows, number % count * columns};
}

/// A row of i1, to be broadcast: which columns come before `end`.
static Value getColumnMask(LaunchBuilder &k, const TilePlace &place,
                           AffineExpr end) {
  // So many columns are inside or outside together.
  int step = std::gcd<int64_t>(end.getLargestKnownDivisor(), place.columns);
  Int last = k.scalar(end), left = last - min(place.getColumn(), last);
  int steps = place.columns / step;
  Value counts = block::IotaOp::create(
      k, RankedTensorType::get({1, steps}, k.getI32Type()), 1);
  return arith::CmpIOp::create(
      k, arith::CmpIPredicate::ult, counts,
      block::createBroadcast(k, k.i32(left / step), 1, steps));
}

Value rocq::fillPastEnd(LaunchBuilder &k, const TilePlace &place, Value tile,
                        TypedAttr filler, AffineExpr end) {
  tile = block::createBroadcast(k, tile, place.rows, place.columns);
  if (place.inBounds)
    return tile;
  Value mask = block::createBroadcast(k, getColumnMask(k, place, end),
                                      place.rows, place.columns);
  return arith::SelectOp::create(
      k, mask, tile, block::createSplat(k, filler, place.rows, place.columns));
}

namespace {

/// A place, counted in blocks of columns.
struct BlockPlace {
  BlockPlace(const TilePlace &place, int blockColumns);

  int columns = 1;
  Int baseColumn, column;
  bool inBounds = true;
};

} // namespace

BlockPlace::BlockPlace(const TilePlace &place, int blockColumns) {
  if (blockColumns == Format::whole)
    return;
  inBounds = place.inBounds;
  if (blockColumns > place.columns) {
    baseColumn = place.getColumn() / blockColumns;
    return;
  }
  columns = place.columns / blockColumns;
  baseColumn = place.baseColumn / blockColumns;
  column = place.column / blockColumns;
}

Value rocq::loadBlocks(LaunchBuilder &k, const TilePlace &place, Value buffer,
                       block::ViewType type, int blockColumns) {
  BlockPlace blocks(place, blockColumns);
  Value view = block::createView(k, k.read(buffer), type, place.baseRow,
                                 blocks.baseColumn, {.endRow = place.endRow});
  return block::createLoad(k, view, place.row, blocks.column, place.rows,
                           blocks.columns, blocks.inBounds);
}

void rocq::storeBlocks(LaunchBuilder &k, const TilePlace &place, Value tile,
                       Value buffer, block::ViewType type, int blockColumns) {
  BlockPlace blocks(place, blockColumns);
  Int inBlock;
  if (blockColumns == Format::whole)
    inBlock = place.getColumn();
  else if (blockColumns > place.columns)
    inBlock = place.getColumn() % blockColumns;
  k.when(inBlock == 0, [&] {
    Value view =
        block::createView(k, k.write(buffer), type, place.baseRow,
                          blocks.baseColumn, {place.firstRow, place.endRow});
    block::createStore(k, tile, view, place.row, blocks.column,
                       blocks.inBounds &&
                           block::getColumns(tile) == blocks.columns);
  });
}

static block::ViewType getViewType(ProgramBuilder &program, Value tensor) {
  return block::ViewType::get(program.getRows(tensor),
                              program.getColumns(tensor),
                              getElementTypeOrSelf(tensor));
}

Value rocq::loadTile(LaunchBuilder &k, const TilePlace &place, Value tensor) {
  ProgramBuilder &program = k.getProgram();
  return loadBlocks(k, place, program.getStorage(tensor).data,
                    getViewType(program, tensor));
}

void rocq::storeTile(LaunchBuilder &k, const TilePlace &place, Value tile,
                     Value tensor) {
  ProgramBuilder &program = k.getProgram();
  storeBlocks(k, place, tile, program.getStorage(tensor).data,
              getViewType(program, tensor));
}
