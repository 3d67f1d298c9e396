//===- BatchInvariance.cpp - What no tiling can make invariant ------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/Rocq/Transforms/BatchInvariance.h"

#include "Dialect/Rocq/Transforms/Positions.h"
#include "rocq/Dialect/Rocq/IR/CollectiveOps.h"
#include "rocq/Dialect/Rocq/IR/RocqOps.h"

using namespace mlir;
using namespace rocq;

static LogicalResult verifyRows(MatmulOpInterface matmul) {
  Format format = getFormatOf(matmul.getLhs().getType());
  if (!format.isScaled() || (format.blockRows == 1 && !format.hasFactor))
    return success();
  Operation *source = matmul.getLhs().getDefiningOp();
  if (auto fusion = dyn_cast_if_present<FusedOp>(source))
    source = fusion.getYield()
                 .getOperand(cast<OpResult>(matmul.getLhs()).getResultNumber())
                 .getDefiningOp();
  while (source && isView(source))
    source = source->getOperand(0).getDefiningOp();
  // The scales of an argument are the caller's to choose, and so is a static
  // one.
  if (auto quantize = dyn_cast_if_present<QuantizeOp>(source);
      !source || (quantize && quantize.getScale()))
    return success();
  return matmul.emitError("cannot be batch-invariant: its activations are "
                          "quantized to ")
         << format.str()
         << ", whose rows share a scale; use a format that scales each row by "
            "itself, such as fp8 or mxfp4";
}

static LogicalResult verifyRows(CollectiveOpInterface op) {
  Collective collective = op.getCollective();
  if (!collective.codec && collective.maxError > 0)
    return op.emitError("cannot be batch-invariant: its codec is chosen by the "
                        "size of the batch; name a codec");
  int64_t columns = getShapeOf(op.getInput().getType()).back();
  if (collective.codec && collective.codec->isLossy() &&
      (ShapedType::isDynamic(columns) || columns % WireCodec::blockValues != 0))
    return op.emitError("cannot be batch-invariant: a block of its codec may "
                        "span two rows; give the rows a static multiple of ")
           << WireCodec::blockValues << " values, or use the codec none";
  return success();
}

LogicalResult rocq::verifyRowsAreApart(ModuleOp module) {
  bool isApart = true;
  module.walk(
      [&](MatmulOpInterface op) { isApart &= succeeded(verifyRows(op)); });
  module.walk(
      [&](CollectiveOpInterface op) { isApart &= succeeded(verifyRows(op)); });
  return success(isApart);
}
