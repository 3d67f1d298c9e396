//===- Operand.cpp - One side of a linalg contraction ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/LinalgToRocq/Operand.h"

#include "rocq/Dialect/Rocq/IR/RocqOps.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace rocq;
using namespace rocq::import;

namespace {
/// A term as it was before any widening.
struct Number {
  Term term;
  bool isUnsigned = false;
};

struct Formula {
  Element element;
  Number code;
  std::optional<Number> zeroPoint, scale;
};
} // namespace

/// Rounding to such a type makes codes; it is no step of dequantizing them.
static bool isNarrowFloat(const Term &term) {
  auto type = dyn_cast<FloatType>(term.getType());
  return type && type.getWidth() < 16;
}

static Number findNarrowest(Number number) {
  const Term &term = number.term;
  if (isNarrowFloat(term))
    return number;
  if (term.is<arith::UIToFPOp, arith::ExtUIOp>())
    return findNarrowest({term[0], true});
  if (term.is<arith::ExtFOp, arith::SIToFPOp>() ||
      (term.is<arith::ExtSIOp>() && !number.isUnsigned))
    return findNarrowest({term[0]});
  return number;
}

static std::optional<Element> getElement(const Number &code) {
  Type type = code.term.getType();
  const std::pair<bool, Element> elements[] = {
      {isa<Float4E2M1FNType>(type), Element::E2M1},
      {isa<Float6E2M3FNType>(type), Element::E2M3},
      {isa<Float6E3M2FNType>(type), Element::E3M2},
      {isa<Float8E4M3FNType>(type), Element::E4M3},
      {isa<Float8E5M2Type>(type), Element::E5M2},
      {isa<Float8E4M3FNUZType>(type), Element::E4M3FNUZ},
      {type.isInteger(4), code.isUnsigned ? Element::UInt4 : Element::Int4},
      {type.isInteger(8) && !code.isUnsigned, Element::Int8}};
  for (auto [matches, element] : elements)
    if (matches)
      return element;
  return std::nullopt;
}

/// `code`, or `code - zero point`.
static std::optional<Formula> matchUnscaled(const Term &term) {
  Number code = findNarrowest({term});
  std::optional<Number> zeroPoint;
  // Narrower integers could wrap.
  if ((code.term.is<arith::SubFOp>() && !isNarrowFloat(code.term)) ||
      (code.term.is<arith::SubIOp>() && !code.isUnsigned &&
       code.term.getType().isInteger() &&
       code.term.getType().getIntOrFloatBitWidth() >= 16)) {
    zeroPoint = findNarrowest({code.term[1]});
    code = findNarrowest({code.term[0]});
  }
  std::optional<Element> element = getElement(code);
  return element ? std::optional(Formula{*element, code, zeroPoint})
                 : std::nullopt;
}

static std::optional<Formula> matchFormula(Term term) {
  while (term.isNearestFloat() && !isNarrowFloat(term))
    term = term[0];
  // With any other scale, this op would first cut it to a power of two.
  bool scalesBlock = term.is<arith::ScalingExtFOp>() &&
                     isa<Float8E8M0FNUType>(term[1].getType());
  if (isNarrowFloat(term) || !(scalesBlock || term.is<arith::MulFOp>()))
    return matchUnscaled(term);
  for (unsigned side : {0, 1}) {
    std::optional<Formula> formula = matchUnscaled(term[side]);
    Number scale = findNarrowest({term[1 - side]});
    if (formula && isa<FloatType>(scale.term.getType())) {
      formula->scale = scale;
      return formula;
    }
  }
  return std::nullopt;
}

bool import::isQuantized(const Term &term) {
  return matchFormula(term).has_value();
}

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

/// Gives the zero points of a format that has them. Those that it cannot hold
/// go into `operand`.
static Value convertZeroPoints(ImplicitLocOpBuilder &b, Format format,
                               Value given, bool isUnsigned, Operand &operand) {
  auto type = cast<RankedTensorType>(given.getType());
  if (DenseElementsAttr bytes =
          getAsBytes(given, isUnsigned, format.hasZeroPoints ? 255 : 0))
    return arith::ConstantOp::create(b, bytes);
  if (format.hasZeroPoints && isUnsigned && type.getElementTypeBitWidth() <= 8)
    return type.getElementTypeBitWidth() == 8
               ? given
               : arith::ExtUIOp::create(b, type.clone(b.getI8Type()), given);
  operand.offsets = given;
  operand.areOffsetsUnsigned = isUnsigned;
  // The middle code keeps the correction small.
  operand.bias = format.hasZeroPoints ? 8 : 0;
  return createSplat(b, type.getShape(), b.getI8IntegerAttr(operand.bias));
}

static llvm::Expected<Operand> buildQuantized(ImplicitLocOpBuilder &b,
                                              const Side &side,
                                              const Formula &formula) {
  std::optional<View> codes = View::findWhole(side, formula.code.term);
  if (!codes)
    return llvm::createStringError("its codes are not a matrix of rows by K");

  Format format = {formula.element,
                   formula.scale ? getScaleType(formula.scale->term.getType())
                                 : ScaleType::F32};
  format.hasZeroPoints = format.element == Element::UInt4;
  format.hasFactor = format.scale == ScaleType::E4M3;
  std::optional<View> blocks;
  for (const std::optional<Number> &number :
       {formula.scale, formula.zeroPoint}) {
    if (!number || number->term.getSplat())
      continue;
    std::optional<View> view = View::find(side, number->term);
    if (!view || (blocks && (view->blockRows != blocks->blockRows ||
                             view->blockColumns != blocks->blockColumns)))
      return llvm::createStringError("its scales and zero points are not one "
                                     "for each block of the matrix");
    blocks = view;
    format.blockRows = view->blockRows;
    format.blockColumns = view->blockColumns;
  }
  if (llvm::Error error = format.verify())
    return error;

  auto type = QuantizedType::get(b.getContext(), side.getShape(), format);
  ArrayRef<int64_t> grid = type.getStorageType(StoragePart::Scales).getShape();
  auto build = [&](const std::optional<Number> &number, TypedAttr otherwise,
                   bool asBytes) -> Value {
    TypedAttr splat = number ? number->term.getSplat() : otherwise;
    if (!splat)
      return View::find(side, number->term)->build(b, grid, asBytes);
    Value constant = createSplat(b, grid, splat);
    return constant && asBytes ? ToBytesOp::create(b, constant) : constant;
  };

  Operand operand;
  Value data = codes->build(
      b, type.getStorageType(StoragePart::Data).getShape(), /*asBytes=*/true);
  if (!data)
    return llvm::createStringError(
        "its codes are not packed along K into rows of whole bytes");
  operand.scales =
      build(formula.scale, b.getF32FloatAttr(1), getBytes(format.scale) == 1);
  SmallVector<Value> parts = {data, operand.scales};
  if (formula.zeroPoint || format.hasZeroPoints) {
    Value points = build(formula.zeroPoint, b.getI8IntegerAttr(0), false);
    if (points)
      points = convertZeroPoints(
          b, format, points, formula.zeroPoint && formula.zeroPoint->isUnsigned,
          operand);
    if (format.hasZeroPoints || !points)
      parts.push_back(points);
  }
  if (format.hasFactor)
    parts.push_back(createSplat(b, 1, b.getF32FloatAttr(1)));
  if (llvm::is_contained(parts, Value()))
    return llvm::createStringError(
        "its scales or zero points do not have the shape of its blocks");
  operand.value = AssembleOp::create(b, type, parts);
  return operand;
}

static llvm::Expected<Operand> buildPlain(ImplicitLocOpBuilder &b,
                                          const Side &side, Term term) {
  while (term.is<arith::ExtFOp>() &&
         term[0].getType().getIntOrFloatBitWidth() >= 16)
    term = term[0];
  std::optional<View> view = View::findWhole(side, term);
  Value matrix =
      view ? view->build(b, side.getShape(), /*asBytes=*/false) : Value();
  if (!matrix)
    return llvm::createStringError("it is not a matrix of rows by K");
  if (auto dequantize = matrix.getDefiningOp<DequantizeOp>())
    return Operand{dequantize.getInput()};
  if (!term.getType().isF16() && !term.getType().isBF16())
    return llvm::createStringError("it is neither quantized, nor f16 or bf16");
  return Operand{matrix};
}

llvm::Expected<Operand> import::buildOperand(ImplicitLocOpBuilder &b,
                                             const Side &side,
                                             const Term &term) {
  std::optional<Formula> formula = matchFormula(term);
  return formula ? buildQuantized(b, side, *formula)
                 : buildPlain(b, side, term);
}
