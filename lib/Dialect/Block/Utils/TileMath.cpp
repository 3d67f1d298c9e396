//===- TileMath.cpp - Arithmetic on tiles that reads as such --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/Block/Utils/TileMath.h"

#include "Dialect/Tile/Utils/Real.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::arith;

namespace rocq::block {

TileValue::TileValue(Int scalar)
    : builder(scalar.getBuilder()),
      value(builder ? scalar.get(*builder) : Value()),
      constant(double(scalar.getConstant().value_or(0))) {}

TileValue TileValue::count(ImplicitLocOpBuilder &builder, int axis,
                           int length) {
  auto type = RankedTensorType::get(
      {axis == 0 ? length : 1, axis == 0 ? 1 : length}, builder.getI32Type());
  return {builder, IotaOp::create(builder, type, axis)};
}

TileValue TileValue::convert(Type element) const {
  if (isa<FloatType>(element))
    return {*builder, convertFloat(*builder, value, element)};
  Type type = getTileType(value).clone(element);
  if (type == value.getType())
    return *this;
  if (std::cmp_less(element.getIntOrFloatBitWidth(), getBits(value)))
    return {*builder, TruncIOp::create(*builder, type, value)};
  return {*builder, ExtSIOp::create(*builder, type, value)};
}

TileValue TileValue::repeat(int rows, int columns) const {
  return {*builder, createBroadcast(*builder, value, rows, columns)};
}

TileValue TileValue::reduce(vector::CombiningKind kind, int rows,
                            int columns) const {
  auto type =
      RankedTensorType::get({rows, columns}, getElementTypeOrSelf(value));
  return {*builder, ReduceOp::create(*builder, type, kind, value)};
}

TileValue TileValue::fold(vector::CombiningKind kind, int lanes) const {
  Type type = getTileType(value).clone({getRows(value), lanes});
  return {*builder, FoldOp::create(*builder, type, kind, value)};
}

Int TileValue::getSum() const {
  return createExtract(*builder, reduce(vector::CombiningKind::ADD, 1, 1), 0);
}

SmallVector<Value, 3> TileValue::match(ArrayRef<TileValue> operands,
                                       ImplicitLocOpBuilder *&builder) {
  int rows = 1, columns = 1;
  Type element;
  for (const TileValue &operand : operands) {
    if (!operand.value)
      continue;
    builder = operand.builder;
    element = getElementTypeOrSelf(operand.value);
    if (isTile(operand.value.getType())) {
      rows = std::max(rows, getRows(operand));
      columns = std::max(columns, getColumns(operand));
    }
  }
  // The condition of a choice between constants.
  if (element.isInteger(1))
    element = builder->getI32Type();
  return llvm::map_to_vector<3>(operands, [&](const TileValue &operand) {
    if (operand.value)
      return createBroadcast(*builder, operand.value, rows, columns);
    return createSplat(
        *builder,
        isa<FloatType>(element)
            ? TypedAttr(builder->getFloatAttr(element, operand.constant))
            : builder->getIntegerAttr(element, int64_t(operand.constant)),
        rows, columns);
  });
}

template <typename Op, typename... Attributes>
static TileValue apply(ArrayRef<TileValue> operands, Attributes... attributes) {
  ImplicitLocOpBuilder *builder = nullptr;
  SmallVector<Value, 3> tiles = TileValue::match(operands, builder);
  auto op = Op::create(*builder, TypeRange(tiles.back().getType()), tiles);
  (op.setFastmath(attributes), ...);
  return {*builder, op->getResult(0)};
}

static bool areFloats(TileValue a, TileValue b) {
  return isa<FloatType>(getElementTypeOrSelf(Value(a) ? Value(a) : Value(b)));
}

template <typename FloatOp, typename IntegerOp>
static TileValue applyEither(TileValue a, TileValue b) {
  return areFloats(a, b) ? apply<FloatOp>({a, b}) : apply<IntegerOp>({a, b});
}

TileValue operator+(TileValue a, TileValue b) {
  return applyEither<AddFOp, AddIOp>(a, b);
}
TileValue operator-(TileValue a, TileValue b) {
  return applyEither<SubFOp, SubIOp>(a, b);
}
TileValue operator*(TileValue a, TileValue b) {
  return applyEither<MulFOp, MulIOp>(a, b);
}
TileValue operator/(TileValue a, TileValue b) {
  return applyEither<DivFOp, DivUIOp>(a, b);
}
TileValue operator%(TileValue a, TileValue b) { return apply<RemUIOp>({a, b}); }
TileValue operator&(TileValue a, TileValue b) { return apply<AndIOp>({a, b}); }
TileValue operator|(TileValue a, TileValue b) { return apply<OrIOp>({a, b}); }

static TileValue compare(CmpFPredicate ofFloats, CmpIPredicate ofIntegers,
                         TileValue a, TileValue b) {
  ImplicitLocOpBuilder *builder = nullptr;
  SmallVector<Value, 3> tiles = TileValue::match({a, b}, builder);
  if (areFloats(a, b))
    return {*builder, CmpFOp::create(*builder, ofFloats, tiles[0], tiles[1])};
  return {*builder, CmpIOp::create(*builder, ofIntegers, tiles[0], tiles[1])};
}

TileValue operator<(TileValue a, TileValue b) {
  return compare(CmpFPredicate::OLT, CmpIPredicate::slt, a, b);
}

TileValue operator<=(TileValue a, TileValue b) {
  return compare(CmpFPredicate::OLE, CmpIPredicate::sle, a, b);
}

TileValue isEqual(TileValue a, TileValue b) {
  return compare(CmpFPredicate::OEQ, CmpIPredicate::eq, a, b);
}

TileValue isOutside(TileValue index, TileValue end) {
  return compare(CmpFPredicate::UGE, CmpIPredicate::uge, index, end);
}

TileValue select(TileValue condition, TileValue a, TileValue b) {
  return apply<SelectOp>({condition, a, b});
}

TileValue min(TileValue a, TileValue b) {
  return applyEither<MinNumFOp, MinSIOp>(a, b);
}
TileValue max(TileValue a, TileValue b) {
  return applyEither<MaxNumFOp, MaxSIOp>(a, b);
}

TileValue fma(TileValue a, TileValue b, TileValue c) {
  return apply<math::FmaOp>({a, b, c});
}

TileValue abs(TileValue x) { return apply<math::AbsFOp>(x); }
TileValue exp2(TileValue x) {
  return apply<math::Exp2Op>(x, FastMathFlags::afn);
}
TileValue log2(TileValue x) {
  return apply<math::Log2Op>(x, FastMathFlags::afn);
}

TileValue invert(TileValue x) {
  return apply<DivFOp>({1, x}, FastMathFlags::afn);
}

} // namespace rocq::block
