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
  std::pair<Value, int> biasIntegerPair(int first);
  Value widenPairToF16(int first);
  Int widenPairToBf16(int first);
  std::pair<Int, Int> getTernaryTable();
  Int widenTernaryPair(int first);
  Value convertPair(int first);
  Real decodeFour(int first);
  SmallVector<Int, 2> widenThroughF32(int first);

  Int scaleF16(Value pair);
  Real roundToBf16(Real x);
  /// Four `bits`-wide fields of a plane, each at the bottom of a byte.
  Int getFields(int plane, int bits, int first) {
    int perDword = 32 / bits;
    return packed[plane + first / perDword] >> first % perDword / 4 * bits &
           ((1 << bits) - 1) * eachByte;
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
  Int packed;
  const BlockBits &block;
  const Format &format = operand.format;
  int bits = operand.getPackedBits();
  bool isScaled = operand.scaling == Scaling::Widening;
};
} // namespace

Int Widener::widenToI8(int first) {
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
  Int top = getFields(packed.getLength() * 2 / 3, 2, first);
  return getFields(0, 4, first) | permute(b, 0, 0x90801000, top);
}

/// Applies a scale that is not a power of two to a pair of f16.
Int Widener::scaleF16(Value pair) {
  if (!isScaled || format.scale == ScaleType::E8M0)
    return toDwords(pair)[0];
  Value scale =
      format.scale == ScaleType::F16
          ? arith::BitcastOp::create(b, b.getF16Type(),
                                     resize(block.scale, 16).get(b))
          : convertFloat(b, decodeScale(b, format.scale, block.scale).get(b),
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

/// A field at bit o of the mantissa of 2^(10 - o) adds its own value to it.
/// Gives a pair of such f16, and the power of two.
std::pair<Value, int> Widener::biasIntegerPair(int first) {
  int place = first % (32 / bits) / 2 * bits, offset = place % 8;
  Int exponents(b, tile::OpaqueCopyOp::create(
                       b, Int(((25 - offset) << 10) * eachHalf).get(b)));
  Int fields = packed[first * bits / 32] >> (place - offset) &
               (((1 << bits) - 1) << offset) * eachHalf;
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
    bias =
        toVector(permute(b, 0x64, block.zeroPoint, 0x04000400), b.getF16Type());
    if (power != 1024)
      bias = arith::SubFOp::create(b, bias, getPair(1024 - power));
  }
  return arith::SubFOp::create(b, biased, bias);
}

/// Rounds half to even, by adding 2^16 times `x` and taking that off again. The
/// last bit of `x` must be zero, and the sum must not overflow.
Real Widener::roundToBf16(Real x) {
  return fma(x, -0x1p16f, fma(x, 0x1p16f, x));
}

/// No step before the rounding is inexact: neither a scale nor a biased integer
/// has more than 11 bits.
Int Widener::widenPairToBf16(int first) {
  auto [biased, power] = biasIntegerPair(first);
  // LLVM would make a conversion and a sum of an FMA with a plain 1.
  Real scale = isScaled
                   ? decodeScale(b, format.scale, block.scale)
                   : Real(b, tile::OpaqueCopyOp::create(b, Real(1).get(b)));
  float bias = power + getIntegerBias(format.element);
  Real addend = -bias;
  if (format.hasZeroPoints) {
    Real zeroPoint = Real::fromSigned(block.zeroPoint);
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
  if (isScaled && chip.has(Feature::PackedBf16Conversion))
    return toDwords(convertFloat(b, concatenate(b, {low.get(b), high.get(b)}),
                                 b.getBF16Type()))[0];
  if (isScaled) {
    low = roundToBf16(low);
    high = roundToBf16(high);
  }
  return packBf16(b, low.getBits(), high.getBits());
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
    Real one = decodeScale(b, format.scale, block.scale);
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
    return toDwords(extendPair(
        b, chip, Element::E2M1, fp4 & 0xEE * eachByte, byte,
        operand.type == MatrixType::F16 ? b.getF16Type() : b.getBF16Type(),
        Real(1)))[0];
  }
  // Each code selects a low byte, and then a high one.
  Int doubled = permute(b, dword >> 4, dword, 0x04040000 + byte * eachByte);
  Int toHigh(b, tile::OpaqueCopyOp::create(b, Int(0x0400 * eachHalf).get(b)));
  auto [high, low] = getTernaryTable();
  return permute(b, high, low, (doubled >> shift & 3 * eachByte) | toHigh);
}

Value Widener::convertPair(int first) {
  int perDword = 32 / bits;
  return extendPair(
      b, chip, format.element, packed[first / perDword], first % perDword / 2,
      operand.type == MatrixType::F16 ? b.getF16Type() : b.getBF16Type(),
      isScaled && format.scale == ScaleType::E8M0
          ? toConversionScale(block.scale)
          : Real(1));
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

  Int bytes = lookUpBytes(first);
  Value low = extendPair(b, chip, format.element, bytes, 0, b.getF32Type());
  Value high = extendPair(b, chip, format.element, bytes, 1, b.getF32Type());
  Real values(b, vector::ShuffleOp::create(b, low, high, {0, 1, 2, 3}));
  return bits == 6 ? values * getFp6ByteFactor(chip, format.element) : values;
}

SmallVector<Int, 2> Widener::widenThroughF32(int first) {
  Real values = decodeFour(first);
  if (isScaled)
    values = values * decodeFiniteScale(b, format.scale, block.scale);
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
                                    const OperandRoute &operand, Int dwords,
                                    int first, const BlockBits &block) {
  return Widener{b, chip, operand, dwords, block}.widenFour(first);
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
