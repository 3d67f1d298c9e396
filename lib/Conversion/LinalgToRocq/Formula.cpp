//===- Formula.cpp - How a term dequantizes -------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/LinalgToRocq/Formula.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;
using namespace rocq;
using namespace rocq::import;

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

bool Number::liesWithin(int64_t least, int64_t most) const {
  if (!term.getType().isInteger() ||
      term.getType().getIntOrFloatBitWidth() > 64)
    return false;
  ConstantIntRanges range = term.getRange();
  return isUnsigned ? range.umax().ule(most)
                    : range.smin().sge(least) && range.smax().sle(most);
}

static std::optional<Element> getElement(const Number &code) {
  Type type = code.term.getType();
  // A front end with no i4 unpacks nibbles into a wider type.
  bool isWide = type.isInteger() && type.getIntOrFloatBitWidth() > 4 &&
                !code.term.getSplat();
  const std::pair<bool, Element> elements[] = {
      {isa<Float4E2M1FNType>(type), Element::E2M1},
      {isa<Float6E2M3FNType>(type), Element::E2M3},
      {isa<Float6E3M2FNType>(type), Element::E3M2},
      {isa<Float8E4M3FNType>(type), Element::E4M3},
      {isa<Float8E5M2Type>(type), Element::E5M2},
      {isa<Float8E4M3FNUZType>(type), Element::E4M3FNUZ},
      {type.isInteger(4), code.isUnsigned ? Element::UInt4 : Element::Int4},
      {isWide && code.liesWithin(0, 15), Element::UInt4},
      {isWide && !code.isUnsigned && code.liesWithin(-8, 7), Element::Int4},
      {type.isInteger(8), code.isUnsigned ? Element::UInt8 : Element::Int8}};
  for (auto [matches, element] : elements)
    if (matches)
      return element;
  return std::nullopt;
}

/// Narrow integers could wrap.
static bool isExactDifference(const Number &number) {
  const Term &term = number.term;
  if (term.is<arith::SubFOp>())
    return !isNarrowFloat(term);
  if (!term.is<arith::SubIOp>() || number.isUnsigned ||
      !term.getType().isInteger())
    return false;
  unsigned bits = term.getType().getIntOrFloatBitWidth();
  return bits >= 16 || (bits == 8 && Number{term[0]}.liesWithin(0, 127) &&
                        Number{term[1]}.liesWithin(0, 127));
}

/// `code`, or `code - zero point`.
static std::optional<Formula> matchUnscaled(const Term &term) {
  Number code = findNarrowest({term});
  std::optional<Number> zeroPoint;
  if (isExactDifference(code)) {
    zeroPoint = findNarrowest({code.term[1]});
    zeroPoint->isUnsigned |= zeroPoint->liesWithin(0, 255);
    code = findNarrowest({code.term[0]});
  }
  std::optional<Element> element = getElement(code);
  return element ? std::optional(Formula{*element, code, zeroPoint})
                 : std::nullopt;
}

static Term skipRounding(Term term) {
  while (term.isNearestFloat() && !isNarrowFloat(term))
    term = term[0];
  return term;
}

static std::optional<Formula> matchScaled(const Term &term) {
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

std::optional<Formula> Formula::match(Term term) {
  term = skipRounding(term);
  bool subtracts = term.is<arith::SubFOp>();
  if (!isNarrowFloat(term) && (subtracts || term.is<arith::AddFOp>()))
    for (unsigned side : llvm::seq(subtracts ? 1u : 2u)) {
      std::optional<Formula> formula = matchScaled(skipRounding(term[side]));
      Number minimum = findNarrowest({term[1 - side]});
      if (!formula || !formula->scale ||
          !isa<FloatType>(minimum.term.getType()))
        continue;
      formula->minimum = minimum;
      formula->subtractsMinimum = subtracts;
      return formula;
    }
  return matchScaled(term);
}
