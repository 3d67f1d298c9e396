//===- LdsCopy.cpp - Copies from a view straight to LDS -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A lane copies a chunk of 16 bytes, and a wave's chunks lie side by side in
// LDS. So the swizzle is applied to the addresses that they come from. Each
// wave takes one stretch of each plane.
//
//===----------------------------------------------------------------------===//

#include "Conversion/BlockToTile/Memory/Lds.h"
#include "Conversion/BlockToTile/Memory/View.h"

using namespace mlir;
using namespace rocq;
using namespace rocq::block;

static LogicalResult verifyPlane(CopyOp op, const ViewAccess &view,
                                 const Grid &source, const LdsPlane &plane) {
  constexpr int chunkBits = 8 * copyBytes;
  const Layout &layout = plane.layout.getValue();
  if (chunkBits % plane.bits != 0 || source.bits != plane.bits ||
      source.panel != Layout::identity(source.getSide(Dim::Column), Dim::Offset,
                                       Dim::Column) *
                          Layout::identity(source.getSide(Dim::Row),
                                           Dim::Offset, Dim::Row) ||
      (view.planes.size() > 1 &&
       getPlaneGroup(source.panel) != getPlaneGroup(layout)))
    return op.emitOpError("needs a view whose rows hold their elements in "
                          "order, and in the same planes as the buffer");
  int chunk = chunkBits / plane.bits;
  if (layout.getVectorLength(Dim::Offset, Dim::Column) < chunk)
    return op.emitOpError("needs a buffer that keeps each ")
           << copyBytes << " bytes of a row together";
  if (source.alignment < view.limits.alignment || view.hasSpareBits ||
      view.limits.columns < chunk ||
      (source.getSide(Dim::Row) > 1 && source.getSide(Dim::Column) < chunk))
    return op.emitOpError("needs rows that are whole multiples of ")
           << copyBytes << " bytes";
  return success();
}

/// The instruction's own offset spares a write of M0. It also moves the source,
/// which can make up for whole rows unless they are shorter there than in LDS.
static int64_t getSkip(const Chip &chip, LdsType type, const Grid &source,
                       const Layout &layout, int64_t bytes) {
  int columns = layout.getExtent(Dim::Column);
  int64_t pitch = int64_t(columns) * source.bits / 8 * source.getSide(Dim::Row);
  for (auto [bit, basis] : llvm::enumerate(layout.getBases(Dim::Offset)))
    if (basis.row != (1 << bit) / columns)
      return 0;
  if (columns != type.getColumns() ||
      source.stride.getConstant().value_or(0) < pitch)
    return 0;
  return llvm::alignDown(bytes % chip.bufferOffsetRange, pitch);
}

/// The bytes before a chunk, from the start of the tile.
static Int locateChunk(const Grid &source, Int row, Int chunk) {
  int rows = source.getSide(Dim::Row);
  if (rows == 1)
    return row * source.stride + chunk * copyBytes;
  int chunks = source.getPanelBytes() / rows / copyBytes;
  Int inRow = (chunk / chunks * rows + row % rows) * chunks + chunk % chunks;
  return row / rows * source.stride + inRow * copyBytes;
}

static void copyPlane(Distributor &k, LdsType type, const ViewAccess &view,
                      const Grid &source, const LdsPlane &plane,
                      SmallVectorImpl<Value> &tokens) {
  int chunkColumns = 8 * copyBytes / plane.bits;
  Layout chunks = plane.layout.getValue().divide(Dim::Column, chunkColumns);
  int down = type.getRows() / chunks.getExtent(Dim::Row);
  int across = type.getColumns() / chunkColumns / chunks.getExtent(Dim::Column);
  int total = down * across * chunks.getSize(Dim::Offset);
  int count = llvm::divideCeil(total, k.getThreads());

  Int rowOffset =
      view.row.index / source.getSide(Dim::Row) * source.stride + source.start;
  Int columnOffset =
      view.column.index / source.getSide(Dim::Column) * source.getPanelBytes();
  Int waveChunk = k.wave() * (count * k.getWaveSize());
  for (int index : llvm::seq(count)) {
    int step = index * k.getWaveSize();
    auto getChunk = [&] {
      return k.wave() * (count * k.getWaveSize()) + k.lane() + step;
    };
    auto getCoordinate = [&](Dim axis) {
      Int chunk = getChunk();
      Int panel = down * across > 1 ? chunk / chunks.getSize(Dim::Offset) : 0;
      Int start = (axis == Dim::Row ? panel / across : panel % across) *
                  chunks.getExtent(axis);
      return start + k.apply(chunks, Dim::Offset, chunk, axis);
    };
    Int row = getCoordinate(Dim::Row), column = getCoordinate(Dim::Column);
    Int offset = locateChunk(source, row, column) + narrow(rowOffset);
    offset = offset +
             view.locateListedRow(k, [&] { return getCoordinate(Dim::Row); });
    // The lanes that are left over write zeros to the plane's padding.
    if (total < count * k.getThreads())
      offset = k.mask(offset, getChunk() < total);
    offset = k.mask(offset, view.isInside(row, column * chunkColumns, {}));

    int64_t bytes = int64_t(step) * copyBytes;
    int64_t skip = getSkip(k.getTarget().chip, type, source,
                           plane.layout.getValue(), bytes);
    Value from = k.i32(offset - skip), along = k.i32(columnOffset);
    Value to = k.i32(waveChunk * copyBytes + (plane.offset + bytes - skip));
    tokens.push_back(
        tile::LoadToLdsOp::create(k, view.descriptor, from, along, to, skip)
            .getToken());
  }
}

LogicalResult block::lowerCopy(Distributor &k, CopyOp op) {
  if (const Chip &chip = k.getTarget().chip; !chip.has(Feature::WideLdsLoads))
    return op.emitOpError("needs loads straight to LDS, which ")
           << chip.name << " lacks";
  LdsType type = op.getLds().getType();
  auto planes = findPlanes(k, op, op.getLds());
  if (failed(planes))
    return failure();
  FailureOr<ViewAccess> view =
      ViewAccess::get(k, op, type.getRows(), type.getColumns());
  if (failed(view))
    return failure();
  SmallVector<Value> tokens;
  for (auto [source, plane] : llvm::zip(view->planes, *planes)) {
    if (failed(verifyPlane(op, *view, source, plane)))
      return failure();
    copyPlane(k, type, *view, source, plane, tokens);
  }
  k.setHandles(op, tokens);
  return success();
}
