//===- AttentionOps.cpp - The verifier of attention -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "rocq/Dialect/Rocq/IR/AttentionOps.h"

#include "Dialect/Rocq/IR/Sizes.h"

#include "mlir/IR/TypeUtilities.h"

#include <cmath>

using namespace mlir;
using namespace rocq;

#define GET_OP_CLASSES
#include "rocq/Dialect/Rocq/IR/AttentionOps.cpp.inc"

/// A tile of tokens, with all their heads, stays within one buffer descriptor.
constexpr int64_t mostHeads = 4096;
/// A wave keeps its queries and their results in registers.
constexpr int64_t mostSize = 256;
/// Kernels multiply it by log2(e).
constexpr double mostScale = 0x1p127;

double AttentionOp::getScaleOrDefault() {
  if (FloatAttr scale = getScaleAttr())
    return scale.getValueAsDouble();
  return 1 / std::sqrt(getHeadSize());
}

static LogicalResult verifyHeads(AttentionOp op, StringRef name,
                                 RankedTensorType type) {
  int64_t heads = type.getDimSize(AttentionOp::Heads),
          size = type.getDimSize(AttentionOp::Size);
  if (Type expected = op.getType().getElementType();
      type.getElementType() != expected)
    return op.emitOpError() << "has a " << name << " of "
                            << type.getElementType() << " and a result of "
                            << expected << ", but they must have one type";
  if (heads < 1 || heads > mostHeads)
    return op.emitOpError()
           << "has a " << name << " with " << spellShape(heads)
           << " heads, but axis 2 must be static and from 1 to " << mostHeads;
  if (size < 1 || size > mostSize)
    return op.emitOpError()
           << "has a " << name << " with a head size of " << spellShape(size)
           << ", but axis 3 must be static and from 1 to " << mostSize;
  return success();
}

LogicalResult AttentionOp::verify() {
  RankedTensorType query = getQuery().getType(), key = getKey().getType(),
                   value = getValue().getType();
  if (failed(verifyHeads(*this, "query", query)) ||
      failed(verifyHeads(*this, "key", key)) ||
      failed(verifyHeads(*this, "value", value)))
    return failure();

  auto agree = [&](Axis axis, StringRef what, RankedTensorType other,
                   StringRef name) -> LogicalResult {
    if (succeeded(verifyCompatibleDims(
            {key.getDimSize(axis), other.getDimSize(axis)})))
      return success();
    return emitOpError() << "needs a key and a " << name << " with the same "
                         << what << ", but they have " << key.getDimSize(axis)
                         << " and " << other.getDimSize(axis);
  };
  if (failed(agree(Batch, "batch size", query, "query")) ||
      failed(agree(Size, "head size", query, "query")) ||
      failed(agree(Batch, "batch size", value, "value")) ||
      failed(agree(Tokens, "number of tokens", value, "value")) ||
      failed(agree(Heads, "number of heads", value, "value")))
    return failure();
  if (getHeads() % getKeyHeads())
    return emitOpError() << "has " << getHeads() << " heads, which its "
                         << getKeyHeads() << " key heads do not divide; the "
                         << "axes are [batch, tokens, heads, size]";

  SmallVector<int64_t> shape(query.getShape());
  shape[Size] = getValueSize();
  if (getType().getShape() != ArrayRef(shape))
    return emitOpError() << "result has shape "
                         << spellShape(getType().getShape())
                         << ", but must have " << spellShape(shape);
  if (double scale = getScaleOrDefault();
      std::isnan(scale) || std::abs(scale) > mostScale)
    return emitOpError("needs a scale of at most 2^127 in magnitude");
  return success();
}
