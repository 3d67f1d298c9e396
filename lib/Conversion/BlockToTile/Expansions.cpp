//===- Expansions.cpp - Ops that LLVM is not given ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/BlockToTile/Expansions.h"

#include "Dialect/Tile/Utils/Real.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/ROCDLDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace rocq;

using arith::CmpFPredicate;
using arith::RoundingMode;

static Int toBits(KernelBuilder &k, Value number) {
  Type bits =
      k.getIntegerType(getElementTypeOrSelf(number).getIntOrFloatBitWidth());
  return k.wrap(arith::BitcastOp::create(
      k, getVectorOrScalar(bits, getLength(number)), number));
}

static Value getConstantLike(KernelBuilder &k, Value like, TypedAttr number) {
  return broadcast(k, arith::ConstantOp::create(k, number), getLength(like));
}

static Int compare(KernelBuilder &k, CmpFPredicate predicate, Value lhs,
                   Value rhs) {
  return k.wrap(arith::CmpFOp::create(k, predicate, lhs, rhs));
}

/// AMDGPU's conversions have one mode. This rounds to nearest even, and then
/// steps to the other neighbour where `mode` asks for that one.
static Value roundByMode(KernelBuilder &k, Value x, Type element,
                         RoundingMode mode) {
  Value nearest = convertFloat(k, x, element);
  if (mode == RoundingMode::to_nearest_even)
    return nearest;
  Int bits = toBits(k, nearest);
  auto fromBits = [&](Int code) -> Value {
    return arith::BitcastOp::create(k, nearest.getType(), code.get(k));
  };
  auto getMagnitude = [&](Value number) -> Value {
    return math::AbsFOp::create(
        k, convertFloat(k, number, getElementTypeOrSelf(x)));
  };
  auto toStep = [&](Int condition) {
    return resize(condition, bits.getWidth());
  };
  Value exact = getMagnitude(x), rounded = getMagnitude(nearest);
  Int hasGrown = compare(k, CmpFPredicate::OGT, rounded, exact);
  Int hasShrunk = compare(k, CmpFPredicate::OLT, rounded, exact);
  if (mode == RoundingMode::toward_zero)
    return fromBits(bits - toStep(hasGrown));

  if (mode == RoundingMode::to_nearest_away) {
    Value next = getMagnitude(fromBits(bits + toStep(hasShrunk)));
    Value below = arith::SubFOp::create(k, exact, rounded);
    Value above = arith::SubFOp::create(k, next, exact);
    return fromBits(bits + toStep(hasShrunk & compare(k, CmpFPredicate::OEQ,
                                                      below, above)));
  }
  Value zero = getConstantLike(k, x, k.getZeroAttr(getElementTypeOrSelf(x)));
  Int mustGrow = compare(
      k, mode == RoundingMode::upward ? CmpFPredicate::OGT : CmpFPredicate::OLT,
      x, zero);
  return fromBits(bits + toStep(hasShrunk & mustGrow) -
                  toStep(hasGrown & !mustGrow));
}

/// The bits of a magnitude ascend through the subnormals, the normal numbers,
/// infinity and the NaNs.
static Value classify(KernelBuilder &k, Operation *op, Value x) {
  auto type = cast<FloatType>(getElementTypeOrSelf(x));
  auto getBits = [&](const APFloat &number) {
    return Int::getConstant(number.bitcastToAPInt().getSExtValue(),
                            type.getWidth());
  };
  Int magnitude = toBits(k, math::AbsFOp::create(k, x));
  Int infinity = getBits(APFloat::getInf(type.getFloatSemantics()));
  if (isa<math::IsInfOp>(op))
    return (magnitude == infinity).get(k);
  Int least = getBits(APFloat::getSmallestNormalized(type.getFloatSemantics()));
  return ((magnitude >= least) & (magnitude < infinity)).get(k);
}

/// Squares and multiplies, wrapping around. A negative power of any integer but
/// 1 and -1 is a fraction, which truncates to 0.
static Value raiseInteger(KernelBuilder &k, Value base, Value exponent) {
  Type element = getElementTypeOrSelf(base);
  Value zero = getConstantLike(k, base, k.getZeroAttr(element));
  Value one = getConstantLike(k, base, k.getOneAttr(element));
  auto step = [&](Int, ValueRange carried) -> KernelBuilder::Values {
    Value power = carried[0], square = carried[1];
    Int rest = k.wrap(carried[2]);
    Value factor = select(resize(rest, 1), k.wrap(square), k.wrap(one)).get(k);
    return {arith::MulIOp::create(k, power, factor),
            arith::MulIOp::create(k, square, square),
            arith::ShRUIOp::create(k, carried[2], one)};
  };
  Value power = k.loop(0, element.getIntOrFloatBitWidth(), 1,
                       {one, base, exponent}, step)[0];
  Int isNegative = k.wrap(
      arith::CmpIOp::create(k, arith::CmpIPredicate::slt, exponent, zero));
  Int isUnit = k.wrap(math::AbsIOp::create(k, base)) == k.wrap(one);
  return select(isNegative & !isUnit, k.wrap(zero), k.wrap(power)).get(k);
}

/// The device libs take an i32 exponent. A wider one goes as an f64, which
/// loses its parity.
static Value raiseFloat(KernelBuilder &k, math::FPowIOp op, Value base,
                        Value exponent) {
  Type i32 = getVectorOrScalar(k.getI32Type(), getLength(base));
  unsigned width = getElementTypeOrSelf(exponent).getIntOrFloatBitWidth();
  if (width < 32)
    exponent = arith::ExtSIOp::create(k, i32, exponent);
  if (width <= 32)
    return math::FPowIOp::create(k, base, exponent, op.getFastmath());

  Type f64 = k.getF64Type();
  Value magnitude = math::PowFOp::create(
      k, math::AbsFOp::create(k, convertFloat(k, base, f64)),
      arith::SIToFPOp::create(k, getVectorOrScalar(f64, getLength(base)),
                              exponent));
  magnitude = convertFloat(k, magnitude, getElementTypeOrSelf(base));
  return arith::SelectOp::create(k, k.i1(k.wrap(exponent)),
                                 math::CopySignOp::create(k, magnitude, base),
                                 magnitude);
}

/// In one instruction, which gives zero in place of a subnormal.
static Value approximateExp2(KernelBuilder &k, math::Exp2Op op, Value x) {
  if (!bitEnumContainsAll(op.getFastmath(), arith::FastMathFlags::afn) ||
      !getElementTypeOrSelf(x).isF32())
    return {};
  if (!getLength(x))
    return ROCDL::ROCDLExp2::create(k, x.getType(), x);
  SmallVector<Value> powers;
  for (int64_t index : llvm::seq(getLength(x)))
    powers.push_back(
        approximateExp2(k, op, k.createOrFold<vector::ExtractOp>(x, index)));
  return concatenate(k, powers);
}

Value rocq::expandElementwise(KernelBuilder &k, Operation *op,
                              ValueRange operands) {
  return TypeSwitch<Operation *, Value>(op)
      .Case([&](arith::TruncFOp rounding) {
        return roundByMode(
            k, operands[0], getElementTypeOrSelf(rounding.getType()),
            rounding.getRoundingmode().value_or(RoundingMode::to_nearest_even));
      })
      .Case<math::IsInfOp, math::IsNormalOp>(
          [&](Operation *) { return classify(k, op, operands[0]); })
      .Case([&](math::Exp2Op power) {
        return approximateExp2(k, power, operands[0]);
      })
      .Case([&](math::ClampFOp) {
        return arith::MaximumFOp::create(
            k, arith::MinimumFOp::create(k, operands[0], operands[2]),
            operands[1]);
      })
      .Case([&](math::IPowIOp) {
        return raiseInteger(k, operands[0], operands[1]);
      })
      .Case([&](math::FPowIOp power) {
        return raiseFloat(k, power, operands[0], operands[1]);
      })
      .Default(Value());
}
