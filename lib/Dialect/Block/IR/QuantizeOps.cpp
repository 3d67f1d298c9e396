//===- QuantizeOps.cpp - Quantizing and 2:4 -------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/Block/IR/Verify.h"

using namespace mlir;

namespace rocq::block {

namespace {

/// The tiles that an op has of a format's parts; null for those it has not.
struct Parts {
  Value codes, scales, zeroPoints, factor;

  /// Each has the format's element, and goes with the codes.
  LogicalResult verify(Operation *op, Format format) const;
  /// Also, none of the scales, zero points and factor is missing.
  LogicalResult verifyComplete(Operation *op, Format format) const;
};

} // namespace

LogicalResult Parts::verify(Operation *op, Format format) const {
  Builder b(op);
  auto verifyPart = [&](StringRef name, Value part, Type element) {
    if (!part)
      return true;
    if (!element)
      op->emitOpError("has ") << name << ", which " << format.str() << " lacks";
    else if (getElementTypeOrSelf(part) != element)
      op->emitOpError("needs ") << name << " of " << element << " for "
                                << format.str() << ", not " << part.getType();
    else
      return !codes || succeeded(verifyBlocksOf(op, part, codes.getType()));
    return false;
  };
  if (factor && getTileType(factor).getNumElements() != 1)
    return op->emitOpError("needs a factor of one element");
  return success(
      verifyPart("codes", codes, getCodeType(b.getContext(), format.element)) &&
      verifyPart("scales", scales,
                 getScaleType(b.getContext(), format.scale)) &&
      verifyPart("zero points", zeroPoints,
                 format.hasZeroPoints ? b.getI8Type() : Type()) &&
      verifyPart("a factor", factor,
                 format.hasFactor ? b.getF32Type() : Type()));
}

LogicalResult Parts::verifyComplete(Operation *op, Format format) const {
  if (!scales)
    return op->emitOpError("needs scales");
  if (format.hasZeroPoints && !zeroPoints)
    return op->emitOpError("needs zero points for ") << format.str();
  if (format.hasFactor && !factor)
    return op->emitOpError("needs a factor for ") << format.str();
  return success(succeeded(verify(op, format)) &&
                 succeeded(verifySameShape(op, zeroPoints, scales)));
}

static int countBlocks(Format format, Value tile) {
  return int(format.getScaleColumns(getColumns(tile)));
}

/// The types of the scales and the zero points, and the rule unless it is the
/// default.
template <typename Op>
static void addScales(OpBuilder &b, OperationState &state, Format format,
                      ScaleRule rule, Value tile, int columns) {
  auto getType = [&](Type element) {
    return getProjectedType(tile.getType(), getRows(tile), columns, element);
  };
  state.addTypes(getType(getScaleType(b.getContext(), format.scale)));
  if (format.hasZeroPoints)
    state.addTypes(getType(b.getI8Type()));
  auto &properties = state.getOrAddProperties<typename Op::Properties>();
  properties.format = FormatAttr::get(b.getContext(), format);
  if (rule != ScaleRule::Even)
    properties.rule = ScaleRuleAttr::get(b.getContext(), rule);
}

void QuantizeOp::build(OpBuilder &b, OperationState &state, Format format,
                       ScaleRule rule, Value values, Value factor) {
  state.addOperands(values);
  if (factor)
    state.addOperands(factor);
  state.addTypes(
      getTileType(values).clone(getCodeType(b.getContext(), format.element)));
  addScales<QuantizeOp>(b, state, format, rule, values,
                        countBlocks(format, values));
}

LogicalResult QuantizeOp::verify() {
  Format format = getFormat();
  if (format.blockRows != 1)
    return emitOpError("needs a format with blocks of one row, not ")
           << format.str();
  if (int blocks = countBlocks(format, getValues());
      getColumns(getScales()) != blocks)
    return emitOpError("gives ")
           << blocks << " scales for each row, not " << getColumns(getScales());
  Parts parts{getCodes(), getScales(), getZeroPoints(), getFactor()};
  return success(
      succeeded(verifySameShape(*this, getCodes(), getValues())) &&
      succeeded(verifyBlocksOfRows(*this, getScales(), getValues())) &&
      succeeded(parts.verifyComplete(*this, format)));
}

static LogicalResult verifyRange(Operation *op, ValueRange range, size_t least,
                                 size_t most) {
  if (range.size() < least || range.size() > most)
    return op->emitOpError("cannot have a range of ")
           << range.size() << " tiles";
  return verifySameShape(op, range.back(), range.front());
}

LogicalResult MeasureOp::verify() {
  if (failed(verifyRange(*this, getRange(), 1, getFinite() ? 1 : 2)))
    return failure();
  return verifyBlocksOf(*this, getRange().front(), getValues().getType());
}

void ChooseScalesOp::build(OpBuilder &b, OperationState &state, Format format,
                           ScaleRule rule, ValueRange range, Value factor) {
  state.addOperands(range);
  if (factor)
    state.addOperands(factor);
  state.getOrAddProperties<Properties>().operandSegmentSizes = {
      int(range.size()), factor ? 1 : 0};
  addScales<ChooseScalesOp>(b, state, format, rule, range.front(),
                            getColumns(range.front()));
}

LogicalResult ChooseScalesOp::verify() {
  size_t sides = getFormat().hasZeroPoints ? 2 : 1;
  Parts parts{{}, getScales(), getZeroPoints(), getFactor()};
  return success(
      succeeded(verifyRange(*this, getRange(), sides, sides)) &&
      succeeded(verifySameShape(*this, getScales(), getRange().front())) &&
      succeeded(parts.verifyComplete(*this, getFormat())));
}

LogicalResult ChooseFactorOp::verify() {
  return Parts{.factor = getFactor()}.verify(*this, getFormat());
}

LogicalResult EncodeOp::verify() {
  Parts parts{getCodes(), getScales(), getZeroPoints(), getFactor()};
  return success(succeeded(verifySameShape(*this, getCodes(), getValues())) &&
                 succeeded(parts.verifyComplete(*this, getFormat())));
}

LogicalResult DequantizeOp::verify() {
  Parts parts{getCodes(), getScales(), getZeroPoints(), getFactor()};
  return success(succeeded(verifySameShape(*this, getCodes(), getValues())) &&
                 succeeded(parts.verify(*this, getFormat())));
}

//===----------------------------------------------------------------------===//
// 2:4
//===----------------------------------------------------------------------===//

static LogicalResult verifyKept(Operation *op, Value kept, Value indices,
                                Value dense) {
  if (getColumns(dense) % 4 != 0 || getColumns(kept) * 2 != getColumns(dense))
    return op->emitOpError("keeps two of every four columns, not ")
           << getColumns(kept) << " of " << getColumns(dense);
  return success(
      succeeded(verifySameElement(op, dense.getType(), kept.getType())) &&
      succeeded(verifyBlocksOfRows(op, kept, dense)) &&
      succeeded(verifySameShape(op, indices, kept)));
}

LogicalResult SparsifyOp::verify() {
  if (getFormat().hasZeroPoints && !getZeroPoints())
    return emitOpError("needs zero points for ") << getFormat().str();
  Parts parts{.codes = getCodes(), .zeroPoints = getZeroPoints()};
  return success(
      succeeded(parts.verify(*this, getFormat())) &&
      succeeded(verifySameShape(*this, getMask(), getCodes())) &&
      succeeded(verifyKept(*this, getKept(), getIndices(), getCodes())));
}

LogicalResult DensifyOp::verify() {
  return verifyKept(*this, getKept(), getIndices(), getResult());
}

} // namespace rocq::block
