//===- CodecOps.cpp - Element codes ---------------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "rocq/Dialect/Tile/IR/TileOps.h"

using namespace mlir;
using namespace rocq;
using namespace rocq::tile;

static LogicalResult verifyPacking(Operation *op, Element element,
                                   VectorType values, VectorType codes) {
  const ElementInfo &info = getInfo(element);
  if (info.bits > 8)
    return op->emitOpError("takes elements of up to 8 bits, not ") << info.name;
  int64_t count = values.getNumElements();
  if (int least = isa<DecodeOp>(op) && info.bits == 8 ? 4 : 8;
      count % least != 0)
    return op->emitOpError("takes a multiple of ")
           << least << " values, not " << count;
  int64_t dwords = llvm::divideCeilSigned(count * info.bits, 32);
  if (codes.getNumElements() != dwords)
    return op->emitOpError()
           << "has " << codes.getNumElements() << " dwords, but " << count
           << " codes of " << info.name << " take " << dwords;
  return success();
}

LogicalResult EncodeOp::verify() {
  if (Format{getElement()}.isReadOnly())
    return emitOpError("cannot make codes of ") << getInfo(getElement()).name;
  return verifyPacking(*this, getElement(), getValues().getType(),
                       getCodes().getType());
}

LogicalResult DecodeOp::verify() {
  return verifyPacking(*this, getElement(), getValues().getType(),
                       getCodes().getType());
}

LogicalResult ExtendPairOp::verify() {
  unsigned bits = getCodeType().getIntOrFloatBitWidth();
  if (unsigned pairs = 16 / bits; getPair() >= pairs)
    return emitOpError("takes pair ") << getPair() << ", but a dword has "
                                      << pairs << " pairs of " << getCodeType();
  if (!getScale() && (bits != 8 || !getType().getElementType().isF32()))
    return emitOpError("needs a scale, unless it widens bytes to f32");
  if (getScale() && isa<Float8E4M3FNUZType, Float8E5M2FNUZType>(getCodeType()))
    return emitOpError("cannot scale ") << getCodeType();
  return success();
}
