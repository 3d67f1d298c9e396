//===- RocqOps.cpp - Verifiers and folders --------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "rocq/Dialect/Rocq/IR/RocqOps.h"

#include "Dialect/Rocq/IR/RuleSyntax.h"
#include "Dialect/Rocq/IR/Sizes.h"
#include "rocq/Numerics/Quantize.h"

#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace rocq;

static ParseResult parseRuleAttr(OpAsmParser &parser,
                                 ScaleRuleAttr &attribute) {
  ScaleRule rule = ScaleRule::Even;
  if (parseRule(parser, rule))
    return failure();
  attribute = ScaleRuleAttr::get(parser.getContext(), rule);
  return success();
}

static void printRuleAttr(OpAsmPrinter &printer, Operation *,
                          ScaleRuleAttr attribute) {
  printRule(printer, attribute.getValue());
}

#include "rocq/Dialect/Rocq/IR/RocqInterfaces.cpp.inc"

#define GET_OP_CLASSES
#include "rocq/Dialect/Rocq/IR/RocqOps.cpp.inc"

static LogicalResult verifyShapeIsKept(Operation *op) {
  return verifyShape(op, "result", op->getResult(0),
                     getShapeOf(op->getOperand(0).getType()));
}

//===----------------------------------------------------------------------===//
// Conversions
//===----------------------------------------------------------------------===//

LogicalResult QuantizeOp::verify() {
  if (getType().isSparse())
    return emitOpError("does not prune; quantize to a dense type, then use "
                       "'rocq.sparsify'");
  Format format = getType().getFormat();
  if (llvm::Error error = verifyScaleRule(format, getRule()))
    return emitOpError(llvm::toString(std::move(error)));
  if (llvm::Error error = format.verifyNotReadOnly("quantize to"))
    return emitOpError(llvm::toString(std::move(error)));
  bool hasOneScale = format.scale == ScaleType::F32 && format.getBits() == 8 &&
                     format.blockRows == Format::whole &&
                     format.blockColumns == Format::whole &&
                     getType().getRank() <= 2;
  bool isNvfp4 =
      format.hasFactor && format.blockRows == 1 && format.blockColumns == 16;
  if (getScale() && !hasOneScale && !isNvfp4)
    return emitOpError(
               "takes a scale only for nvfp4, or for a matrix of FP8 or "
               "int8 with one f32 scale, not for ")
           << getType();
  return success(succeeded(verifyShape(*this, "scale", getScale(), 1)) &&
                 succeeded(verifyShapeIsKept(*this)));
}

LogicalResult HadamardOp::verify() {
  constexpr uint32_t largest = 8192;
  ArrayRef<int64_t> shape = getType().getShape();
  uint32_t block = getBlockSize();
  if (block < 2 || block > largest || !llvm::isPowerOf2_32(block))
    return emitOpError("needs a block that is a power of two from 2 to ")
           << largest << ", not " << block;
  if (ShapedType::isDynamic(shape.back()) || shape.back() % block != 0)
    return emitOpError("needs a static last axis of whole blocks of ")
           << block << ", but its input is " << spellShape(shape);
  return success();
}

LogicalResult DequantizeOp::verify() { return verifyShapeIsKept(*this); }

static LogicalResult verifyPartTypes(Operation *op, QuantizedType type,
                                     TypeRange types) {
  SmallVector<StoragePart> parts = type.getStorageParts();
  if (types.size() != parts.size()) {
    auto names = llvm::map_to_vector(
        parts, [](StoragePart part) { return getName(part); });
    return op->emitOpError()
           << "has " << types.size() << " parts, but " << type << " has "
           << parts.size() << ": " << llvm::join(names, ", ");
  }
  for (auto [part, given] : llvm::zip_equal(parts, types))
    if (Type expected = type.getStorageType(part); given != expected)
      return op->emitOpError() << "the " << getName(part) << " of " << type
                               << " must be " << expected << ", not " << given;
  return success();
}

LogicalResult AssembleOp::verify() {
  if (failed(verifyPartTypes(*this, getType(), getParts().getTypes())))
    return failure();
  DenseIntElementsAttr indices;
  if (!getType().isSparse() ||
      !matchPattern(getParts().back(), m_Constant(&indices)))
    return success();
  // A splat holds one byte, which stands for the first eight columns.
  int64_t columns = getType().getShape().back();
  if (llvm::Error error = verifyIndices(
          llvm::arrayRefFromStringRef(llvm::toStringRef(indices.getRawData())),
          indices.isSplat() ? std::min<int64_t>(columns, 8) : columns))
    return emitOpError(llvm::toString(std::move(error)));
  return success();
}

OpFoldResult AssembleOp::fold(FoldAdaptor) {
  auto source = getParts().front().getDefiningOp<DisassembleOp>();
  // Shapes that round up to the same bytes are different views.
  if (source && source.getInput().getType() == getType() &&
      llvm::equal(source.getParts(), getParts()))
    return source.getInput();
  return {};
}

void DisassembleOp::build(OpBuilder &builder, OperationState &state,
                          Value input) {
  state.addOperands(input);
  state.addTypes(cast<QuantizedType>(input.getType()).getStorageTypes());
}

LogicalResult DisassembleOp::verify() {
  return verifyPartTypes(*this, getInput().getType(), getParts().getTypes());
}

LogicalResult DisassembleOp::fold(FoldAdaptor,
                                  SmallVectorImpl<OpFoldResult> &results) {
  auto source = getInput().getDefiningOp<AssembleOp>();
  if (!source)
    return failure();
  llvm::append_range(results, source.getParts());
  return success();
}

static RankedTensorType getBytesType(Type narrow) {
  auto type = cast<RankedTensorType>(narrow);
  SmallVector<int64_t> shape(type.getShape());
  shape.back() = uint64_t(shape.back()) * type.getElementTypeBitWidth() / 8;
  return RankedTensorType::get(shape, IntegerType::get(type.getContext(), 8));
}

void ToBytesOp::build(OpBuilder &builder, OperationState &state, Value input) {
  build(builder, state, getBytesType(input.getType()), input);
}

LogicalResult ToBytesOp::verify() {
  auto type = cast<RankedTensorType>(getInput().getType());
  int64_t bits = type.getElementTypeBitWidth(),
          columns = type.getShape().back();
  if (bits < 1 || bits > 8)
    return emitOpError() << "takes elements of 1 to 8 bits, not " << bits;
  if (ShapedType::isDynamic(columns) || columns % 8 * bits % 8 != 0)
    return emitOpError() << "needs static rows of whole bytes, which " << type
                         << " does not have";
  return verifyShape(*this, "result", getResult(),
                     getBytesType(type).getShape());
}

OpFoldResult ToBytesOp::fold(FoldAdaptor adaptor) {
  if (getInput().getType() == getType())
    return getInput();
  auto codes =
      dyn_cast_if_present<DenseIntOrFPElementsAttr>(adaptor.getInput());
  if (!codes)
    return {};
  unsigned bits = codes.getType().getElementTypeBitWidth();
  // A short text can spell a splat of any size.
  if (codes.isSplat() && 8 % bits == 0)
    codes = cast<DenseIntOrFPElementsAttr>(
        codes.resizeSplat(codes.getType().clone({8 / bits})));
  if (codes.isSplat() && !llvm::isUInt<26>(codes.size()))
    return {};
  SmallVector<uint8_t> bytes;
  unsigned pending = 0, pendingBits = 0;
  for (const APInt &code :
       codes.bitcast(IntegerType::get(getContext(), bits)).getValues<APInt>()) {
    pending |= code.getZExtValue() << pendingBits;
    pendingBits += bits;
    if (pendingBits >= 8) {
      bytes.push_back(pending);
      pending >>= 8;
      pendingBits -= 8;
    }
  }
  return DenseElementsAttr::get(cast<ShapedType>(getType()), ArrayRef(bytes));
}

static QuantizedType getSparseType(Type dense) {
  return QuantizedType::get(dense.getContext(), getShapeOf(dense),
                            getFormatOf(dense), /*sparse=*/true);
}

void SparsifyOp::build(OpBuilder &builder, OperationState &state, Value input,
                       Value mask) {
  build(builder, state, getSparseType(input.getType()), input, mask);
}

static llvm::Error verifyConstantMask(DenseIntElementsAttr mask) {
  int64_t columns = mask.getType().getShape().back(), count = mask.size();
  // One group stands for all those of a splat.
  if (mask.isSplat())
    count = columns = std::min<int64_t>({4, columns, count});
  auto values = mask.getValues<APInt>();
  std::vector<uint8_t> marks;
  for (int64_t index = 0; index < count; ++index)
    marks.push_back(!values[index].isZero());
  return verifyMask(marks, columns);
}

LogicalResult SparsifyOp::verify() {
  Type input = getInput().getType();
  if (isSparse(input))
    return emitOpError("input is already 2:4");
  if (llvm::Error error = getFormatOf(input).verifyNotReadOnly("make 2:4 of"))
    return emitOpError(llvm::toString(std::move(error)));
  if (failed(verifyShapeIsKept(*this)))
    return failure();
  if (getType() != getSparseType(input))
    return emitOpError() << "result must be " << getSparseType(input)
                         << ", not " << getType();
  if (!getMask())
    return success();
  if (failed(verifyShape(*this, "mask", getMask(), getShapeOf(input))))
    return failure();
  DenseIntElementsAttr mask;
  if (matchPattern(getMask(), m_Constant(&mask)))
    if (llvm::Error error = verifyConstantMask(mask))
      return emitOpError(llvm::toString(std::move(error)));
  return success();
}

//===----------------------------------------------------------------------===//
// Matmuls
//===----------------------------------------------------------------------===//

SmallVector<TilingAttr> MatmulOpInterface::getTilings() {
  Attribute tiling = getTilingAttr();
  if (!tiling)
    return {};
  if (auto variants = dyn_cast<ArrayAttr>(tiling))
    return llvm::to_vector(variants.getAsRange<TilingAttr>());
  return {cast<TilingAttr>(tiling)};
}

RankedTensorType MatmulOpInterface::getResultType() {
  return cast<RankedTensorType>(getOperation()->getResult(0).getType());
}

static LogicalResult verifyVariants(MatmulOpInterface op) {
  if (!op.getTilingAttr())
    return success();
  SmallVector<TilingAttr> variants = op.getTilings();
  if (variants.empty() || variants.back().getMaxRows() != 0)
    return op.emitOpError("needs a last tiling with no 'max_rows', to run for "
                          "any M");
  int64_t previous = 0;
  for (TilingAttr variant : llvm::drop_end(variants)) {
    if (variant.getMaxRows() <= previous)
      return op.emitOpError()
             << "tilings must rise in 'max_rows', but " << variant.getMaxRows()
             << " follows " << previous;
    previous = variant.getMaxRows();
  }
  return success();
}

/// Checks what both matmuls share, once the operands' ranks are known good.
static LogicalResult verifyMatmul(MatmulOpInterface op) {
  ArrayRef<int64_t> lhs = getShapeOf(op.getLhs().getType());
  ArrayRef<int64_t> rhs = getShapeOf(op.getRhs().getType());
  if (llvm::Error error = getFormatOf(op.getLhs().getType())
                              .verifyNotReadOnly("take activations in"))
    return op.emitOpError(llvm::toString(std::move(error)));
  int64_t n = rhs.end()[-2];
  if (ShapedType::isDynamicShape({lhs.back(), rhs.back(), n}))
    return op.emitOpError() << "needs a static N and K, but the operands are "
                            << spellShape(lhs) << " and " << spellShape(rhs);
  if (lhs.back() != rhs.back()) {
    InFlightDiagnostic error = op.emitOpError()
                               << "operands disagree on K: the left has "
                               << lhs.back() << " and the right " << rhs.back();
    if (lhs.back() == n)
      error.attachNote() << "the right operand is [N, K], as checkpoints store "
                            "weights, not [K, N]";
    return error;
  }
  SmallVector<int64_t> expected(lhs);
  expected.back() = n;
  if (Value indices = op.getRowIndices())
    expected.front() = getShapeOf(indices.getType()).front();
  if (failed(verifyShape(op, "result", op->getResult(0), expected)))
    return failure();
  return verifyVariants(op);
}

LogicalResult MatmulOp::verify() {
  ArrayRef<int64_t> lhs = getShapeOf(getLhs().getType());
  ArrayRef<int64_t> rhs = getShapeOf(getRhs().getType());
  if (rhs.size() < 2 || rhs.size() > lhs.size() || lhs.size() > 3)
    return emitOpError() << "takes [M, K] with [N, K], or [B, M, K] with "
                            "[B, N, K] or [N, K], but the operands are "
                         << spellShape(lhs) << " and " << spellShape(rhs);
  if (rhs.size() == 3 && lhs[0] != rhs[0])
    return emitOpError() << "operands disagree on the batch: the left has "
                         << spellShape(lhs[0]) << " and the right "
                         << spellShape(rhs[0]);
  return verifyMatmul(*this);
}

LogicalResult GroupedMatmulOp::verify() {
  ArrayRef<int64_t> lhs = getShapeOf(getLhs().getType());
  ArrayRef<int64_t> rhs = getShapeOf(getRhs().getType());
  if (lhs.size() != 2 || rhs.size() != 3)
    return emitOpError() << "takes [M, K] with [E, N, K], but the operands are "
                         << spellShape(lhs) << " and " << spellShape(rhs);
  if (failed(verifyShape(*this, "counts", getRowCounts(), rhs[0])))
    return failure();
  return verifyMatmul(*this);
}

//===----------------------------------------------------------------------===//
// Fusion
//===----------------------------------------------------------------------===//

void YieldOp::build(OpBuilder &, OperationState &) {}

YieldOp FusedOp::getYield() { return cast<YieldOp>(getBody()->back()); }

LogicalResult FusedOp::verifyRegions() {
  TypeRange yielded = getYield().getOperandTypes();
  if (!llvm::equal(yielded, getResultTypes()))
    return emitOpError() << "has results (" << getResultTypes()
                         << "), but yields (" << yielded << ")";
  return success();
}
