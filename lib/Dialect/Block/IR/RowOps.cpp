//===- RowOps.cpp - Work along rows ---------------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/Block/IR/Verify.h"

using namespace mlir;
using namespace rocq;
using namespace rocq::block;

LogicalResult ReduceOp::verify() {
  if (failed(verifySameElement(*this, getTile().getType(), getType())))
    return failure();
  return verifyBlocksOf(*this, getResult(), getTile().getType());
}
