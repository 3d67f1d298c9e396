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

/// The bf16 pair of two f32s that it holds exactly.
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
  Value widenIntegerPair(int first);
  Value convertPair(int first);
  Real decodeFour(int first);
  SmallVector<Int, 2> widenThroughF32(int first);

  Int scaleF16(Value pair);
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
    return permute(b, 0, 0x020100FF, getFields(0, 2, first));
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
Value Widener::widenIntegerPair(int first) {
  int place = first % (32 / bits) / 2 * bits, offset = place % 8;
  Int exponents(b, tile::OpaqueCopyOp::create(
                       b, Int(((25 - offset) << 10) * eachHalf).get(b)));
  Int fields = packed[first * bits / 32] >> (place - offset) &
               (((1 << bits) - 1) << offset) * eachHalf;

  auto getPair = [&](float value) {
    return broadcast(b, arith::ConstantOp::create(b, b.getF16FloatAttr(value)),
                     2);
  };
  int power = 1024 >> offset;
  Value bias = getPair(power + getIntegerBias(format.element));
  if (format.hasZeroPoints) {
    bias =
        toVector(permute(b, 0x64, block.zeroPoint, 0x04000400), b.getF16Type());
    if (offset != 0)
      bias = arith::SubFOp::create(b, bias, getPair(1024 - power));
  }
  return arith::SubFOp::create(b, toVector(fields | exponents, b.getF16Type()),
                               bias);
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
    return codes - (format.hasZeroPoints
                        ? Real::fromSigned(block.zeroPoint)
                        : Real(getIntegerBias(format.element)));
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
    return {scaleF16(widenIntegerPair(first)),
            scaleF16(widenIntegerPair(first + 2))};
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
