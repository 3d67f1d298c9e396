//===- Encode.cpp - From values to element codes --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/TileToGpu/Patterns.h"
#include "Dialect/Tile/Codecs/Decode.h"

#include "mlir/Dialect/AMDGPU/IR/AMDGPUDialect.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

#include <cmath>

using namespace mlir;
using namespace rocq;
using namespace rocq::tile;

/// The last place of this f32 is 1. So adding it to a small number rounds that,
/// and leaves the integer in the low bits.
constexpr float rounder = 0x1.8p23f;

namespace {
/// Takes the chip's own conversion if there is one for the element, and plain
/// arithmetic otherwise. All routes give the same bits.
class Encoder : public ImplicitLocOpBuilder {
public:
  Encoder(EncodeOp op, PatternRewriter &rewriter, const Chip &chip)
      : ImplicitLocOpBuilder(op.getLoc(), rewriter), chip(chip),
        element(op.getElement()), info(getInfo(element)),
        count(getLength(op.getValues())) {}

  Value encode(EncodeOp op);

private:
  Value extract(Value vector, int64_t index) {
    return createOrFold<vector::ExtractOp>(vector, index);
  }
  Value call(const Twine &name, Type result, ValueRange operands) {
    return callIntrinsic(*this, getLoc(), name, result, operands);
  }
  /// Whether the chip's 8-bit floats are this very element.
  bool isNativeByte() const {
    return info.bits == 8 && convertsInHardware(chip, element);
  }

  Value convertPairs(Value values, Type code, Value scale = {});
  Value encodeFp6(Value values, Value scale);
  Value encodeFp8(Real x, Int exponent);
  Int encodeThroughBytes(Real x);
  Int encodeFloat(Real x);
  Int encodeE2M1(Real x);
  Int encodeInteger(Real x);
  Int packCounts(Int counts);

  const Chip &chip;
  Element element;
  const ElementInfo &info;
  int64_t count;
};
} // namespace

/// Each instruction fills in one pair of a dword.
Value Encoder::convertPairs(Value values, Type code, Value scale) {
  int perDword = 32 / code.getIntOrFloatBitWidth();
  SmallVector<Value> dwords;
  for (int64_t first = 0; first < count; first += perDword) {
    Value codes =
        reinterpret(*this, LLVM::PoisonOp::create(*this, getI32Type()), code);
    for (int pair = 0; pair < perDword / 2; ++pair) {
      int64_t index = first + 2 * pair;
      if (scale)
        codes = amdgpu::PackedScaledTruncOp::create(
            *this, codes.getType(), slice(*this, values, index, 2), scale, pair,
            codes);
      else
        codes = amdgpu::PackedTrunc2xFp8Op::create(
            *this, codes.getType(), extract(values, index),
            extract(values, index + 1), pair, codes);
    }
    dwords.push_back(reinterpret(*this, codes, getI32Type()));
  }
  return concatenate(*this, dwords);
}

Value Encoder::encodeFp6(Value values, Value scale) {
  Type source = getElementTypeOrSelf(values);
  auto six = VectorType::get(6, getI32Type());
  StringRef name = element == Element::E2M3 ? "fp6" : "bf6";
  values = padWithZeros(*this, values, llvm::alignTo(count, 32));
  SmallVector<Value> pieces;
  for (int64_t first = 0; first < count; first += 32) {
    // The f32 form interleaves its two sources.
    if (source.isF32())
      pieces.push_back(call("cvt.scalef32.2xpk16." + name + ".f32", six,
                            {slice(*this, values, first, 16, 2),
                             slice(*this, values, first + 1, 16, 2), scale}));
    else
      pieces.push_back(call("cvt.scalef32.pk32." + name +
                                (source.isF16() ? ".f16" : ".bf16"),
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
  SmallVector<Value> clamped;
  for (int64_t index = 0; index < count; ++index)
    clamped.push_back(
        call("fmed3", getF32Type(),
             {extract(x.get(*this), index), least, most.get(*this)}));
  return convertPairs(concatenate(*this, clamped),
                      getByteFloat(*this, chip, element),
                      toConversionScale(exponent).get(*this));
}

/// Scaled so that their subnormals line up, an element and the chip's 8-bit
/// float with the same mantissa have the same codes for every magnitude.
Int Encoder::encodeThroughBytes(Real x) {
  int byteBias = (info.mantissaBits == 3 ? 7 : 15) + chip.has(Feature::FnuzFp8);
  Real aligned = isNativeByte() ? x : x * std::ldexp(1.f, info.bias - byteBias);
  Value values = aligned.get(*this);
  Int bytes(*this, convertPairs(values, getByteFloat(*this, chip, element)));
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

/// Packs fields that are given as the bits of `rounder + field`. Each is added
/// whole, and what the rounders add up to is taken off once.
Int Encoder::packCounts(Int counts) {
  auto base = llvm::bit_cast<uint32_t>(rounder);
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
                                           splat(rounder + start)))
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
    return packCounts((x + rounder).getBits());
  if (element == Element::Ternary)
    return packCounts((x + rounder).getBits() + 1);
  // With the sign bit flipped, no field is negative.
  int sign = 1 << (info.bits - 1);
  Int flipped = packCounts((x + (rounder + float(sign))).getBits());
  return flipped ^ packFields(gather(*this, SmallVector<Int>(count, Int(sign))),
                              info.bits);
}

Value Encoder::encode(EncodeOp op) {
  Int exponent = op.getExponent() ? Int(*this, op.getExponent()) : Int(127);
  // What is no kernel goes to another compiler, whose LLVM may let the result
  // of the FP6 conversion overlap its sources. llvm#188809.
  bool isUnsafe =
      info.bits == 6 && !op->getParentOfType<gpu::GPUFuncOp>().isKernel();
  if (info.bits < 8 && convertsInHardware(chip, element) && !isUnsafe) {
    Value scale = toConversionScale(exponent).get(*this);
    return info.bits == 4 ? convertPairs(op.getValues(),
                                         getType<Float4E2M1FNType>(), scale)
                          : encodeFp6(op.getValues(), scale);
  }

  Real x(*this, op.getValues());
  if (op.getExponent() && isNativeByte() &&
      chip.has(Feature::ScaledConversions))
    return encodeFp8(x, exponent);
  // The reciprocal of an E8M0 scale is another.
  if (op.getExponent())
    x = x * decodeFiniteScale(*this, ScaleType::E8M0, 254 - exponent);
  if (!op.getInRange())
    x = clamp(x, element == Element::UInt4 ? 0 : -info.largest, info.largest);
  if (!info.isFloat())
    return encodeInteger(x).get(*this);
  if (element == Element::E2M1)
    return encodeE2M1(x).get(*this);
  // OCP has a NaN where FNUZ has its largest value.
  bool fitsByte =
      isNativeByte() || (element != Element::E4M3FNUZ && hasByteFloats(chip));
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
