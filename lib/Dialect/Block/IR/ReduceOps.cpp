//===- ReduceOps.cpp - The verifier of reductions -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/Block/IR/Verify.h"

using namespace mlir;

namespace rocq::block {

LogicalResult ReduceOp::verify() {
  using enum vector::CombiningKind;
  bool isForFloats =
      llvm::is_contained({MINNUMF, MAXNUMF, MINIMUMF, MAXIMUMF}, getKind());
  Type element = getType().getElementType();
  if (getKind() != ADD && getKind() != MUL &&
      isForFloats != isa<FloatType>(element))
    return emitOpError("cannot reduce ")
           << element << " by " << stringifyCombiningKind(getKind());
  if (failed(verifySameElement(*this, getTile().getType(), getType())))
    return failure();
  return verifyBlocksOf(*this, getResult(), getTile().getType());
}

} // namespace rocq::block
