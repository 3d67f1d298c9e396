//===- Widen.cpp - The half of each recipe that runs in the K loop --------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/Tile/Codecs/Decode.h"
#include "Dialect/Tile/Codecs/Recipes.h"
#include "rocq/Dialect/Tile/IR/TileOps.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace rocq;

static constexpr int64_t eachByte = 0x01010101, eachHalf = 0x00010001;

/// The bf16 pair of the upper halves of two f32s.
static Int packBf16(ImplicitLocOpBuilder &b, Int lowBits, Int highBits) {
  return permute(b, highBits, lowBits, 0x07060302);
}

namespace {
/// The recipes. Each takes the place in `packed` of its first code.
struct Widener {
  SmallVector<Int, 2> widenFour(int first);

  Int widenToI8(int first);
  Int lookUpBytes(int first);
  SmallVector<Int, 2> lookUpHalves(int first);
  std::pair<Int, int> fetchIntegerPair(int first);
  std::pair<Value, int> biasIntegerPair(int first);
  Value widenPairToF16(int first);
  Int widenPairToBf16(int first);
  Int widenCompoundPair(int first);
  std::pair<Int, Int> getTernaryTable();
  Int widenTernaryPair(int first);
  Value convertPair(int first);
  Real decodeThroughHalves(int first);
  Real decodeFour(int first);
  SmallVector<Int, 2> widenThroughF32(int first);

  Int scaleF16(Value pair);
  Real roundToBf16(Real x);
  Int roundPairToBf16(Real low, Real high);
  /// Four `bits`-wide fields of a plane, each at the bottom of a byte.
  Int getFields(int plane, int bits, int first) {
    int perDword = 32 / bits;
    return planes[plane][first / perDword] >> first % perDword / 4 * bits &
           ((1 << bits) - 1) * eachByte;
  }
  Type getWidenedType() {
    return operand.type == MatrixType::F16 ? b.getF16Type() : b.getBF16Type();
  }
  Int toDwords(Value halves) {
    return Int(b, reinterpret(b, halves, b.getI32Type()));
  }
  Value toVector(Int dword, Type element) {
    return reinterpret(b, gather(b, {dword}).get(b), element);
  }

  ImplicitLocOpBuilder &b;
  const Chip &chip;
  const OperandRoute &operand;
  ArrayRef<Int> planes;
  const PartsOf<Int> &block;
  const Format &format = operand.format;
  Int packed = planes.front();
  int bits = operand.getPackedBits();
  bool isScaled = operand.scaling == Scaling::Widening;
};
} // namespace

Int Widener::widenToI8(int first) {
  // The sign's two codes become 64 and -64.
  if (bits == 1)
    return (packed[first / 32] << (7 - first % 32 / 4) & 0x80 * eachByte) |
           0x40 * eachByte;
  if (bits == 2)
    return packed[first / 16] << (6 - first % 16 / 2) & 0xC0 * eachByte;
  Int dword = packed[first * bits / 32];
  if (bits == 4)
    return first % 8 ? dword & 0xF0 * eachByte : (dword & 15 * eachByte) << 4;
  return dword;
}

/// Four FP4 codes as FP8, or four FP6 codes as FP8 or BF8 of a smaller value.
Int Widener::lookUpBytes(int first) {
  if (format.element == Element::E2M1)
    return lookUpFp4(b, packed[first / 8], first % 8 != 0,
                     getByteFloat(b, chip, format.element));
  Int top = getFields(1, 2, first);
  return getFields(0, 4, first) | permute(b, 0, 0x90801000, top);
}

/// Applies a scale that is not a power of two to a pair of f16.
Int Widener::scaleF16(Value pair) {
  if (!isScaled || format.scale == ScaleType::E8M0)
    return toDwords(pair)[0];
  Value scale =
      format.scale == ScaleType::F16
          ? arith::BitcastOp::create(b, b.getF16Type(),
                                     resize(block.scales, 16).get(b))
          : convertFloat(b, decodeScale(b, format.scale, block.scales).get(b),
                         b.getF16Type());
  return toDwords(arith::MulFOp::create(b, pair, broadcast(b, scale, 2)))[0];
}

SmallVector<Int, 2> Widener::lookUpHalves(int first) {
  Int bytes = lookUpFp4(b, packed[first / 8], first % 8 != 0, b.getF16Type());
  auto spread = [&](int64_t selector) {
    return scaleF16(toVector(permute(b, 0, bytes, selector), b.getF16Type()));
  };
  return {spread(0x010C000C), spread(0x030C020C)};
}

/// Two biased integers, one in each half of a dword, and the bit at which they
/// start there. They end within the mantissa of an f16.
std::pair<Int, int> Widener::fetchIntegerPair(int first) {
  SmallVector<int, 2> widths = operand.getPlanes();
  auto getPlace = [&](int width) { return first % (32 / width) / 2 * width; };
  int offset = getPlace(widths[0]) % 8;
  if (getInfo(format.element).coding == Coding::Table) {
    Int bytes =
        lookUpInTable(b, format.element, packed[first / 8], offset != 0);
    return {getPlace(4) < 8 ? bytes & 0xFF * eachHalf
                            : permute(b, 0, bytes, 0x0C030C01),
            0};
  }
  // The sign's values are two apart.
  int bit = offset + (format.element == Element::Sign);
  Int fields = 0;
  for (auto [plane, width] : zip_equal(planes, widths)) {
    Int dword = plane[first * width / 32];
    int shift = getPlace(width) - bit;
    fields = fields | ((shift < 0 ? dword << -shift : dword >> shift) &
                       (((1 << width) - 1) << bit) * eachHalf);
    bit += width;
  }
  return {fields, offset};
}

/// A field at bit o of the mantissa of 2^(10 - o) adds its own value to it.
/// Gives a pair of such f16, and the power of two.
std::pair<Value, int> Widener::biasIntegerPair(int first) {
  auto [fields, offset] = fetchIntegerPair(first);
  Int exponents(b, tile::OpaqueCopyOp::create(
                       b, Int(((25 - offset) << 10) * eachHalf).get(b)));
  return {toVector(fields | exponents, b.getF16Type()), 1024 >> offset};
}

Value Widener::widenPairToF16(int first) {
  auto [biased, power] = biasIntegerPair(first);
  auto getPair = [&](float value) {
    return broadcast(b, arith::ConstantOp::create(b, b.getF16FloatAttr(value)),
                     2);
  };
  Value bias = getPair(power + getIntegerBias(format.element));
  if (format.hasZeroPoints) {
    bias = toVector(permute(b, 0x64, block.zeroPoints, 0x04000400),
                    b.getF16Type());
    if (power != 1024)
      bias = arith::SubFOp::create(b, bias, getPair(1024 - power));
  }
  return arith::SubFOp::create(b, biased, bias);
}

/// Rounds half to even, by taking `x` off 2^16 times itself, which must not
/// overflow, and seeing what that changed. RDNA issues these instructions in
/// pairs, as long as no operand is negated.
Real Widener::roundToBf16(Real x) { return fma(x, 0x1p16f, x * (1 - 0x1p16f)); }

Int Widener::roundPairToBf16(Real low, Real high) {
  if (chip.has(Feature::PackedBf16Conversion))
    return toDwords(convertFloat(b, concatenate(b, {low.get(b), high.get(b)}),
                                 b.getBF16Type()))[0];
  return packBf16(b, roundToBf16(low).getBits(), roundToBf16(high).getBits());
}

/// No step before the rounding is inexact: neither a scale nor a biased integer
/// has more than 11 bits.
Int Widener::widenPairToBf16(int first) {
  auto [biased, power] = biasIntegerPair(first);
  // LLVM would make a conversion and a sum of an FMA with a plain 1.
  Real scale = isScaled
                   ? decodeScale(b, format.scale, block.scales)
                   : Real(b, tile::OpaqueCopyOp::create(b, Real(1).get(b)));
  float bias = power + getIntegerBias(format.element);
  Real addend = -bias;
  if (format.hasZeroPoints) {
    Real zeroPoint = Real::fromSigned(block.zeroPoints);
    addend =
        isScaled ? fma(scale, addend, -zeroPoint * scale) : addend - zeroPoint;
  } else if (isScaled) {
    addend = scale * addend;
  }

  auto widen = [&](int half) {
    return fma(Real(b, vector::ExtractOp::create(b, biased, half)), scale,
               addend);
  };
  Real low = widen(0), high = widen(1);
  return isScaled ? roundPairToBf16(low, high)
                  : packBf16(b, low.getBits(), high.getBits());
}

/// A bias in the mantissa would leave no room for the minimum in the addend. So
/// the fields stay subnormal, and the scale makes up for that.
Int Widener::widenCompoundPair(int first) {
  auto [fields, offset] = fetchIntegerPair(first);
  Real scale = decodeBlockScale(b, format, block, std::ldexp(1.f, 24 - offset));
  Real addend =
      format.hasMinimums
          ? decodeBlockMinimum(b, format, block)
          : decodeBlockScale(b, format, block, -getIntegerBias(format.element));
  Value halves = toVector(fields, b.getF16Type());
  auto widen = [&](int half) {
    return fma(Real(b, vector::ExtractOp::create(b, halves, half)), scale,
               addend);
  };
  Real low = widen(0), high = widen(1);
  if (operand.type == MatrixType::BF16)
    return roundPairToBf16(low, high);
  return toDwords(
      concatenate(b, {convertFloat(b, low.get(b), b.getF16Type()),
                      convertFloat(b, high.get(b), b.getF16Type())}))[0];
}

/// The high bytes and the low bytes of 1, 2, 0 and -1, times the scale.
std::pair<Int, Int> Widener::getTernaryTable() {
  bool isF16 = operand.type == MatrixType::F16;
  if (!isScaled)
    return isF16 ? std::pair(0xBC00403C, 0u)
                 : std::pair(0xBF00403F, 0x80000080);
  Int first, second;
  if (isF16) {
    first = scaleF16(toVector(0x40003C00, b.getF16Type()));
    second = scaleF16(toVector(0xBC000000, b.getF16Type()));
  } else {
    Real one = decodeScale(b, format.scale, block.scales);
    if (format.scale != ScaleType::BF16)
      one = roundToBf16(one);
    first = packBf16(b, one.getBits(), (one + one).getBits());
    second = packBf16(b, (one * 0).getBits(), (-one).getBits());
  }
  return {permute(b, second, first, 0x07050301),
          permute(b, second, first, 0x06040200)};
}

/// The nibbles of a dword hold its first eight codes in their low bits.
Int Widener::widenTernaryPair(int first) {
  Int dword = packed[first / 16];
  int shift = first % 16 / 8 * 2, byte = first % 8 / 2;
  if (!isScaled && chip.has(Feature::ScaledConversions)) {
    // 3 * code + 2, less its last bit, is the value's code in FP4.
    auto toHalves = [&](Int bits) { return toVector(bits, b.getI16Type()); };
    Value codes = toHalves(dword >> shift & 0x33 * eachByte);
    Value tripled = arith::MulIOp::create(b, codes, toHalves(3 * eachHalf));
    Int fp4 = toDwords(
        arith::AddIOp::create(b, tripled, toHalves(0x22 * eachByte)))[0];
    return toDwords(extendPair(b, chip, Element::E2M1, fp4 & 0xEE * eachByte,
                               byte, getWidenedType(), Real(1)))[0];
  }
  // Each code selects a low byte, and then a high one.
  Int doubled = permute(b, dword >> 4, dword, 0x04040000 + byte * eachByte);
  Int toHigh(b, tile::OpaqueCopyOp::create(b, Int(0x0400 * eachHalf).get(b)));
  auto [high, low] = getTernaryTable();
  return permute(b, high, low, (doubled >> shift & 3 * eachByte) | toHigh);
}

Value Widener::convertPair(int first) {
  int perDword = 32 / bits;
  return extendPair(b, chip, format.element, packed[first / perDword],
                    first % perDword / 2, getWidenedType(),
                    isScaled && format.scale == ScaleType::E8M0
                        ? toConversionScale(block.scales)
                        : Real(1));
}

/// Four FP4 or FP6 codes. A byte of FP8 or BF8 is nearly the top of an f16.
Real Widener::decodeThroughHalves(int first) {
  bool isFp4 = format.element == Element::E2M1;
  Int bytes =
      isFp4 ? lookUpFp4(b, packed[first / 8], first % 8 != 0, b.getF16Type())
            : lookUpBytes(first);
  SmallVector<Int> pairs;
  for (int64_t selector : {0x010C000C, 0x030C020C}) {
    Int pair = permute(b, 0, bytes, selector);
    pairs.push_back(format.element == Element::E2M3
                        ? (pair & 0x8000 * eachHalf) |
                              (pair >> 1 & 0x3F80 * eachHalf)
                        : pair);
  }
  Real values(b, reinterpret(b, gather(b, pairs).get(b), b.getF16Type()));
  return isFp4 ? values : values * getHalfFactor(format.element);
}

Real Widener::decodeFour(int first) {
  auto floats = VectorType::get(4, b.getF32Type());
  if (format.getBits() == 8)
    return Real(b,
                tile::DecodeOp::create(b, floats, format.element,
                                       gather(b, {packed[first / 4]}).get(b)));
  if (!getInfo(format.element).isFloat()) {
    Value bytes = toVector(getFields(0, bits, first), b.getI8Type());
    Real codes(b, arith::UIToFPOp::create(b, floats, bytes));
    return codes - Real(getIntegerBias(format.element));
  }

  if (!hasByteFloats(chip))
    return decodeThroughHalves(first);
  Int bytes = lookUpBytes(first);
  Value low = extendPair(b, chip, format.element, bytes, 0, b.getF32Type());
  Value high = extendPair(b, chip, format.element, bytes, 1, b.getF32Type());
  Real values(b, vector::ShuffleOp::create(b, low, high, {0, 1, 2, 3}));
  return bits == 6 ? values * getFp6ByteFactor(chip, format.element) : values;
}

SmallVector<Int, 2> Widener::widenThroughF32(int first) {
  Real values = decodeFour(first);
  if (isScaled)
    values = values * decodeFiniteScale(b, format.scale, block.scales);
  if (operand.type == MatrixType::F16) {
    Int halves = toDwords(convertFloat(b, values.get(b), b.getF16Type()));
    return {halves[0], halves[1]};
  }
  Int floats = values.getBits();
  return {packBf16(b, floats[0], floats[1]), packBf16(b, floats[2], floats[3])};
}

SmallVector<Int, 2> Widener::widenFour(int first) {
  switch (operand.recipe) {
  case Recipe::IntegerToF16:
    return {scaleF16(widenPairToF16(first)),
            scaleF16(widenPairToF16(first + 2))};
  case Recipe::IntegerToBF16:
    return {widenPairToBf16(first), widenPairToBf16(first + 2)};
  case Recipe::Compound:
    return {widenCompoundPair(first), widenCompoundPair(first + 2)};
  case Recipe::Ternary:
    return {widenTernaryPair(first), widenTernaryPair(first + 2)};
  case Recipe::IntegerToI8:
    return {widenToI8(first)};
  case Recipe::ScaledConversion:
    return {scaleF16(convertPair(first)), scaleF16(convertPair(first + 2))};
  case Recipe::LookUp:
    if (operand.type == MatrixType::F16)
      return lookUpHalves(first);
    return {lookUpBytes(first)};
  case Recipe::ThroughF32:
    return widenThroughF32(first);
  default:
    llvm_unreachable("this recipe widens nothing");
  }
}

SmallVector<Int, 2> rocq::widenFour(ImplicitLocOpBuilder &b, const Chip &chip,
                                    const OperandRoute &operand,
                                    ArrayRef<Int> planes, int first,
                                    const PartsOf<Int> &block) {
  return Widener{b, chip, operand, planes, block}.widenFour(first);
}

SmallVector<Value, 2> rocq::splitF16(ImplicitLocOpBuilder &b, Value dwords) {
  Real values(b, reinterpret(b, dwords, b.getF16Type()));
  Real rest = values - Real::fromBits(values.getBits() & 0xFFFF0000);
  // A term of zero would make NaN of an infinity in the other operand, so what
  // bf16 holds whole is halved.
  Int hasRest = Real(0) < abs(rest);
  Real half = values * Real(0.5);
  SmallVector<Value, 2> terms;
  for (Real term : {values, rest}) {
    Int bits = select(hasRest, term, half).getBits();
    SmallVector<Int> pairs;
    for (int first = 0; first < bits.getLength(); first += 2)
      pairs.push_back(packBf16(b, bits[first], bits[first + 1]));
    terms.push_back(gather(b, pairs).get(b));
  }
  return terms;
}
