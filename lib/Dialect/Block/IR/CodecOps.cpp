//===- CodecOps.cpp - Codes and their values ------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/Block/IR/Verify.h"

using namespace mlir;
using namespace rocq;
using namespace rocq::block;

LogicalResult WidenOp::verify() {
  RankedTensorType codes = getCodes().getType();
  if (failed(verifyPosition(*this)) ||
      failed(verifyBlocksOf(*this, getScales(), codes)) ||
      failed(verifyBlocksOf(*this, getZeroPoints(), codes)))
    return failure();
  if (!getIndices().empty())
    return emitOpError("needs a constant position");
  return verifyPart(*this, getStaticIndices(), getType().getShape(),
                    codes.getShape());
}
