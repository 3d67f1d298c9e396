//===- MemoryOps.cpp - Device memory and LDS ------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/Block/IR/Verify.h"

using namespace mlir;
using namespace rocq;
using namespace rocq::block;

template <typename Op>
static LogicalResult verifyAccess(Op op, Type from, Type to) {
  return success(succeeded(verifyPosition(op)) &&
                 succeeded(verifySameElement(op, from, to)));
}

LogicalResult ViewOp::verify() { return verifyPosition(*this); }

LogicalResult LoadOp::verify() {
  return verifyAccess(*this, getView().getType().getElementType(), getType());
}

LogicalResult StoreOp::verify() {
  return verifyAccess(*this, getTile().getType(),
                      getView().getType().getElementType());
}

LogicalResult CopyOp::verify() {
  return verifyAccess(*this, getView().getType().getElementType(),
                      getLds().getType().getElementType());
}

LogicalResult WriteOp::verify() {
  LdsType lds = getLds().getType();
  if (failed(verifyAccess(*this, getTile().getType(), lds.getElementType())))
    return failure();
  return verifyPart(*this, getStaticIndices(),
                    {lds.getRows(), lds.getColumns()},
                    getTile().getType().getShape());
}

LogicalResult ReadOp::verify() {
  LdsType lds = getLds().getType();
  if (failed(verifyAccess(*this, lds.getElementType(), getType())))
    return failure();
  return verifyPart(*this, getStaticIndices(), getType().getShape(),
                    {lds.getRows(), lds.getColumns()});
}
