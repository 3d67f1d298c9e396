//===- GatherOps.cpp - The verifiers of indexed loads ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/Block/IR/Verify.h"

using namespace mlir;

namespace rocq::block {

LogicalResult IndexOp::verify() {
  size_t dimensions = 2 + getDimensions().size();
  if (getMap().getNumResults() != 1 || getMap().getNumDims() != dimensions)
    return emitOpError("needs a map from ")
           << dimensions << " dimensions to one result";
  for (Value operand : getDimensions())
    if (isTile(operand.getType()) &&
        failed(verifyBlocksOf(*this, operand, getType())))
      return failure();
  return success();
}

LogicalResult GatherOp::verify() {
  if (!llvm::is_contained({1, 8, 16, 32, 64}, getBits(getResult())))
    return emitOpError("needs elements of whole bytes, not ")
           << getType().getElementType();
  if (getCoherent() && getBits(getOffsets()) != 32)
    return emitOpError("can be coherent only with offsets of i32");
  return success(
      succeeded(verifyBlocksOfRows(*this, getOffsets(), getResult())) &&
      succeeded(verifySameShape(*this, getMask(), getOffsets())));
}

LogicalResult ScatterOp::verify() {
  return success(
      succeeded(verifyBlocksOfRows(*this, getOffsets(), getTile())) &&
      succeeded(verifySameShape(*this, getMask(), getOffsets())));
}

} // namespace rocq::block
