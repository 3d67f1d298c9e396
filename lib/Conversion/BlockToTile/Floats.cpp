//===- Floats.cpp - Conversions that LLVM does badly ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/BlockToTile/Distributor.h"
#include "Dialect/Tile/Codecs/Decode.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace rocq;
using namespace rocq::block;

/// What the codecs take at once.
static constexpr int codecLength = 8;

static std::optional<Element> findByteElement(Value tile) {
  for (Element element : {Element::E4M3, Element::E4M3FNUZ, Element::E5M2})
    if (getCodeType(tile.getContext(), element) == getElementTypeOrSelf(tile))
      return element;
  return std::nullopt;
}

/// The upper halves of two f32s.
static Int joinTops(Distributor &k, Int first, Int second) {
  return permute(k, second, first, 0x07060302);
}

/// Eight codes. All are exact in every wider float.
static Registers extend(Distributor &k, Element element, Int dwords,
                        Type result) {
  const Chip &chip = k.getTarget().chip;
  Registers extended(result);
  if (result.getIntOrFloatBitWidth() == 16 &&
      chip.has(Feature::ScaledConversions) &&
      convertsInHardware(chip, element)) {
    for (int pair : llvm::seq(codecLength / 2))
      extended.append(extendPair(k, chip, element, dwords[pair / 2], pair % 2,
                                 result, Real(1)));
    return extended;
  }
  Value values = decodeCodes(k, chip, element, dwords, codecLength).get(k);
  if (!result.isBF16()) {
    extended.append(convertFloat(k, values, result));
    return extended;
  }
  // The upper halves stay where they are, so that their user can pair any.
  Registers halves(result);
  halves.append(values);
  for (int index : llvm::seq(codecLength))
    extended.append(halves, 2 * index + 1, 1);
  return extended;
}

/// Eight values, as `arith.truncf` rounds them: what is too large becomes
/// infinity or NaN. With `isInRange`, none is too large or NaN.
static Value truncate(Distributor &k, Element element, Value values,
                      bool isInRange) {
  Value codes = tile::EncodeOp::create(k, k.getDwordsType(codecLength / 4),
                                       element, values,
                                       /*exponent=*/Value(), isInRange);
  if (isInRange)
    return codes;
  const ElementInfo &info = getInfo(element);
  float place = std::ldexp(1.f, std::ilogb(info.largest) - info.mantissaBits);
  // A tie goes to the even code, which only E4M3's largest is.
  Int tie = Real(float(info.largest) + place / 2).getBits();
  Int bits = Real(k, values).getBits(), magnitude = bits & 0x7FFFFFFF;
  Int sign = bits >> 31 << 7;
  Int special = element == Element::E4M3FNUZ ? Int(0x80)
                : element == Element::E4M3
                    ? sign | 0x7F
                    : sign | select(magnitude > 0x7F800000, Int(0x7E), 0x7C);
  Int fits = element == Element::E4M3 ? magnitude <= tie : magnitude < tie;
  return packFields(
             select(fits, unpackFields(k.wrap(codes), 8, codecLength), special),
             8)
      .get(k);
}

/// In five instructions, where LLVM takes nine to keep a NaN.
static Value roundPairToBf16(Distributor &k, Value pair) {
  Int bits = Real(k, pair).getBits();
  auto round = [&](Int x) {
    return k.wrap(
        arith::AddIOp::create(k, k.i32(x), k.i32((x >> 16 & 1) + 0x7FFF)));
  };
  Int first = round(bits[0]);
  return k.i32(joinTops(k, first, round(bits[1])));
}

/// Sets the registers of `result` from those of `source`, `length` at a time.
template <typename Convert>
static void convertRuns(Distributor &k, Value source, Value result, int length,
                        Convert convert) {
  Registers from = k.get(source), to(getElementTypeOrSelf(result));
  for (int first = 0; first < from.size(); first += length) {
    int count = std::min(length, from.size() - first);
    Registers run(getElementTypeOrSelf(source)),
        made(getElementTypeOrSelf(result));
    run.append(from, first, count);
    while (run.size() < length)
      run.append(from, first, 1);
    if constexpr (std::is_same_v<decltype(convert(run)), Registers>)
      made = convert(run);
    else
      made.append(convert(run));
    to.append(made, 0, count);
  }
  k.set(result, to);
}

bool block::lowerFloatConversion(Distributor &k, Operation *op) {
  if (!isa<arith::ExtFOp, arith::TruncFOp>(op))
    return false;
  Value source = op->getOperand(0), result = op->getResult(0);
  Type type = getElementTypeOrSelf(result);
  if (std::optional<Element> element = findByteElement(source)) {
    convertRuns(k, source, result, codecLength, [&](const Registers &run) {
      return extend(k, *element, k.wrap(run.getDwords(k, 0, codecLength)),
                    type);
    });
    return true;
  }
  auto rounding = dyn_cast<arith::TruncFOp>(op);
  if (!rounding || rounding.getRoundingmode())
    return false;
  using arith::FastMathFlags;
  bool isFinite =
      bitEnumContainsAll(rounding.getFastmath().value_or(FastMathFlags::none),
                         FastMathFlags::nnan | FastMathFlags::ninf);
  if (std::optional<Element> element = findByteElement(result)) {
    convertRuns(k, source, result, codecLength, [&](const Registers &run) {
      return truncate(k, *element, run.getVector(k, 0, codecLength), isFinite);
    });
    return true;
  }
  if (!isFinite || !getElementTypeOrSelf(source).isF32() ||
      type.getIntOrFloatBitWidth() != 16)
    return false;
  // LLVM must not see the flags, or a NaN in one lane would be poison.
  bool isSlow =
      type.isBF16() && !k.getTarget().chip.has(Feature::PackedBf16Conversion);
  convertRuns(k, source, result, 2, [&](const Registers &run) {
    Value pair = run.getVector(k, 0, 2);
    return isSlow ? roundPairToBf16(k, pair) : convertFloat(k, pair, type);
  });
  return true;
}
