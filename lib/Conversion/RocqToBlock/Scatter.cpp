//===- Scatter.cpp - The stores of a rocq.scatter -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/RocqToBlock/Scatter.h"

#include "Conversion/RocqToBlock/BodyEmitter.h"
#include "Conversion/RocqToBlock/Indexing.h"
#include "Dialect/Block/Utils/TileMath.h"

using namespace mlir;
using namespace rocq;
using block::TileValue;

namespace {
/// Where the runs of one tile go.
class Scatterer {
public:
  Scatterer(LaunchBuilder &k, const TilePlace &place, OpResult result,
            ValueRange indices);
  /// `tile` has an element for each `blockColumns` of the source's.
  void store(Value tile, Value buffer, int blockColumns, bool raises);

private:
  TileValue build(AffineExpr coordinate, int run) {
    return {k, index.build(index.locate(coordinate, place, run), place.rows,
                           place.columns / run, 64)};
  }
  TileValue getSize(AffineExpr size) { return {k, k.i64(k.size(size))}; }

  LaunchBuilder &k;
  const TilePlace &place;
  ScatterOp op;
  Extent domain;
  Shape shape;
  int64_t stride;
  IndexBuilder index;
  /// In the destination, in terms of the domain and of the indices.
  Position position;
  /// Of the indices; null if there are none.
  TileValue isSkipped, isOutOfRange;
  int adjacent;
};
} // namespace

Scatterer::Scatterer(LaunchBuilder &k, const TilePlace &place, OpResult result,
                     ValueRange indices)
    : k(k), place(place), op(cast<ScatterOp>(result.getOwner())),
      domain(k.getProgram().getShapes().getExtent(op.getSources().front())),
      shape(k.getProgram().getShapes().getShape(result)),
      stride(k.getProgram().getStorage(result).stride), index(k) {
  Position inputs = getOwnPosition(
      k.getProgram().getShapes().getShape(op.getSources().front()),
      k.getContext());
  bool variesAlongRow = false;
  for (Value tile : indices) {
    TileValue wide =
        TileValue(k, broadcastTogether(k, tile)[0]).convert(k.getI64Type());
    // No axis is so long, and the map must not overflow.
    TileValue isWrong = isOutside(wide, int64_t(INT32_MAX));
    inputs.push_back(index.add(Value(select(isWrong, 0, wide))));
    isOutOfRange = Value(isOutOfRange) ? isOutOfRange | isWrong : isWrong;
    if (op.getSkip())
      isSkipped =
          Value(isSkipped) ? isSkipped | isEqual(wide, -1) : isEqual(wide, -1);
    variesAlongRow |= block::getColumns(wide) > 1;
  }
  for (AffineExpr coordinate : op.getMap().getResults())
    position.push_back(coordinate.replaceDims(inputs));
  adjacent = variesAlongRow || shape.empty()
                 ? 1
                 : countAdjacent(shape, position, domain, place.columns);
}

void Scatterer::store(Value tile, Value buffer, int blockColumns, bool raises) {
  int run = std::max(adjacent, std::min(blockColumns, place.columns));
  AffineExpr column = k.getAffineDimExpr(1);
  TileValue isWanted =
      (build(k.getAffineDimExpr(0), run) < getSize(domain.rows)) &
      (build(column, run) < getSize(domain.columns));
  if (blockColumns > place.columns)
    isWanted = isWanted & isEqual(build(column % blockColumns, run), 0);
  if (Value(isSkipped))
    isWanted = isWanted & isFalse(k, isSkipped);

  TileValue isWrong =
      Value(isOutOfRange) ? isOutOfRange : TileValue(k, k.i1(0));
  AffineExpr offset = k.getAffineConstantExpr(0),
             pitch = k.getAffineConstantExpr(1);
  for (size_t axis : llvm::reverse(llvm::seq(shape.size()))) {
    isWrong =
        isWrong | isOutside(build(position[axis], run), getSize(shape[axis]));
    int block = axis + 1 == shape.size() ? blockColumns : 1;
    if (axis == 0 && stride != 0)
      pitch = k.getAffineConstantExpr(stride);
    offset = offset + position[axis].floorDiv(block) * pitch;
    pitch = pitch * shape[axis].ceilDiv(block);
  }
  block::ScatterOp::create(k, tile, k.write(buffer), build(offset, run),
                           isWanted & isFalse(k, isWrong));
  if (raises)
    block::FlagOp::create(k, k.write(k.getProgram().getFlag(op)),
                          isWanted & isWrong);
}

void rocq::scatterTile(LaunchBuilder &k, const TilePlace &place,
                       OpResult result, const QuantizedTile &tile,
                       ValueRange indices) {
  Storage storage = k.getProgram().getStorage(result);
  Scatterer scatterer(k, place, result, indices);
  scatterer.store(tile.data, storage.data, 1, /*raises=*/true);
  if (!tile.scales)
    return;
  int block = getFormatOf(result.getType()).blockColumns;
  if (block == Format::whole)
    block = int(llvm::PowerOf2Ceil(
        std::max<int64_t>(getShapeOf(result.getType()).back(), place.columns)));
  scatterer.store(tile.scales, storage.scales, block, /*raises=*/false);
  if (tile.zeroPoints)
    scatterer.store(tile.zeroPoints, storage.zeroPoints, block,
                    /*raises=*/false);
}
