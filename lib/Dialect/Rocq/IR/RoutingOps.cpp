//===- RoutingOps.cpp - Sending tokens to experts -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "rocq/Dialect/Rocq/IR/RoutingOps.h"

#include "Dialect/Rocq/IR/Sizes.h"

using namespace mlir;
using namespace rocq;

#define GET_OP_CLASSES
#include "rocq/Dialect/Rocq/IR/RoutingOps.cpp.inc"

static LogicalResult verifyCount(Operation *op, StringRef what, int64_t count,
                                 int64_t most) {
  if (count >= 1 && count <= most)
    return success();
  return op->emitOpError("needs a static number of ")
         << what << " from 1 to " << most << ", not " << spellShape(count);
}

LogicalResult TopKOp::verify() {
  ArrayRef<int64_t> shape = getInput().getType().getShape();
  int64_t width = getValues().getType().getDimSize(1);
  if (failed(verifyCount(*this, "columns", shape[1], mostColumns)) ||
      failed(verifyCount(*this, "results in a row", width, mostColumns)) ||
      failed(verifyShape(*this, "keys", getKeys(), shape)) ||
      failed(verifyShape(*this, "values", getValues(), {shape[0], width})) ||
      failed(verifyShape(*this, "indices", getIndices(), {shape[0], width})))
    return failure();
  if (getColumns() % getGroups() != 0 || getKeptGroups() > getGroups() ||
      getGroupTop() > getGroupSize())
    return emitOpError("cannot cut ")
           << getColumns() << " columns into " << getGroups()
           << " groups, score each by " << getGroupTop() << " and keep "
           << getKeptGroups();
  if (getAlways() > getColumns())
    return emitOpError("cannot add more columns than its input has");
  return verifyCount(*this, "chosen columns", getChosen(),
                     getKeptGroups() * getGroupSize());
}

LogicalResult SortByExpertOp::verify() {
  RankedTensorType choices = getChoices().getType();
  if (failed(verifyCount(*this, "experts", getExpertCount(), mostExperts)) ||
      failed(verifyCount(*this, "choices for a token", getChoicesPerToken(),
                         mostExperts)) ||
      failed(verifySize(getLoc(), choices, choices.getShape())))
    return failure();
  if (bool(getWeights()) != bool(getRowWeights()))
    return emitOpError("has a fifth result if and only if it takes weights");
  int64_t rows = choices.hasStaticShape() ? choices.getNumElements()
                                          : ShapedType::kDynamic;
  return success(
      succeeded(
          verifyShape(*this, "weights", getWeights(), choices.getShape())) &&
      succeeded(verifyShape(*this, "tokens", getTokens(), rows)) &&
      succeeded(verifyShape(*this, "experts", getExperts(), rows)) &&
      succeeded(
          verifyShape(*this, "places", getPlaces(), choices.getShape())) &&
      succeeded(verifyShape(*this, "row_weights", getRowWeights(), rows)));
}

bool GatherRowsOp::takes(QuantizedType table) {
  ArrayRef<int64_t> shape = table.getShape();
  return !table.isSparse() && shape.size() == 2 &&
         ShapedType::isStaticShape(shape) &&
         shape[0] * table.getFormat().getRowBytes(shape[1]) <= INT32_MAX;
}

LogicalResult GatherRowsOp::verify() {
  if (auto table = dyn_cast<QuantizedType>(getTable().getType());
      table && (isSum() || !takes(table)))
    return emitOpError("takes single rows of a dense and static matrix of less "
                       "than 2 GiB, if that is quantized");
  if (failed(verifyCount(*this, "rows in a sum", getTerms(), mostTerms)))
    return failure();
  return verifyShape(*this, "result", getResult(),
                     {getIndices().getType().getDimSize(0),
                      getShapeOf(getTable().getType())[1]});
}

SortByExpertOp rocq::findSort(Value tensor, Sorted result) {
  if (!tensor)
    return nullptr;
  if (auto fusion = tensor.getDefiningOp<FusedOp>())
    tensor =
        fusion.getYield().getOperand(cast<OpResult>(tensor).getResultNumber());
  auto sort = tensor.getDefiningOp<SortByExpertOp>();
  return sort && cast<OpResult>(tensor).getResultNumber() ==
                     llvm::to_underlying(result)
             ? sort
             : nullptr;
}
