//===- Decode.cpp - The one decoder of formats ----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/Tile/Codecs/Decode.h"

#include "Numerics/Codes.h"
#include "rocq/Dialect/Tile/IR/TileOps.h"
#include "rocq/Planning/Route.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/ROCDLDialect.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

#include <cmath>

using namespace mlir;
using namespace rocq;

//===----------------------------------------------------------------------===//
// The chip's conversions
//===----------------------------------------------------------------------===//

bool rocq::convertsInHardware(const Chip &chip, Element element) {
  const ElementInfo &info = getInfo(element);
  if (element == Element::E4M3FNUZ)
    return chip.has(Feature::FnuzFp8);
  return info.isFloat() &&
         chip.has(info.bits == 8 ? Feature::OcpFp8
                                 : Feature::ScaledConversions);
}

FloatType rocq::getByteFloat(Builder &b, const Chip &chip, Element element) {
  bool isFnuz = chip.has(Feature::FnuzFp8);
  if (getByteType(element) == MatrixType::FP8)
    return isFnuz ? FloatType(b.getType<Float8E4M3FNUZType>())
                  : b.getType<Float8E4M3FNType>();
  return isFnuz ? FloatType(b.getType<Float8E5M2FNUZType>())
                : b.getType<Float8E5M2Type>();
}

Value rocq::extendPair(ImplicitLocOpBuilder &b, const Chip &chip,
                       Element element, Int dword, int pair, Type result,
                       std::optional<Real> scale) {
  FloatType code = element == Element::E2M1 && scale
                       ? b.getType<Float4E2M1FNType>()
                       : getByteFloat(b, chip, element);
  return tile::ExtendPairOp::create(b, VectorType::get(2, result), code,
                                    dword.get(b), pair,
                                    scale ? scale->get(b) : Value());
}

static Value convertPairs(ImplicitLocOpBuilder &b, const Chip &chip,
                          Element element, Int dwords, int64_t count) {
  int bits = getInfo(element).bits, pairsPerDword = 16 / bits;
  // FP4 has only the scaled conversion.
  auto scale = bits == 4 ? std::optional<Real>(1) : std::nullopt;
  SmallVector<Value> pairs;
  for (int64_t pair = 0; pair < count / 2; ++pair)
    pairs.push_back(extendPair(b, chip, element, dwords[pair / pairsPerDword],
                               pair % pairsPerDword, b.getF32Type(), scale));
  return concatenate(b, pairs);
}

/// FP6 is converted 32 codes at a time.
static Value convertFp6(ImplicitLocOpBuilder &b, Element element, Int dwords,
                        int64_t count) {
  auto floats = VectorType::get(32, b.getF32Type());
  Value padded =
      padWithZeros(b, dwords.get(b), llvm::alignTo(count, 32) / 16 * 3);
  Value one = Real(1).get(b);
  SmallVector<Value> pieces;
  for (int64_t first = 0; first < getLength(padded); first += 6) {
    Value six = slice(b, padded, first, 6);
    pieces.push_back(
        element == Element::E2M3
            ? Value(ROCDL::CvtScaleF32Pk32F32Fp6Op::create(b, floats, six, one))
            : ROCDL::CvtScaleF32Pk32F32Bf6Op::create(b, floats, six, one));
  }
  return slice(b, concatenate(b, pieces), 0, count);
}

//===----------------------------------------------------------------------===//
// Codes, by arithmetic
//===----------------------------------------------------------------------===//

/// The top bytes of the eight FP4 magnitudes in `type`.
static uint64_t getFp4Table(FloatType type) {
  uint64_t table = 0;
  for (auto [code, value] :
       enumerate(numerics::getValues(Element::E2M1).take_front(8))) {
    APInt bits = FloatAttr::get(type, value).getValue().bitcastToAPInt();
    table |= bits.getHiBits(8).getZExtValue() << 8 * code;
  }
  return table;
}

Int rocq::lookUpFp4(ImplicitLocOpBuilder &b, Int dword, bool isHigh,
                    FloatType type) {
  uint64_t table = getFp4Table(type);
  // FNUZ has no -0, so there the table says which codes may keep their sign.
  bool hasOneZero = isa<Float8E4M3FNUZType, Float8E5M2FNUZType>(type);
  if (hasOneZero)
    table |= 0x8080808080808000;
  Int magnitudes = permute(b, table >> 32, table & 0xFFFFFFFF,
                           dword >> (isHigh ? 4 : 0) & 0x07070707);
  Int signs = dword << (isHigh ? 0 : 4);
  return hasOneZero ? (signs | 0x7F7F7F7F) & magnitudes
                    : (signs & 0x80808080) | magnitudes;
}

static Value toHalves(ImplicitLocOpBuilder &b, ArrayRef<Int> pairs) {
  return reinterpret(b, gather(b, pairs).get(b), b.getF16Type());
}

static Real decodeE2M1(ImplicitLocOpBuilder &b, Int dwords, int64_t count) {
  SmallVector<Int> pairs;
  for (int64_t index = 0; index < count / 8; ++index) {
    Int even = lookUpFp4(b, dwords[index], /*isHigh=*/false, b.getF16Type());
    Int odd = lookUpFp4(b, dwords[index], /*isHigh=*/true, b.getF16Type());
    for (int64_t byte = 0; byte < 4; ++byte)
      pairs.push_back(permute(b, odd, even, 0x040C000C + byte * 0x01000100));
  }
  return Real(b, toHalves(b, pairs));
}

float rocq::getHalfFactor(Element element) {
  return std::ldexp(1.f, getInfo(Element::F16).bias - getInfo(element).bias);
}

static Real decodeFloat(ImplicitLocOpBuilder &b, Element element, Int codes) {
  const ElementInfo &info = getInfo(element);
  int signBit = info.bits - 1;
  Int magnitude = codes & ((1 << signBit) - 1);
  Int half = magnitude << (10 - info.mantissaBits) | codes >> signBit << 15;
  if (element == Element::E4M3FNUZ)
    half = select(codes == 0x80, Int(0x7E00), half);
  return Real(b, reinterpret(b, resize(half, 16).get(b), b.getF16Type())) *
         getHalfFactor(element);
}

/// As `decodeFloat`, for four codes at once. Only in a NaN does a carry reach
/// the top bit of the f16's exponent.
static Real decodeE4M3(ImplicitLocOpBuilder &b, Int dwords, int64_t count) {
  SmallVector<Int> pairs;
  for (int64_t index = 0; index < count / 4; ++index) {
    Int codes = dwords[index], magnitudes = codes & 0x7F7F7F7F;
    Int high = (codes & 0x80808080) | (codes >> 1 & 0x3F3F3F3F) |
               ((magnitudes + 0x01010101) >> 1 & 0x40404040);
    Int low = codes << 7 & 0x80808080;
    pairs.append(
        {permute(b, high, low, 0x05010400), permute(b, high, low, 0x07030602)});
  }
  Value halves = toHalves(b, pairs);
  Value factor = convertFloat(b, Real(getHalfFactor(Element::E4M3)).get(b),
                              b.getF16Type());
  return Real(b, arith::MulFOp::create(b, halves, broadcast(b, factor, count)));
}

int rocq::getIntegerBias(Element element) {
  float least = *llvm::min_element(numerics::getValues(element));
  // A power of two keeps its product with a scale exact.
  return llvm::PowerOf2Ceil(int(-least * (1 << getInfo(element).mantissaBits)));
}

Int rocq::lookUpInTable(ImplicitLocOpBuilder &b, Element element, Int dword,
                        bool isHigh) {
  uint32_t words[4] = {};
  for (auto [code, value] : enumerate(getInfo(element).table))
    words[code / 4] |= uint32_t(value + getIntegerBias(element))
                       << code % 4 * 8;
  int shift = isHigh ? 4 : 0;
  Int index = dword >> shift & 0x07070707;
  return permute(b, permute(b, words[3], words[2], index),
                 permute(b, words[1], words[0], index),
                 (dword >> (shift + 1) & 0x04040404) | 0x03020100);
}

static Real decodeByTable(ImplicitLocOpBuilder &b, Element element, Int dwords,
                          int64_t count) {
  SmallVector<Int> biased;
  for (int64_t index = 0; index < count; ++index)
    biased.push_back(lookUpInTable(b, element, dwords[index / 8], index % 2) >>
                         index % 8 / 2 * 8 &
                     0xFF);
  return Real::fromSigned(gather(b, biased) - getIntegerBias(element));
}

static Real decodeInteger(Element element, Int codes) {
  int bias = getIntegerBias(element);
  // Flipping the sign of two's complement adds the bias.
  Int biased = getInfo(element).coding == Coding::Signed ? codes ^ bias
               : element == Element::Sign                ? codes * 2
                                                         : codes;
  Real x = Real::fromSigned(biased - bias);
  int fractionBits = getInfo(element).mantissaBits;
  return fractionBits ? x * std::ldexp(1.f, -fractionBits) : x;
}

Real rocq::decodeCodes(ImplicitLocOpBuilder &b, const Chip &chip,
                       Element element, Int dwords, int64_t count) {
  const ElementInfo &info = getInfo(element);
  if (convertsInHardware(chip, element))
    return Real(b, info.bits == 6
                       ? convertFp6(b, element, dwords, count)
                       : convertPairs(b, chip, element, dwords, count));
  if (element == Element::E2M1)
    return decodeE2M1(b, dwords, count);
  if (element == Element::E4M3)
    return decodeE4M3(b, dwords, count);
  if (info.coding == Coding::Table)
    return decodeByTable(b, element, dwords, count);
  Int codes = unpackFields(dwords, info.bits, count);
  return info.isFloat() ? decodeFloat(b, element, codes)
                        : decodeInteger(element, codes);
}

//===----------------------------------------------------------------------===//
// Scales
//===----------------------------------------------------------------------===//

/// An E8M0 scale is the exponent field of an f32, but for its two ends. This
/// bit makes the subnormal 2^-127 of zero, and NaN of infinity.
static constexpr int64_t topMantissaBit = 1 << 22;

static Int toExponentField(Int e8m0) { return e8m0 << 23; }

Real rocq::toConversionScale(Int e8m0) {
  return Real::fromBits(toExponentField(e8m0));
}

Real rocq::decodeScale(ImplicitLocOpBuilder &b, ScaleType type, Int bits) {
  switch (type) {
  case ScaleType::None:
    return 1;
  case ScaleType::E8M0:
    return Real::fromBits(toExponentField(bits) |
                          select((bits == 0) | (bits == getNanBits(type)),
                                 Int(topMantissaBit), 0));
  case ScaleType::E4M3: {
    Value values =
        tile::DecodeOp::create(b, VectorType::get(8, b.getF32Type()),
                               Element::E4M3, gather(b, {bits, Int(0)}).get(b));
    return Real(b, vector::ExtractOp::create(b, values, 0));
  }
  case ScaleType::F16:
    return Real(b, arith::BitcastOp::create(b, b.getF16Type(),
                                            resize(bits, 16).get(b)));
  case ScaleType::BF16:
    return Real::fromBits(bits << 16);
  case ScaleType::F32:
    return Real::fromBits(bits);
  case ScaleType::I8:
    return Real(
        b, arith::SIToFPOp::create(b, b.getF32Type(), resize(bits, 8).get(b)));
  case ScaleType::U4:
    return Real::fromSigned(bits & 15);
  }
  llvm_unreachable("every scale type is handled");
}

Real rocq::decodeBlockScale(ImplicitLocOpBuilder &b, const Format &format,
                            const PartsOf<Int> &block, float factor) {
  Real shared = factor;
  if (format.superColumns != 0)
    shared = decodeScale(b, ScaleType::F16, block.superScales) * shared;
  Real own = decodeScale(b, format.scale, block.scales);
  return format.superColumns == 0 && factor == 1 ? own : own * shared;
}

Real rocq::decodeBlockMinimum(ImplicitLocOpBuilder &b, const Format &format,
                              const PartsOf<Int> &block) {
  Real own = decodeScale(b, format.scale,
                         format.scale == ScaleType::U4 ? block.scales >> 4
                                                       : block.minimums);
  return format.superColumns == 0
             ? own
             : own * decodeScale(b, ScaleType::F16, block.superMinimums);
}

Real rocq::decodeFiniteScale(ImplicitLocOpBuilder &b, ScaleType type,
                             Int bits) {
  return type == ScaleType::E8M0
             ? Real::fromBits(max(toExponentField(bits), topMantissaBit))
             : decodeScale(b, type, bits);
}
