//===- MemoryOps.cpp - Device memory and LDS ------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/Block/IR/Verify.h"
#include "Dialect/Block/Utils/Planes.h"
#include "Dialect/Rocq/IR/Sizes.h"

using namespace mlir;
using namespace rocq;
using namespace rocq::block;

template <typename Op>
static LogicalResult verifyAccess(Op op, Type from, Type to) {
  return success(succeeded(verifyPosition(op)) &&
                 succeeded(verifySameElement(op, from, to)));
}

/// The constant indices of a position are multiples of `steps`.
static LogicalResult verifySteps(Operation *op, ArrayRef<int64_t> position,
                                 ArrayRef<int64_t> steps) {
  for (auto [axis, index, step] : llvm::enumerate(position, steps))
    if (ShapedType::isStatic(index) && index % step != 0)
      return op->emitOpError("starts at ")
             << (axis == 0 ? "row " : "column ") << index
             << ", which is not a multiple of " << step;
  return success();
}

LogicalResult ViewOp::verify() {
  if (getRowList() && (!getEndRow() || getType().getPanelRows() != 1))
    return emitOpError(
        "with a list of rows needs an end, and panels of one row");
  return verifyPosition(*this);
}

LogicalResult PagedViewOp::verify() {
  ViewType page = getType();
  if (page.getPanel() || getConstant(page.getRows()) < 1 ||
      getConstant(page.getBytes()).value_or(INT64_MAX) > INT32_MAX ||
      !getConstant(page.getColumns()))
    return emitOpError(
        "needs pages that are static, row-major and below 2 GiB");
  return success();
}

LogicalResult LoadOp::verify() {
  return verifyAccess(*this, getView().getType().getElementType(), getType());
}

LogicalResult StoreOp::verify() {
  return verifyAccess(*this, getTile().getType(),
                      getView().getType().getElementType());
}

LogicalResult AllocOp::verify() {
  auto offset = int64_t(getOffset().value_or(0));
  if (offset < 0 || offset > INT_MAX || offset % copyBytes != 0)
    return emitOpError("needs an offset that is a multiple of ")
           << copyBytes << " below 2^31, not " << offset;
  return success();
}

LogicalResult CopyOp::verify() {
  return verifyAccess(*this, getView().getType().getElementType(),
                      getLds().getType().getElementType());
}

LogicalResult WriteOp::verify() {
  LdsType lds = getLds().getType();
  int64_t part[] = {lds.getRows(), lds.getColumns()};
  if (failed(verifyAccess(*this, getTile().getType(), lds.getElementType())) ||
      failed(verifyPart(*this, getStaticIndices(), part,
                        getTile().getType().getShape())))
    return failure();
  return verifySteps(*this, getStaticIndices(), part);
}

LogicalResult ReadOp::verify() {
  LdsType lds = getLds().getType();
  if (failed(verifyAccess(*this, lds.getElementType(), getType())) ||
      failed(verifyPart(*this, getStaticIndices(), getType().getShape(),
                        {lds.getRows(), lds.getColumns()})))
    return failure();
  int64_t span[] = {1, 1};
  if (LayoutAttr layout = getLayout(getType()))
    for (Dim index : {Dim::Lane, Dim::Wave})
      for (Point basis : layout.getValue().getBases(index)) {
        span[0] = std::max(span[0], int64_t(2) * basis.row);
        span[1] = std::max(span[1], int64_t(2) * basis.column);
      }
  return verifySteps(*this, getStaticIndices(), span);
}
