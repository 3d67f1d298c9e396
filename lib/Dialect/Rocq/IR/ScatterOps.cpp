//===- ScatterOps.cpp - Writing into a tensor -----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "rocq/Dialect/Rocq/IR/ScatterOps.h"

#include "Dialect/Rocq/IR/Sizes.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace rocq;

#define GET_OP_CLASSES
#include "rocq/Dialect/Rocq/IR/ScatterOps.cpp.inc"

static LogicalResult verifyElements(ScatterOp op, Type source,
                                    Type destination) {
  auto quantized = dyn_cast<QuantizedType>(source);
  auto other = dyn_cast<QuantizedType>(destination);
  if (bool(quantized) != bool(other) ||
      (quantized
           ? quantized.getFormat() != other.getFormat()
           : getElementTypeOrSelf(source) != getElementTypeOrSelf(destination)))
    return op.emitOpError("cannot write ") << source << " into " << destination;
  if (!quantized)
    return success();

  Format format = quantized.getFormat();
  if (llvm::Error error = format.verifyNotReadOnly("write into"))
    return op.emitOpError(llvm::toString(std::move(error)));
  if (quantized.isSparse() || other.isSparse() || format.blockRows != 1 ||
      format.hasFactor)
    return op.emitOpError(
               "needs a dense format that scales each row by itself, "
               "not ")
           << destination;
  int64_t columns = quantized.getShape().back();
  unsigned last = quantized.getShape().size() - 1;
  AffineMap map = op.getMap();
  if (ShapedType::isDynamic(columns) || columns % 8 != 0 ||
      columns != other.getShape().back() ||
      map.getResults().back() != getAffineDimExpr(last, op.getContext()) ||
      map.dropResult(map.getNumResults() - 1).isFunctionOfDim(last) ||
      llvm::any_of(op.getIndices().getTypes(), [&](Type indices) {
        return getShapeOf(indices).size() > last;
      }))
    return op.emitOpError("must move whole rows of a quantized tensor, which "
                          "have a static multiple of 8 columns");
  return success();
}

LogicalResult ScatterOp::verify() {
  if (getSources().empty() || getSources().size() != getDestinations().size())
    return emitOpError("needs one or more sources, and a destination for each");
  ArrayRef<int64_t> shape = getShapeOf(getSources().front().getType());
  AffineMap map = getMap();
  if (map.getNumDims() != shape.size() + getIndices().size() ||
      map.getNumSymbols() != 0 ||
      !llvm::all_of(map.getResults(), std::mem_fn(&AffineExpr::isPureAffine)))
    return emitOpError("needs an affine map of the sources' ")
           << shape.size() << " axes and " << getIndices().size() << " indices";
  for (Type indices : getIndices().getTypes())
    if (ArrayRef<int64_t> own = getShapeOf(indices);
        failed(verifyCompatibleShape(own, shape.take_front(own.size()))))
      return emitOpError("needs indices with the first axes of ")
             << spellShape(shape) << ", not " << spellShape(own);
  for (auto [source, destination] :
       llvm::zip(getSources().getTypes(), getDestinations().getTypes())) {
    if (failed(verifyCompatibleShape(getShapeOf(source), shape)))
      return emitOpError("needs sources of one shape");
    if (getShapeOf(destination).size() != map.getNumResults())
      return emitOpError("needs a map with a result for each axis of ")
             << destination;
    if (failed(verifyElements(*this, source, destination)))
      return failure();
  }
  return success();
}
