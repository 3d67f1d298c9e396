//===- Encode.cpp - From values to element codes --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/TileToGpu/Codec.h"

#include "mlir/Dialect/Math/IR/Math.h"

#include <cmath>

using namespace mlir;
using namespace rocq;
using namespace rocq::tile;

/// From this value on, an f32 counts in ones.
constexpr float counter = 0x1.8p23f;

namespace {
class Encoder : public Codec {
public:
  using Codec::Codec;

  Value encode(EncodeOp op);

private:
  Value extract(Value vector, int64_t index) {
    return createOrFold<vector::ExtractOp>(vector, index);
  }
  Value getPoison(Type type) { return LLVM::PoisonOp::create(*this, type); }

  Value encodeFp4(Value values, Value scale);
  Value encodeFp6(Value values, Value scale);
  Value encodeFp8(Real x, Int exponent);
  Int encodeThroughBytes(Real x);
  Int encodeFloat(Real x);
  Int encodeE2M1(Real x);
  Int encodeInteger(Real x);
  Int packCounts(Int counts);
};
} // namespace

Value Encoder::encodeFp4(Value values, Value scale) {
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

Value Encoder::encodeFp6(Value values, Value scale) {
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
Value Encoder::encodeFp8(Real x, Int exponent) {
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
Int Encoder::encodeThroughBytes(Real x) {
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
Int Encoder::encodeFloat(Real x) {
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
Int Encoder::packCounts(Int counts) {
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
Int Encoder::encodeE2M1(Real x) {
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

Int Encoder::encodeInteger(Real x) {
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

Value Encoder::encode(EncodeOp op) {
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
  if (!op.getInRange())
    x = clamp(x, element == Element::UInt4 ? 0 : -info.largest, info.largest);
  if (!info.isFloat())
    return encodeInteger(x).get(*this);
  if (element == Element::E2M1)
    return encodeE2M1(x).get(*this);
  // OCP has a NaN where FNUZ has its largest value.
  bool fitsByte = element != Element::E4M3FNUZ || isNativeByte();
  return (fitsByte ? encodeThroughBytes(x) : encodeFloat(x)).get(*this);
}

static LogicalResult lowerEncode(EncodeOp op, PatternRewriter &rewriter,
                                 const Chip &chip) {
  rewriter.replaceOp(op, Encoder(op, rewriter, chip).encode(op));
  return success();
}

void tile::populateEncodePatterns(RewritePatternSet &patterns,
                                  const Target &target) {
  addLowering(patterns, target, lowerEncode);
}
