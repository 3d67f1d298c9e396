//===- Codes.cpp - Lowers encode and decode -------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Each op takes the chip's own conversion if there is one for the element, and
// plain arithmetic otherwise. All routes give the same bits.
//
//===----------------------------------------------------------------------===//

#include "Conversion/TileToGpu/Patterns.h"
#include "Dialect/Tile/Utils/Real.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

#include <cmath>

using namespace mlir;
using namespace rocq;
using namespace rocq::tile;

/// From this value on, an f32 counts in ones.
constexpr float counter = 0x1.8p23f;

namespace {

class Codec : public ImplicitLocOpBuilder {
public:
  Codec(PatternRewriter &rewriter, Location location, const Chip &chip,
        Element element, int64_t count)
      : ImplicitLocOpBuilder(location, rewriter), chip(chip), element(element),
        info(getInfo(element)), count(count) {}

  Value encode(EncodeOp op);
  Value decode(Int dwords);

private:
  Value call(const Twine &name, Type result, ValueRange operands) {
    return callIntrinsic(*this, getLoc(), name, result, operands);
  }
  Value extract(Value vector, int64_t index) {
    return createOrFold<vector::ExtractOp>(vector, index);
  }
  Value getPoison(Type type) { return LLVM::PoisonOp::create(*this, type); }
  Value pad(Value vector, int64_t length);
  Int permute(Int high, Int low, Int selector) {
    return Int(*this, PermuteOp::create(*this, getI32Type(), high.get(*this),
                                        low.get(*this), selector.get(*this)));
  }

  /// The instructions' names for the element, and for the 8-bit float with the
  /// same mantissa.
  StringRef getSmallName() const {
    return info.bits == 4 ? "fp4" : info.mantissaBits == 3 ? "fp6" : "bf6";
  }
  StringRef getByteName() const {
    return info.mantissaBits == 3 ? "fp8" : "bf8";
  }
  bool hasScaledConversion() const {
    return info.isFloat() && info.bits < 8 &&
           chip.has(Feature::ScaledConversions);
  }
  /// Whether the chip's 8-bit floats are this very element.
  bool isNativeByte() const {
    return info.isFloat() && info.bits == 8 &&
           chip.has(element == Element::E4M3FNUZ ? Feature::FnuzFp8
                                                 : Feature::OcpFp8);
  }

  Value encodeFp4(Value values, Value scale);
  Value encodeFp6(Value values, Value scale);
  Value encodeFp8(Real x, Int exponent);
  Int encodeThroughBytes(Real x);
  Int encodeFloat(Real x);
  Int encodeE2M1(Real x);
  Int encodeInteger(Real x);
  Int packCounts(Int counts);

  Value decodeScaled(Int dwords);
  Value decodeBytes(Int dwords);
  Real decodeE2M1(Int dwords);
  Real decodeE4M3(Int dwords);
  Real decodeFloat(Int codes);
  Real decodeInteger(Int codes);

  const Chip &chip;
  Element element;
  const ElementInfo &info;
  int64_t count;
};

} // namespace

Value Codec::pad(Value vector, int64_t length) {
  auto type = cast<VectorType>(vector.getType());
  if (type.getNumElements() == length)
    return vector;
  auto rest =
      VectorType::get(length - type.getNumElements(), type.getElementType());
  Value zeros = arith::ConstantOp::create(*this, getZeroAttr(rest));
  return concatenate(*this, {vector, zeros});
}

static StringRef getFloatName(Type type) {
  return type.isF32() ? "f32" : type.isF16() ? "f16" : "bf16";
}

Value Codec::encodeFp4(Value values, Value scale) {
  Type source = getElementTypeOrSelf(values);
  SmallVector<Value> dwords;
  for (int64_t first = 0; first < count; first += 2) {
    int64_t byte = first / 2 % 4;
    if (byte == 0)
      dwords.push_back(getPoison(getI32Type()));
    SmallVector<Value> operands{dwords.back()};
    if (source.isF32())
      operands.append({extract(values, first), extract(values, first + 1)});
    else
      operands.push_back(slice(*this, values, first, 2));
    operands.append({scale, Int(byte).get(*this)});
    dwords.back() = call("cvt.scalef32.pk.fp4." + getFloatName(source),
                         getI32Type(), operands);
  }
  return concatenate(*this, dwords);
}

Value Codec::encodeFp6(Value values, Value scale) {
  Type source = getElementTypeOrSelf(values);
  auto six = VectorType::get(6, getI32Type());
  values = pad(values, llvm::alignTo(count, 32));
  SmallVector<Value> pieces;
  for (int64_t first = 0; first < count; first += 32) {
    // The f32 form interleaves its two sources.
    if (source.isF32())
      pieces.push_back(call("cvt.scalef32.2xpk16." + getSmallName() + ".f32",
                            six,
                            {slice(*this, values, first, 16, 2),
                             slice(*this, values, first + 1, 16, 2), scale}));
    else
      pieces.push_back(call("cvt.scalef32.pk32." + getSmallName() + "." +
                                getFloatName(source),
                            six, {slice(*this, values, first, 32), scale}));
  }
  return slice(*this, concatenate(*this, pieces), 0,
               llvm::divideCeilSigned(count * 6, 32));
}

/// Unlike the narrower ones, this conversion does not saturate.
Value Codec::encodeFp8(Real x, Int exponent) {
  constexpr int64_t largestFloat = 0x7F7FFFFF;
  Int mostAtZero = Real(std::ldexp(info.largest, -127)).getBits();
  Real most = Real::fromBits(min(mostAtZero + (exponent << 23), largestFloat));
  Value least = (most * -1).get(*this);
  // LLVM makes one instruction of a clamp only between constants.
  auto getClamped = [&](int64_t index) {
    return call("fmed3", getF32Type(),
                {extract(x.get(*this), index), least, most.get(*this)});
  };
  Value scale = Real::fromBits(exponent << 23).get(*this);
  auto halves = VectorType::get(2, getI16Type());
  SmallVector<Value> dwords;
  for (int64_t first = 0; first < count; first += 4) {
    Value dword = getPoison(halves);
    for (int64_t half : {0, 1})
      dword = call("cvt.scalef32.pk." + getByteName() + ".f32", halves,
                   {dword, getClamped(first + 2 * half),
                    getClamped(first + 2 * half + 1), scale,
                    Int::getBool(half).get(*this)});
    dwords.push_back(reinterpret(*this, dword, getI32Type()));
  }
  return concatenate(*this, dwords);
}

/// Scaled so that their subnormals line up, an element and the chip's 8-bit
/// float with the same mantissa have the same codes for every magnitude.
Int Codec::encodeThroughBytes(Real x) {
  int byteBias = (info.mantissaBits == 3 ? 7 : 15) + chip.has(Feature::FnuzFp8);
  Real aligned = isNativeByte() ? x : x * std::ldexp(1.f, info.bias - byteBias);
  Value values = aligned.get(*this);
  SmallVector<Value> dwords;
  for (int64_t first = 0; first < count; first += 2) {
    bool high = first % 4 != 0;
    if (!high)
      dwords.push_back(getPoison(getI32Type()));
    dwords.back() = call("cvt.pk." + getByteName() + ".f32", getI32Type(),
                         {extract(values, first), extract(values, first + 1),
                          dwords.back(), Int::getBool(high).get(*this)});
  }
  Int bytes(*this, concatenate(*this, dwords));
  if (isNativeByte())
    return bytes;

  // FNUZ drops the sign of zero.
  Int signs = bytes;
  if (chip.has(Feature::FnuzFp8)) {
    Value tops = slice(*this, reinterpret(*this, values, getI8Type()), 3, count,
                       /*stride=*/4);
    signs = Int(*this, reinterpret(*this, tops, getI32Type()));
  }
  bytes = (bytes & 0x7F7F7F7F) | (signs & 0x80808080) >> (8 - info.bits);
  return info.bits == 8 ? bytes
                        : packFields(unpackFields(bytes, 8, count), info.bits);
}

/// Adding a power of two whose last place is the element's rounds a magnitude,
/// and leaves it in the low bits, counted in such places.
Int Codec::encodeFloat(Real x) {
  int dropped = 23 - info.mantissaBits;
  int64_t leastNormal = (128 - info.bias) << 23;
  Int binade = max(x.getBits() & 0x7F800000, leastNormal);
  Int power = binade + (dropped << 23);
  Int places = (abs(x) + Real::fromBits(power)).getBits() - power;
  Int magnitude = places + ((binade - leastNormal) >> dropped);
  Int sign = x.getBits() >> 31 << (info.bits - 1);
  if (element == Element::E4M3FNUZ)
    sign = select(magnitude == 0, Int(0), sign);
  return packFields(magnitude | sign, info.bits);
}

/// Packs fields that are given as the bits of `counter + field`. Each is added
/// whole, and what the counters add up to is taken off once.
Int Codec::packCounts(Int counts) {
  auto base = llvm::bit_cast<uint32_t>(counter);
  SmallVector<Int> dwords(llvm::divideCeilSigned(count * info.bits, 32));
  SmallVector<uint32_t> excesses(dwords.size());
  for (int64_t index = 0; index < count; ++index) {
    int64_t dword = index * info.bits / 32, shift = index * info.bits % 32;
    Value shifted = (counts[index] << shift).get(*this);
    dwords[dword] = Int(
        *this, createOrFold<arith::AddIOp>(shifted, dwords[dword].get(*this)));
    excesses[dword] += base << shift;
    if (shift + info.bits > 32)
      dwords[dword + 1] = (counts[index] & 0xFF) >> (32 - shift);
  }
  for (auto [dword, excess] : llvm::zip(dwords, excesses))
    dword = dword - excess;
  return gather(*this, dwords);
}

/// The code of a magnitude is the lowest of three lines, rounded.
Int Codec::encodeE2M1(Real x) {
  Value magnitude = abs(x).get(*this);
  auto line = [&](float slope, float start) {
    auto splat = [&](Real y) { return broadcast(*this, y.get(*this), count); };
    return Real(*this, math::FmaOp::create(*this, magnitude, splat(slope),
                                           splat(counter + start)))
        .getBits();
  };
  Int magnitudes = packCounts(min(min(line(2, 0), line(1, 2)), line(0.5, 4)));

  Int bits = x.getBits();
  SmallVector<Int> tops(count / 8);
  for (int64_t index = count - 1; index >= 0; --index) {
    Int &top = tops[index / 8];
    top = Int(*this,
              LLVM::FshlOp::create(*this, top.get(*this),
                                   bits[index].get(*this), Int(4).get(*this)));
  }
  return magnitudes | (gather(*this, tops) & 0x88888888);
}

Int Codec::encodeInteger(Real x) {
  if (element == Element::MxInt8)
    x = x * 64.f;
  if (element == Element::UInt4)
    return packCounts((x + counter).getBits());
  if (element == Element::Ternary)
    return packCounts((x + counter).getBits() + 1);
  // With the sign bit flipped, no field is negative.
  int sign = 1 << (info.bits - 1);
  Int flipped = packCounts((x + (counter + float(sign))).getBits());
  return flipped ^ packFields(gather(*this, SmallVector<Int>(count, Int(sign))),
                              info.bits);
}

Value Codec::encode(EncodeOp op) {
  Int exponent = op.getExponent() ? Int(*this, op.getExponent()) : Int(127);
  if (hasScaledConversion()) {
    Value scale = Real::fromBits(exponent << 23).get(*this);
    return info.bits == 4 ? encodeFp4(op.getValues(), scale)
                          : encodeFp6(op.getValues(), scale);
  }

  Real x(*this, op.getValues());
  if (op.getExponent() && isNativeByte() &&
      chip.has(Feature::ScaledConversions))
    return encodeFp8(x, exponent);
  // The reciprocal of the largest scale, 2^-127, is subnormal.
  if (op.getExponent())
    x = x * Real::fromBits(max((254 - exponent) << 23, 1 << 22));
  if (!op.getInRange()) {
    float most = element == Element::Ternary ? 1 : info.largest;
    x = clamp(x, element == Element::UInt4 ? 0 : -most, most);
  }
  if (!info.isFloat())
    return encodeInteger(x).get(*this);
  if (element == Element::E2M1)
    return encodeE2M1(x).get(*this);
  // OCP has a NaN where FNUZ has its largest value.
  bool fitsByte = element != Element::E4M3FNUZ || isNativeByte();
  return (fitsByte ? encodeThroughBytes(x) : encodeFloat(x)).get(*this);
}

Value Codec::decodeScaled(Int dwords) {
  Value one = Real(1).get(*this);
  SmallVector<Value> pieces;
  if (info.bits == 4) {
    for (int64_t byte = 0; byte < count / 2; ++byte)
      pieces.push_back(
          call("cvt.scalef32.pk.f32.fp4", VectorType::get(2, getF32Type()),
               {dwords[byte / 4].get(*this), one, Int(byte % 4).get(*this)}));
    return concatenate(*this, pieces);
  }
  int64_t groups = llvm::divideCeilSigned(count, 32);
  Value padded = pad(dwords.get(*this), groups * 6);
  for (int64_t group = 0; group < groups; ++group)
    pieces.push_back(call("cvt.scalef32.pk32.f32." + getSmallName(),
                          VectorType::get(32, getF32Type()),
                          {slice(*this, padded, group * 6, 6), one}));
  return slice(*this, concatenate(*this, pieces), 0, count);
}

Value Codec::decodeBytes(Int dwords) {
  SmallVector<Value> pairs;
  for (int64_t half = 0; half < count / 2; ++half)
    pairs.push_back(
        call("cvt.pk.f32." + getByteName(), VectorType::get(2, getF32Type()),
             {dwords[half / 2].get(*this), Int::getBool(half % 2).get(*this)}));
  return concatenate(*this, pairs);
}

/// As an f16, each value has only a high byte, which a table gives.
Real Codec::decodeE2M1(Int dwords) {
  auto lookUp = [&](Int nibbles) {
    return permute(0x46444240, 0x3E3C3800, nibbles & 0x07070707) |
           (nibbles << 4 & 0x80808080);
  };
  SmallVector<Int> pairs;
  for (int64_t dword = 0; dword < count / 8; ++dword) {
    Int even = lookUp(dwords[dword]), odd = lookUp(dwords[dword] >> 4);
    for (int64_t byte = 0; byte < 4; ++byte)
      pairs.push_back(permute(odd, even, 0x040C000C + byte * 0x01000100));
  }
  return Real(
      *this, reinterpret(*this, gather(*this, pairs).get(*this), getF16Type()));
}

/// As `decodeFloat`, for four codes at once. Only in a NaN does a carry reach
/// the top bit of the f16's exponent.
Real Codec::decodeE4M3(Int dwords) {
  SmallVector<Int> pairs;
  for (int64_t dword = 0; dword < count / 4; ++dword) {
    Int codes = dwords[dword], magnitudes = codes & 0x7F7F7F7F;
    Int high = (codes & 0x80808080) | (codes >> 1 & 0x3F3F3F3F) |
               ((magnitudes + 0x01010101) >> 1 & 0x40404040);
    Int low = codes << 7 & 0x80808080;
    pairs.append(
        {permute(high, low, 0x05010400), permute(high, low, 0x07030602)});
  }
  Value halves =
      reinterpret(*this, gather(*this, pairs).get(*this), getF16Type());
  Value factor = convertFloat(*this, Real(256).get(*this), getF16Type());
  return Real(*this, arith::MulFOp::create(*this, halves,
                                           broadcast(*this, factor, count)));
}

/// A code is the top of an f16 with another bias, subnormals included.
Real Codec::decodeFloat(Int codes) {
  int signBit = info.bits - 1;
  Int magnitude = codes & ((1 << signBit) - 1);
  Int half = magnitude << (10 - info.mantissaBits) | codes >> signBit << 15;
  if (element == Element::E4M3FNUZ)
    half = select(codes == 0x80, Int(0x7E00), half);
  Real x(*this, reinterpret(*this, resize(half, 16).get(*this), getF16Type()));
  return x * std::ldexp(1.f, 15 - info.bias);
}

Real Codec::decodeInteger(Int codes) {
  if (element == Element::UInt4)
    return Real::fromSigned(codes);
  if (element == Element::Ternary)
    return Real::fromSigned(codes - 1);
  int sign = 1 << (info.bits - 1);
  Real x = Real::fromSigned((codes ^ sign) - sign);
  return element == Element::MxInt8 ? x * 0x1p-6f : x;
}

Value Codec::decode(Int dwords) {
  if (hasScaledConversion())
    return decodeScaled(dwords);
  if (isNativeByte())
    return decodeBytes(dwords);
  if (element == Element::E2M1)
    return decodeE2M1(dwords).get(*this);
  if (element == Element::E4M3)
    return decodeE4M3(dwords).get(*this);
  Int codes = unpackFields(dwords, info.bits, count);
  return (info.isFloat() ? decodeFloat(codes) : decodeInteger(codes))
      .get(*this);
}

static LogicalResult lowerEncode(EncodeOp op, PatternRewriter &rewriter,
                                 const Chip &chip) {
  Codec codec(rewriter, op.getLoc(), chip, op.getElement(),
              op.getValues().getType().getNumElements());
  rewriter.replaceOp(op, codec.encode(op));
  return success();
}

static LogicalResult lowerDecode(DecodeOp op, PatternRewriter &rewriter,
                                 const Chip &chip) {
  Codec codec(rewriter, op.getLoc(), chip, op.getElement(),
              op.getValues().getType().getNumElements());
  rewriter.replaceOp(op, codec.decode(Int(codec, op.getCodes())));
  return success();
}

void tile::populateCodePatterns(RewritePatternSet &patterns,
                                const Target &target) {
  addLowering(patterns, target, lowerEncode);
  addLowering(patterns, target, lowerDecode);
}
