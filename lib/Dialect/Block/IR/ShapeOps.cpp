//===- ShapeOps.cpp - Parts and layouts of tiles --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/Block/IR/Verify.h"

using namespace mlir;
using namespace rocq;
using namespace rocq::block;

LogicalResult SliceOp::verify() {
  return success(
      succeeded(verifyPosition(*this)) &&
      succeeded(verifySameElement(*this, getTile().getType(), getType())) &&
      succeeded(verifyRegisters(*this, getStaticIndices(), getType(),
                                getTile().getType())));
}

LogicalResult InsertOp::verify() {
  if (failed(verifyPosition(*this)) ||
      failed(verifySameElement(*this, getPart().getType(), getType())))
    return failure();
  if (!getIndices().empty())
    return emitOpError("needs a constant position");
  return verifyRegisters(*this, getStaticIndices(), getPart().getType(),
                         getType());
}

LogicalResult ExtractOp::verify() {
  RankedTensorType tile = getTile().getType();
  if (failed(verifyPosition(*this)) ||
      failed(verifySameElement(*this, tile, getType())))
    return failure();
  if (!getIndices().empty())
    return emitOpError("needs a constant position");
  if (getLayout(tile) && TileLayout(tile).size() != tile.getNumElements())
    return emitOpError("needs a tile that every lane holds whole");
  return verifyPart(*this, getStaticIndices(), {1, 1}, tile.getShape());
}

LogicalResult BroadcastOp::verify() {
  if (failed(verifySameElement(*this, getSource().getType(), getType())))
    return failure();
  return isTile(getSource().getType())
             ? verifyBlocksOf(*this, getSource(), getType())
             : success();
}

LogicalResult IotaOp::verify() {
  if (!getType().getElementType().isSignlessInteger(32))
    return emitOpError("gives i32, not ") << getType().getElementType();
  return success();
}

LogicalResult TransposeOp::verify() {
  RankedTensorType source = getTile().getType();
  auto expected = RankedTensorType::get(
      {source.getDimSize(1), source.getDimSize(0)}, source.getElementType());
  if (LayoutAttr layout = getLayout(source); layout && getLayout(getType()))
    expected = withLayout(expected, layout.getValue().transpose());
  else
    expected = expected.cloneWithEncoding(getType().getEncoding());
  if (getType() != expected)
    return emitOpError("gives ") << expected << ", not " << getType();
  return success();
}

LogicalResult ConvertLayoutOp::verify() {
  if (getTile().getType().dropEncoding() != getType().dropEncoding())
    return emitOpError("can change nothing but the layout");
  return success();
}

LogicalResult FromLanesOp::verify() {
  if (!getLayout(getType()))
    return emitOpError("needs a result with a layout");
  VectorType vector = getRegisters().getType();
  if (int count = TileLayout(getType()).size();
      vector.getNumElements() != count)
    return emitOpError("has ")
           << vector.getNumElements() << " registers, but its layout " << count;
  return verifySameElement(*this, vector, getType());
}
