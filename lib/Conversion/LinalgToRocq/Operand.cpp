//===- Operand.cpp - One side of a linalg contraction ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/LinalgToRocq/Operand.h"

#include "Conversion/LinalgToRocq/Rebuild.h"
#include "rocq/Dialect/Rocq/IR/RocqOps.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"

#include <numeric>

using namespace mlir;
using namespace rocq;
using namespace rocq::import;

static ScaleType getScaleType(Type type) {
  return isa<Float8E8M0FNUType>(type)  ? ScaleType::E8M0
         : isa<Float8E4M3FNType>(type) ? ScaleType::E4M3
         : type.isF16()                ? ScaleType::F16
         : type.isBF16()               ? ScaleType::BF16
         : type.isF32()                ? ScaleType::F32
                                       : ScaleType::None;
}

static Value createSplat(ImplicitLocOpBuilder &b, ArrayRef<int64_t> shape,
                         TypedAttr value) {
  if (ShapedType::isDynamicShape(shape))
    return {};
  return arith::ConstantOp::create(
      b, DenseElementsAttr::get(RankedTensorType::get(shape, value.getType()),
                                value));
}

/// The elements of a constant as bytes, if all are whole numbers up to `most`.
static DenseElementsAttr getAsBytes(Value tensor, bool isUnsigned, int most) {
  DenseElementsAttr constant;
  if (!matchPattern(tensor, m_Constant(&constant)))
    return {};
  SmallVector<uint8_t> bytes;
  for (Attribute element : constant.getValues<Attribute>()) {
    auto integer = dyn_cast<IntegerAttr>(element);
    double value = integer ? integer.getValue().roundToDouble(!isUnsigned)
                           : cast<FloatAttr>(element).getValueAsDouble();
    if (value < 0 || value > most || value != std::floor(value))
      return {};
    bytes.push_back(value);
    if (constant.isSplat())
      break;
  }
  return DenseElementsAttr::get(
      constant.getType().clone(IntegerType::get(tensor.getContext(), 8)),
      ArrayRef(bytes));
}

namespace {
/// Builds the parts of one operand, with an axis for each of its loops.
class PartBuilder {
public:
  PartBuilder(ImplicitLocOpBuilder &b, const Side &side, const Formula &formula)
      : b(b), side(side), formula(formula) {}
  llvm::Expected<Operand> build();

private:
  llvm::Error findFormat();
  SmallVector<int64_t> getShape(StoragePart part) const;
  Value buildCodes();
  Value buildBlocks(const std::optional<Number> &number, TypedAttr otherwise,
                    bool asBytes = false);
  Value buildZeroPoints(Operand &operand);
  Value fill(TypedAttr number);
  Value convert(Value tensor, Type element);

  ImplicitLocOpBuilder &b;
  const Side &side;
  const Formula &formula;
  Format format;
  /// Whether tensors hold the numbers of the blocks as they are needed.
  bool hasViews = true;
};
} // namespace

llvm::Error PartBuilder::findFormat() {
  Type scale = formula.scale ? formula.scale->term.getType() : b.getF32Type();
  if (formula.minimum && formula.minimum->term.getType() != scale)
    scale = b.getF32Type();
  format = {formula.element, getScaleType(scale)};
  format.hasMinimums = formula.minimum.has_value();
  format.hasZeroPoints =
      getInfo(format.element).coding == Coding::Unsigned && !format.hasMinimums;
  format.hasFactor = format.scale == ScaleType::E4M3;
  if (formula.minimum && formula.zeroPoint)
    return llvm::createStringError(
        "it has both zero points and minimums; fold one into the other");

  std::optional<std::pair<int32_t, int32_t>> block;
  std::optional<int32_t> run = 0;
  for (const std::optional<Number> &number :
       {formula.scale, formula.zeroPoint, formula.minimum}) {
    if (!number || number->term.getSplat())
      continue;
    std::optional<View> view = View::find(side, number->term);
    if (view && !block)
      block = {view->blockRows, view->blockColumns};
    hasViews &=
        view && *block == std::pair(view->blockRows, view->blockColumns);
    std::optional<int32_t> own = findRun(side, number->term);
    run = run && own ? std::optional(std::gcd(*run, *own)) : std::nullopt;
  }
  if (!hasViews && run.value_or(1) == 1)
    return llvm::createStringError(
        "its scales and zero points are not one for each block of the "
        "matrix; give each run of columns one scale");
  if (!hasViews || (!block && side.rows.size() > 1))
    block = {1, *run};
  std::tie(format.blockRows, format.blockColumns) =
      block.value_or(std::pair(Format::whole, Format::whole));
  if (llvm::Error error = format.verify())
    return llvm::createStringError(llvm::toString(std::move(error)) +
                                   "; quantize to one of rocq's formats");
  return llvm::Error::success();
}

SmallVector<int64_t> PartBuilder::getShape(StoragePart part) const {
  auto type = QuantizedType::get(b.getContext(), side.getShape(), format);
  return llvm::to_vector(type.getStorageType(part).getShape());
}

Value PartBuilder::buildCodes() {
  const Term &code = formula.code.term;
  std::optional<View> view = View::findWhole(side, code);
  if (view &&
      std::cmp_equal(code.getType().getIntOrFloatBitWidth(), format.getBits()))
    if (Value data =
            view->build(b, getShape(StoragePart::Data), /*asBytes=*/true))
      return data;
  if (!findRun(side, code))
    return {};
  if (format.getBits() == 8)
    return rebuild(b, side, code, 1);
  return format.getBits() == 4 && side.getShape().back() % 2 == 0
             ? rebuildNibbles(b, side, code)
             : Value();
}

/// Null where rows share a block and their number is dynamic.
Value PartBuilder::fill(TypedAttr number) {
  SmallVector<int64_t> shape = getShape(StoragePart::Scales);
  if (Value constant = createSplat(b, shape, number))
    return constant;
  if (format.blockRows > 1 && ShapedType::isDynamic(shape.end()[-2]))
    return {};
  SmallVector<OpFoldResult> sizes = side.getSizes(b);
  sizes.resize(shape.size());
  for (auto [size, known] : llvm::zip(sizes, shape))
    if (ShapedType::isStatic(known))
      size = b.getIndexAttr(known);
  Value empty = tensor::EmptyOp::create(b, sizes, number.getType());
  return linalg::FillOp::create(
             b, arith::ConstantOp::create(b, number).getResult(), empty)
      .getResult(0);
}

Value PartBuilder::buildBlocks(const std::optional<Number> &number,
                               TypedAttr otherwise, bool asBytes) {
  if (TypedAttr splat = number ? number->term.getSplat() : otherwise) {
    auto real = dyn_cast<FloatAttr>(splat);
    return fill(
        asBytes && real
            ? b.getIntegerAttr(b.getI8Type(), real.getValue().bitcastToAPInt())
            : splat);
  }
  const Term &term = number->term;
  // Nibbles that are zero points are stored as bytes.
  if (hasViews && term.getType().getIntOrFloatBitWidth() >= 8)
    if (Value blocks = View::find(side, term)
                           ->build(b, getShape(StoragePart::Scales), asBytes))
      return blocks;
  if (format.blockRows != 1 || !findRun(side, term) ||
      (term.getType().isInteger(4) && !number->isUnsigned) ||
      (isa<FloatType>(term.getType()) &&
       term.getType().getIntOrFloatBitWidth() <= 8 && !asBytes))
    return {};
  return rebuild(b, side, term, format.blockColumns);
}

/// Those that the format cannot hold go into `operand`.
Value PartBuilder::buildZeroPoints(Operand &operand) {
  Value given = buildBlocks(formula.zeroPoint, b.getI8IntegerAttr(0));
  if (!given)
    return {};
  bool isUnsigned = formula.zeroPoint && formula.zeroPoint->isUnsigned;
  auto type = cast<RankedTensorType>(given.getType());
  if (DenseElementsAttr bytes =
          getAsBytes(given, isUnsigned, format.hasZeroPoints ? 255 : 0))
    return arith::ConstantOp::create(b, bytes);
  if (!formula.zeroPoint)
    return given;
  if (format.hasZeroPoints && formula.zeroPoint->liesWithin(0, 255)) {
    Type bytes = type.clone(b.getI8Type());
    return type == bytes ? given
           : type.getElementTypeBitWidth() < 8
               ? arith::ExtUIOp::create(b, bytes, given).getResult()
               : arith::TruncIOp::create(b, bytes, given).getResult();
  }
  operand.offsets = side.collapse(b, given);
  operand.areOffsetsUnsigned = isUnsigned;
  // The middle code keeps the correction small.
  operand.bias = format.hasZeroPoints ? 1 << (format.getBits() - 1) : 0;
  return fill(b.getI8IntegerAttr(int8_t(operand.bias)));
}

/// Scales and minimums of two types both become f32.
Value PartBuilder::convert(Value tensor, Type element) {
  if (!tensor || !isa<FloatType>(element) ||
      getElementTypeOrSelf(tensor) == element)
    return tensor;
  Type type = cast<RankedTensorType>(tensor.getType()).clone(element);
  return getElementTypeOrSelf(tensor).isF64()
             ? arith::TruncFOp::create(b, type, tensor).getResult()
             : arith::ExtFOp::create(b, type, tensor).getResult();
}

llvm::Expected<Operand> PartBuilder::build() {
  if (llvm::Error error = findFormat())
    return error;
  SmallVector<Value> parts{buildCodes()};
  if (!parts.front())
    return llvm::createStringError(
        "its codes are not a matrix of rows by K in whole bytes; "
        "store them with K as the last axis");
  Operand operand;
  Type scale = QuantizedType::get(b.getContext(), side.getShape(), format)
                   .getStorageType(StoragePart::Scales)
                   .getElementType();
  bool areBytes = getBytes(format.scale) == 1;
  parts.push_back(buildBlocks(formula.scale, b.getF32FloatAttr(1), areBytes));
  if (!areBytes)
    parts.back() = convert(parts.back(), scale);
  if (formula.zeroPoint || format.hasZeroPoints)
    if (Value points = buildZeroPoints(operand);
        format.hasZeroPoints || !points)
      parts.push_back(points);
  if (formula.minimum) {
    Value minimums = convert(buildBlocks(formula.minimum, {}), scale);
    parts.push_back(minimums && formula.subtractsMinimum
                        ? arith::NegFOp::create(b, minimums)
                        : minimums);
  }
  if (llvm::is_contained(parts, Value()))
    return llvm::createStringError(
        "its scales or zero points do not have the shape of its "
        "blocks; give each row its own");
  for (Value &part : parts)
    part = side.collapse(b, part);
  operand.scales = parts[1];
  if (format.hasFactor)
    parts.push_back(createSplat(b, 1, b.getF32FloatAttr(1)));
  SmallVector<int64_t> shape(getShapeOf(parts.front().getType()));
  shape.back() = side.getShape().back();
  operand.value = AssembleOp::create(
      b, QuantizedType::get(b.getContext(), shape, format), parts);
  return operand;
}

llvm::Expected<Operand> import::buildPlain(ImplicitLocOpBuilder &b,
                                           const Side &side, Term term,
                                           Type rounding) {
  while (term.is<arith::ExtFOp>() &&
         term[0].getType().getIntOrFloatBitWidth() >= 16)
    term = term[0];
  bool isHalf = term.getType().isF16() || term.getType().isBF16();
  std::optional<View> view = View::findWhole(side, term);
  Value matrix =
      view ? view->build(b, side.getShape(), /*asBytes=*/false) : Value();
  if (auto dequantize = matrix ? matrix.getDefiningOp<DequantizeOp>() : nullptr;
      dequantize && side.batch.size() < 2 && side.rows.size() < 2)
    return Operand{dequantize.getInput()};
  if (!isHalf && !(rounding && term.getType().isF32()))
    return llvm::createStringError(
        "it is neither quantized, nor f16 or bf16; round it with arith.truncf" +
        Twine(term.getType().isF32()
                  ? ", or activations with --round-activations"
                  : ""));
  if (!matrix && findRun(side, term))
    matrix = rebuild(b, side, term, 1);
  if (!matrix)
    return llvm::createStringError(
        "it is not a matrix of rows by K; compute it as a tensor first");
  if (!isHalf)
    matrix = arith::TruncFOp::create(
        b, cast<RankedTensorType>(matrix.getType()).clone(rounding), matrix);
  return Operand{side.collapse(b, matrix)};
}

llvm::Expected<Operand> import::buildQuantized(ImplicitLocOpBuilder &b,
                                               const Side &side,
                                               const Formula &formula) {
  return PartBuilder(b, side, formula).build();
}
