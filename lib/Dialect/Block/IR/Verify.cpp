//===- Verify.cpp - Checks that several ops share -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/Block/IR/Verify.h"

using namespace mlir;
using namespace rocq;
using namespace rocq::block;

LogicalResult block::verifyPosition(Operation *op,
                                    ArrayRef<int64_t> staticIndices,
                                    ValueRange indices) {
  for (int64_t index : staticIndices)
    if (ShapedType::isStatic(index) && !llvm::isUInt<31>(index))
      return op->emitOpError("has the index ")
             << index << ", but may have 0 to 2^31 - 1";
  return verifyListOfOperandsOrIntegers(op, "index", 2, staticIndices, indices);
}

LogicalResult block::verifyPart(Operation *op, ArrayRef<int64_t> position,
                                ArrayRef<int64_t> part,
                                ArrayRef<int64_t> shape) {
  if (ShapedType::isDynamic(position[1]))
    return op->emitOpError("needs a constant column");
  for (auto [first, size, end] : llvm::zip(position, part, shape))
    if (std::max<int64_t>(first, 0) + size > end)
      return op->emitOpError("takes ")
             << size << " from " << std::max<int64_t>(first, 0)
             << " on, along a side of " << end;
  return success();
}

LogicalResult block::verifySameElement(Operation *op, Type a, Type b) {
  if (getElementTypeOrSelf(a) != getElementTypeOrSelf(b))
    return op->emitOpError("cannot change the element type from ")
           << getElementTypeOrSelf(a) << " to " << getElementTypeOrSelf(b);
  return success();
}

LogicalResult block::verifyBlocksOf(Operation *op, Value blocks, Type tile) {
  if (!blocks)
    return success();
  RankedTensorType type = getTileType(blocks);
  for (auto [count, side] :
       llvm::zip(type.getShape(), cast<RankedTensorType>(tile).getShape()))
    if (side % count != 0 || (count != 1 && !llvm::isPowerOf2_64(side / count)))
      return op->emitOpError("cannot divide a side of ")
             << side << " into " << count
             << " blocks; a block is a power of two, or the whole side";
  if (!getLayout(type) || !getLayout(tile))
    return success();
  Type expected = getProjectedType(tile, getRows(blocks), getColumns(blocks),
                                   type.getElementType());
  if (!TileLayout(type).hasSameLanes(TileLayout(expected)))
    return op->emitOpError("needs the lanes of ")
           << expected << ", but has " << type;
  return success();
}

LogicalResult block::verifyRegisters(Operation *op, ArrayRef<int64_t> position,
                                     RankedTensorType part,
                                     RankedTensorType tile) {
  if (failed(verifyPart(op, position, part.getShape(), tile.getShape())))
    return failure();
  if (ShapedType::isDynamic(position[0]) || !getLayout(part) ||
      !getLayout(tile))
    return success();
  TileLayout inner(part), outer(tile);
  if (!inner.hasSameLanes(outer) ||
      llvm::any_of(llvm::seq(inner.size()), [&](int index) {
        return !outer.find(position[0] + inner[index].row,
                           position[1] + inner[index].column);
      }))
    return op->emitOpError("would move elements between lanes");
  return success();
}

LogicalResult block::verifySameShape(Operation *op, Value other, Value tile) {
  if (other && getTileType(other).getShape() != getTileType(tile).getShape())
    return op->emitOpError("needs the shape of ")
           << tile.getType() << ", but has " << other.getType();
  return verifyBlocksOf(op, other, tile.getType());
}

LogicalResult block::verifyBlocksOfRows(Operation *op, Value blocks,
                                        Value tile) {
  if (blocks && getRows(blocks) != getRows(tile))
    return op->emitOpError("needs the rows of ")
           << tile.getType() << ", but has " << blocks.getType();
  return verifyBlocksOf(op, blocks, tile.getType());
}
