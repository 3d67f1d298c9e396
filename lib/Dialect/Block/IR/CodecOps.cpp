//===- CodecOps.cpp - Codes and their values ------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/Block/IR/Verify.h"

using namespace mlir;
using namespace rocq;
using namespace rocq::block;

LogicalResult ArrangeOp::verify() {
  RankedTensorType codes = getCodes().getType();
  if (Type code = getCodeType(getContext(), getFormat().element);
      codes.getElementType() != code)
    return emitOpError("needs codes of ") << code;
  if (getLayout(codes) && getLayout(codes) != getLayout(getType()))
    return emitOpError("cannot change the layout");
  return success();
}

LogicalResult LegalizeIndicesOp::verify() {
  RankedTensorType type = getIndices().getType();
  if (!type.getElementType().isInteger(2) ||
      !getType().getElementType().isInteger(2))
    return emitOpError("takes and gives indices of i2");
  if (getLayout(type) && type != getType())
    return emitOpError("cannot change the layout");
  if (getLayout(type) && TileLayout(type).getVectorLength() < 2)
    return emitOpError("needs each lane to hold whole pairs");
  return success();
}

LogicalResult WidenOp::verify() {
  Format format = getFormat();
  if (format.hasZeroPoints != bool(getZeroPoints()) ||
      (getZeroPoints() && !getElementTypeOrSelf(getZeroPoints()).isInteger(8)))
    return emitOpError("takes zero points of i8 if its format has any, and "
                       "only then");
  if (getScales() && getElementTypeOrSelf(getScales()) !=
                         getScaleType(getContext(), format.scale))
    return emitOpError("has other scales than its format");
  RankedTensorType codes = getCodes().getType();
  if (failed(verifyPosition(*this)) ||
      failed(verifyBlocksOf(*this, getScales(), codes)) ||
      failed(verifyBlocksOf(*this, getZeroPoints(), codes)))
    return failure();
  if (!getIndices().empty())
    return emitOpError("needs a constant position");
  return verifyRegisters(*this, getStaticIndices(), getType(), codes);
}
