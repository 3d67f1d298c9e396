//===- Real.cpp - Float arithmetic that reads as arithmetic ---------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/Tile/Utils/Real.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace rocq;

static Type withElement(Value value, Type element) {
  auto shaped = dyn_cast<ShapedType>(value.getType());
  return shaped ? shaped.clone(element) : element;
}

Type rocq::getHalfType(Builder &builder, Element element) {
  return element == Element::F16 ? builder.getF16Type() : builder.getBF16Type();
}

Value rocq::convertFloat(ImplicitLocOpBuilder &builder, Value value,
                         Type element) {
  Type source = getElementTypeOrSelf(value);
  if (source == element)
    return value;
  unsigned from = source.getIntOrFloatBitWidth();
  unsigned to = element.getIntOrFloatBitWidth();
  if (from == to)
    return convertFloat(
        builder, convertFloat(builder, value, builder.getF32Type()), element);
  Type type = withElement(value, element);
  if (from < to)
    return arith::ExtFOp::create(builder, type, value);
  return arith::TruncFOp::create(builder, type, value);
}

Real::Real(ImplicitLocOpBuilder &builder, Value value)
    : builder(&builder),
      value(convertFloat(builder, value, builder.getF32Type())) {}

Value Real::get(ImplicitLocOpBuilder &at) const {
  return value ? value
               : arith::ConstantOp::create(at, at.getF32FloatAttr(constant));
}

template <typename Op>
static Real convertInteger(Int integer) {
  ImplicitLocOpBuilder &at = *integer.getBuilder();
  Value value = integer.get(at);
  return Real(at, Op::create(at, withElement(value, at.getF32Type()), value));
}

Real Real::fromBits(Int bits) {
  if (std::optional<int64_t> constant = bits.getConstant())
    return llvm::bit_cast<float>(uint32_t(*constant));
  return convertInteger<arith::BitcastOp>(bits);
}

Real Real::fromSigned(Int integer) {
  if (std::optional<int64_t> constant = integer.getConstant())
    return float(*constant);
  return convertInteger<arith::SIToFPOp>(integer);
}

Int Real::getBits() const {
  if (!value)
    return llvm::bit_cast<uint32_t>(constant);
  Type type = withElement(value, builder->getI32Type());
  return Int(*builder, arith::BitcastOp::create(*builder, type, value));
}

Int Real::toSigned() const {
  if (!value)
    return int32_t(constant);
  Type type = withElement(value, builder->getI32Type());
  return Int(*builder, arith::FPToSIOp::create(*builder, type, value));
}

template <typename Result, typename Op, typename... Leading>
static Result emit(Real a, Real b, Leading... leading) {
  ImplicitLocOpBuilder &at = *(a.getBuilder() ? a : b).getBuilder();
  Value lhs = a.get(at), rhs = b.get(at);
  lhs = broadcast(at, lhs, getLength(rhs));
  rhs = broadcast(at, rhs, getLength(lhs));
  return Result(at, Op::create(at, leading..., lhs, rhs));
}

template <typename Op>
static Real emit(Real x) {
  ImplicitLocOpBuilder &at = *x.getBuilder();
  return Real(at, Op::create(at, x.get(at)));
}

Real rocq::operator+(Real a, Real b) { return emit<Real, arith::AddFOp>(a, b); }
Real rocq::operator-(Real a, Real b) { return emit<Real, arith::SubFOp>(a, b); }
Real rocq::operator*(Real a, Real b) { return emit<Real, arith::MulFOp>(a, b); }
Real rocq::operator/(Real a, Real b) { return emit<Real, arith::DivFOp>(a, b); }

Int rocq::operator<(Real a, Real b) {
  return emit<Int, arith::CmpFOp>(a, b, arith::CmpFPredicate::OLT);
}

Real rocq::operator-(Real x) { return emit<arith::NegFOp>(x); }

Real rocq::fma(Real a, Real b, Real c) {
  ImplicitLocOpBuilder &at = *a.getBuilder();
  Value factor = b.get(at), addend = c.get(at);
  return Real(at, math::FmaOp::create(at, a.get(at), factor, addend));
}

Real rocq::min(Real a, Real b) { return emit<Real, arith::MinNumFOp>(a, b); }
Real rocq::max(Real a, Real b) { return emit<Real, arith::MaxNumFOp>(a, b); }

Real rocq::clamp(Real x, Real least, Real most) {
  return min(max(x, least), most);
}

Real rocq::select(Int condition, Real a, Real b) {
  if (condition.getConstant())
    return condition.is(0) ? b : a;
  ImplicitLocOpBuilder &at = *condition.getBuilder();
  Value lhs = a.get(at), rhs = b.get(at);
  int64_t length =
      std::max({condition.getLength(), getLength(lhs), getLength(rhs)});
  lhs = broadcast(at, lhs, length);
  rhs = broadcast(at, rhs, length);
  return Real(at, arith::SelectOp::create(at, condition.get(at), lhs, rhs));
}

Real rocq::abs(Real x) { return emit<math::AbsFOp>(x); }
Real rocq::ceil(Real x) { return emit<math::CeilOp>(x); }
Real rocq::roundEven(Real x) { return emit<math::RoundEvenOp>(x); }
