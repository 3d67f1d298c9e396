//===- QuantizeOps.cpp - Quantizing and 2:4 -------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/Block/IR/Verify.h"

using namespace mlir;

namespace rocq::block {

using Parts = PartsOf<Value>;

LogicalResult verifyParts(Operation *op, const Format &format,
                          const Parts &parts) {
  if (parts.factor && getTileType(parts.factor).getNumElements() != 1)
    return op->emitOpError("needs a factor of one element");
  for (StoragePart part : allParts) {
    StringRef name = part == StoragePart::Data     ? "codes"
                     : part == StoragePart::Factor ? "a factor"
                                                   : getName(part);
    Value tile = parts[part];
    if (!tile && format.isCompound() && format.has(part))
      return op->emitOpError("needs ") << name << " for " << format.str();
    if (!tile)
      continue;
    if (!format.has(part))
      return op->emitOpError("has ")
             << name << ", which " << format.str() << " lacks";
    // Widening takes codes as they are packed.
    if (Type element = getPartType(op->getContext(), format, part);
        getElementTypeOrSelf(tile) != element &&
        (part != StoragePart::Data || !isa<WidenOp>(op)))
      return op->emitOpError("needs ")
             << name << " of " << element << " for " << format.str() << ", not "
             << tile.getType();
    if (parts.data && failed(verifyBlocksOf(op, tile, parts.data.getType())))
      return failure();
  }
  return success();
}

/// For an op that quantizes, to which no part that the codes share is missing.
static LogicalResult verifyComplete(Operation *op, const Format &format,
                                    const Parts &parts) {
  if (llvm::Error error = format.verifyNotReadOnly("quantize to"))
    return op->emitOpError(llvm::toString(std::move(error)));
  if (!parts.scales)
    return op->emitOpError("needs scales");
  if (format.hasZeroPoints && !parts.zeroPoints)
    return op->emitOpError("needs zero points for ") << format.str();
  if (format.hasFactor && !parts.factor)
    return op->emitOpError("needs a factor for ") << format.str();
  return success(
      succeeded(verifyParts(op, format, parts)) &&
      succeeded(verifySameShape(op, parts.zeroPoints, parts.scales)));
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
  Parts parts{.data = getCodes(),
              .scales = getScales(),
              .zeroPoints = getZeroPoints(),
              .factor = getFactor()};
  return success(
      succeeded(verifySameShape(*this, getCodes(), getValues())) &&
      succeeded(verifyBlocksOfRows(*this, getScales(), getValues())) &&
      succeeded(verifyComplete(*this, format, parts)));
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
  Parts parts{.scales = getScales(),
              .zeroPoints = getZeroPoints(),
              .factor = getFactor()};
  return success(
      succeeded(verifyRange(*this, getRange(), sides, sides)) &&
      succeeded(verifySameShape(*this, getScales(), getRange().front())) &&
      succeeded(verifyComplete(*this, getFormat(), parts)));
}

LogicalResult ChooseFactorOp::verify() {
  return verifyParts(*this, getFormat(), {.factor = getFactor()});
}

void EncodeOp::build(OpBuilder &b, OperationState &state, Format format,
                     Value values, const Parts &parts) {
  build(b, state,
        getTileType(values).clone(getCodeType(b.getContext(), format.element)),
        format, values, parts.scales, parts.zeroPoints, parts.minimums,
        parts.superScales, parts.superMinimums, parts.factor);
}

LogicalResult EncodeOp::verify() {
  Parts parts = getParts();
  parts.factor = getFactor();
  return success(succeeded(verifySameShape(*this, getCodes(), getValues())) &&
                 succeeded(verifyComplete(*this, getFormat(), parts)));
}

void DequantizeOp::build(OpBuilder &b, OperationState &state, Format format,
                         const Parts &parts) {
  build(b, state, getTileType(parts.data).clone(b.getF32Type()), format,
        parts.data, parts.scales, parts.zeroPoints, parts.minimums,
        parts.superScales, parts.superMinimums, parts.factor);
}

LogicalResult DequantizeOp::verify() {
  Parts parts = getParts();
  parts.factor = getFactor();
  return success(succeeded(verifySameShape(*this, getCodes(), getValues())) &&
                 succeeded(verifyParts(*this, getFormat(), parts)));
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
  if (llvm::Error error = getFormat().verifyNotReadOnly("make 2:4 of"))
    return emitOpError(llvm::toString(std::move(error)));
  if (getFormat().hasZeroPoints && !getZeroPoints())
    return emitOpError("needs zero points for ") << getFormat().str();
  Parts parts{.data = getCodes(), .zeroPoints = getZeroPoints()};
  return success(
      succeeded(verifyParts(*this, getFormat(), parts)) &&
      succeeded(verifySameShape(*this, getMask(), getCodes())) &&
      succeeded(verifyKept(*this, getKept(), getIndices(), getCodes())));
}

LogicalResult DensifyOp::verify() {
  return verifyKept(*this, getKept(), getIndices(), getResult());
}

} // namespace rocq::block
