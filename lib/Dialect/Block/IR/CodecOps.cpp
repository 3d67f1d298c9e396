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
  Type indices = getIndices() ? getIndices().getType() : Type();
  if (indices != (getLegalIndices() ? getLegalIndices().getType() : Type()) &&
      (!indices || !getLegalIndices() || getLayout(indices)))
    return emitOpError("gives indices of the type that it takes");
  if (indices && (!getElementTypeOrSelf(indices).isInteger(2) ||
                  getIndices().getType().getShape() != codes.getShape()))
    return emitOpError("needs an i2 index for each code");
  if (getLayout(codes) && getLayout(codes) != getLayout(getType(0)))
    return emitOpError("cannot change the layout");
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
