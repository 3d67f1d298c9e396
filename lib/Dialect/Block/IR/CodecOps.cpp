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

void WidenOp::build(OpBuilder &b, OperationState &state, Type result,
                    Format format, const PartsOf<Value> &parts, Value high) {
  build(b, state, result, format, parts.data, {}, {0, 0}, high, parts.scales,
        parts.zeroPoints, parts.minimums, parts.superScales,
        parts.superMinimums);
}

LogicalResult WidenOp::verify() {
  Format format = getFormat();
  if (format.hasZeroPoints && !getZeroPoints())
    return emitOpError("needs zero points for ") << format.str();
  RankedTensorType codes = getCodes().getType();
  if (failed(verifyPosition(*this)) ||
      failed(verifyParts(*this, format, getParts())) ||
      failed(verifySameShape(*this, getHigh(), getCodes())))
    return failure();
  if (!getIndices().empty())
    return emitOpError("needs a constant position");
  return verifyRegisters(*this, getStaticIndices(), getType(), codes);
}
