//===- ReduceOps.cpp - The verifier of reductions -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/Block/IR/Verify.h"

using namespace mlir;

namespace rocq::block {

template <typename Op>
static LogicalResult verifyKind(Op op) {
  using enum vector::CombiningKind;
  vector::CombiningKind kind = op.getKind();
  bool isForFloats =
      llvm::is_contained({MINNUMF, MAXNUMF, MINIMUMF, MAXIMUMF}, kind);
  Type element = op.getType().getElementType();
  if (kind != ADD && kind != MUL && isForFloats != isa<FloatType>(element))
    return op.emitOpError("cannot reduce ")
           << element << " by " << stringifyCombiningKind(kind);
  return verifySameElement(op, op.getTile().getType(), op.getType());
}

LogicalResult ReduceOp::verify() {
  if (failed(verifyKind(*this)))
    return failure();
  return verifyBlocksOf(*this, getResult(), getTile().getType());
}

LogicalResult ButterfliesOp::verify() {
  if (!llvm::isPowerOf2_32(getWidth()) ||
      getColumns(getTile()) % getWidth() != 0)
    return emitOpError(
        "needs a width that is a power of two, and divides its columns");
  return success();
}

RankedTensorType FoldOp::getFoldedType(Type tile) {
  const Layout &held = getLayout(tile).getValue();
  Layout folded;
  int columns = 1;
  for (Dim index : {Dim::Register, Dim::Lane, Dim::Wave})
    for (Point basis : held.getBases(index)) {
      if (basis.column == 0)
        folded.append(index, basis);
      else if (index != Dim::Register)
        folded.append(index, {.column = std::exchange(columns, 2 * columns)});
    }
  auto type = cast<RankedTensorType>(tile);
  return withLayout(type.clone({type.getDimSize(0), columns}), folded);
}

LogicalResult FoldOp::verify() {
  if (getRows(getTile()) != getRows(*this))
    return emitOpError("must keep the rows of its operand");
  if (getLayout(getTile().getType()) &&
      getType() != getFoldedType(getTile().getType()))
    return emitOpError("must give ") << getFoldedType(getTile().getType());
  return verifyKind(*this);
}

} // namespace rocq::block
