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
#include "mlir/Dialect/Vector/IR/VectorOps.h"

#include <cmath>

using namespace mlir;
using namespace rocq;
using namespace rocq::tile;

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
  Int encodeThroughBytes(Real x);
  Int encodeFloat(Real x);
  Int encodeInteger(Real x);

  Value decodeScaled(Int dwords);
  Value decodeBytes(Int dwords);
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

Int Codec::encodeInteger(Real x) {
  if (element == Element::MxInt8)
    x = x * 64.f;
  // At this size an f32 counts in ones, and its low bits are two's complement.
  Int codes = (x + 0x1.8p23f).getBits();
  if (element == Element::Ternary)
    codes = codes + 1;
  return packFields(codes & ((1 << info.bits) - 1), info.bits);
}

Value Codec::encode(EncodeOp op) {
  Int exponent = op.getExponent() ? Int(*this, op.getExponent()) : Int(127);
  if (hasScaledConversion()) {
    Value scale = Real::fromBits(exponent << 23).get(*this);
    return info.bits == 4 ? encodeFp4(op.getValues(), scale)
                          : encodeFp6(op.getValues(), scale);
  }

  Real x(*this, op.getValues());
  // The reciprocal of the largest scale, 2^-127, is subnormal.
  if (op.getExponent())
    x = x * Real::fromBits(max((254 - exponent) << 23, 1 << 22));
  if (!op.getInRange()) {
    float most = element == Element::Ternary ? 1 : info.largest;
    x = clamp(x, element == Element::UInt4 ? 0 : -most, most);
  }
  if (!info.isFloat())
    return encodeInteger(x).get(*this);
  // OCP has a NaN where FNUZ has its largest value.
  bool fitsByte =
      info.mantissaBits > 1 && (element != Element::E4M3FNUZ || isNativeByte());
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

/// A code is the top of an f16 with another bias, subnormals included.
Real Codec::decodeFloat(Int codes) {
  int signBit = info.bits - 1;
  Int magnitude = codes & ((1 << signBit) - 1);
  Int half = magnitude << (10 - info.mantissaBits) | codes >> signBit << 15;
  if (element == Element::E4M3)
    half = select(magnitude == 0x7F, Int(0x7E00), half);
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
