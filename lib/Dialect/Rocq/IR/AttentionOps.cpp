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

#include "rocq/Dialect/Rocq/IR/AttentionInterfaces.cpp.inc"

#define GET_OP_CLASSES
#include "rocq/Dialect/Rocq/IR/AttentionOps.cpp.inc"

using enum AttentionOpInterface::Axis;

/// A tile of tokens, with all their heads, stays within one buffer descriptor.
constexpr int64_t mostHeads = 4096, mostSize = 576, mostPageSize = 1 << 16;
constexpr double mostScale = 0x1p127, mostSoftcap = 0x1p10;

static int64_t getDim(Value tensor, AttentionOpInterface::Axis axis) {
  return getShapeOf(tensor.getType()).end()[axis];
}

int64_t AttentionOpInterface::getHeads() { return getDim(getQuery(), Heads); }
int64_t AttentionOpInterface::getKeyHeads() { return getDim(getKey(), Heads); }
int64_t AttentionOpInterface::getHeadSize() { return getDim(getQuery(), Size); }

int64_t AttentionOpInterface::getValueSize() {
  return getDim(getOutput(), Size);
}

double AttentionOpInterface::getScaleOrDefault() {
  if (FloatAttr scale = getScaleAttr())
    return scale.getValueAsDouble();
  return 1 / std::sqrt(getHeadSize());
}

int64_t PagedAttentionOp::getPageSize() { return getDim(getKey(), Tokens); }

static LogicalResult verifyFormat(AttentionOpInterface op, StringRef name,
                                  Value tensor) {
  auto quantized = dyn_cast<QuantizedType>(tensor.getType());
  if (!quantized) {
    Type own = getElementTypeOrSelf(tensor),
         result = getElementTypeOrSelf(op.getOutput());
    if (own.getIntOrFloatBitWidth() == 8 || own == result)
      return success();
    return op.emitOpError()
           << "has a " << name << " of " << own << " and a result of " << result
           << ", but they must have one type";
  }
  Format format = quantized.getFormat();
  if (llvm::Error error = format.verifyNotReadOnly("attend over"))
    return op.emitOpError(llvm::toString(std::move(error)));
  if (quantized.isSparse() || format.blockRows != 1 || format.hasFactor)
    return op.emitOpError()
           << "has a " << name << " of " << quantized
           << ", but needs a dense format that scales each row by itself; for "
              "one scale, use a plain FP8 tensor and key_scale or value_scale";
  int64_t size = getDim(tensor, Size), block = format.blockColumns;
  if (size % 32 != 0 ||
      (block != Format::whole && block < size && size % block != 0))
    return op.emitOpError()
           << "has a " << name << " of " << format.str() << " and size " << size
           << ", but needs a multiple of 32 that its blocks divide or cover";
  return success();
}

static LogicalResult verifyHeads(AttentionOpInterface op, StringRef name,
                                 Value tensor, size_t rank) {
  if (size_t own = getShapeOf(tensor.getType()).size(); own != rank)
    return op.emitOpError()
           << "has a " << name << " of rank " << own << ", but needs " << rank;
  int64_t heads = getDim(tensor, Heads), size = getDim(tensor, Size);
  if (heads < 1 || heads > mostHeads)
    return op.emitOpError() << "has a " << name << " with " << spellShape(heads)
                            << " heads, but axis " << rank + Heads
                            << " must be static and from 1 to " << mostHeads;
  if (size < 1 || size > mostSize)
    return op.emitOpError() << "has a " << name << " with a head size of "
                            << spellShape(size) << ", but axis " << rank + Size
                            << " must be static and from 1 to " << mostSize;
  return verifyFormat(op, name, tensor);
}

/// Axis `axis` of the key and of `other`.
static LogicalResult agree(AttentionOpInterface op, int axis, StringRef what,
                           Value other, StringRef name) {
  int64_t own = getShapeOf(op.getKey().getType()).end()[axis],
          theirs = getShapeOf(other.getType()).end()[axis];
  if (succeeded(verifyCompatibleDims({own, theirs})))
    return success();
  return op.emitOpError() << "needs a key and a " << name << " with the same "
                          << what << ", but they have " << own << " and "
                          << theirs;
}

static LogicalResult verifyNumbers(AttentionOpInterface op) {
  if (double scale = op.getScaleOrDefault();
      std::isnan(scale) || std::abs(scale) > mostScale)
    return op.emitOpError("needs a scale of at most 2^127 in magnitude");
  double cap = op.getSoftcapAttr() ? op.getSoftcapAttr().getValueAsDouble() : 1;
  if (std::isnan(cap) || cap < 1 / mostSoftcap || cap > mostSoftcap)
    return op.emitOpError("needs a softcap from 2^-10 to 2^10");
  return success();
}

/// `outer` and `inner` name the first two axes of the key and the value.
static LogicalResult verifyAttention(AttentionOpInterface op, size_t queryRank,
                                     StringRef outer, StringRef inner) {
  Value query = op.getQuery(), value = op.getValue();
  if (failed(verifyHeads(op, "query", query, queryRank)) ||
      failed(verifyHeads(op, "key", op.getKey(), 4)) ||
      failed(verifyHeads(op, "value", value, 4)) ||
      failed(verifyHeads(op, "result", op.getOutput(), queryRank)) ||
      failed(agree(op, Size, "head size", query, "query")) ||
      failed(agree(op, Tokens - 1, outer, value, "value")) ||
      failed(agree(op, Tokens, inner, value, "value")) ||
      failed(agree(op, Heads, "number of heads", value, "value")))
    return failure();
  if (op.getHeads() % op.getKeyHeads())
    return op.emitOpError()
           << "has " << op.getHeads() << " heads, which its "
           << op.getKeyHeads()
           << " key heads do not divide; the last axes are [tokens, heads, "
              "size]";

  SmallVector<int64_t> shape(getShapeOf(query.getType()));
  shape.back() = std::min(getDim(value, Size), op.getValueSize());
  return success(
      succeeded(verifyShape(op, "result", op.getOutput(), shape)) &&
      succeeded(
          verifyShape(op, "lse", op.getLse(), ArrayRef(shape).drop_back())) &&
      succeeded(verifyShape(op, "sinks", op.getSinks(), op.getHeads())) &&
      succeeded(verifyNumbers(op)));
}

LogicalResult AttentionOp::verify() {
  return success(
      succeeded(verifyAttention(*this, 4, "batch size", "number of tokens")) &&
      succeeded(agree(*this, Tokens - 1, "batch size", getQuery(), "query")));
}

LogicalResult PagedAttentionOp::verify() {
  if (failed(verifyAttention(*this, 3, "number of pages", "page size")))
    return failure();
  if (getPageSize() < 1 || getPageSize() > mostPageSize ||
      getDim(getValue(), Tokens) != getPageSize())
    return emitOpError("needs a static page size from 1 to ") << mostPageSize;
  if (getBlockTable().getType().getRank() != 2 ||
      getQueryStarts().getType().getRank() != 1 ||
      getLengths().getType().getRank() != 1)
    return emitOpError("needs a block table of [sequences, most pages], starts "
                       "of [sequences + 1] and lengths of [sequences]");
  return success();
}
