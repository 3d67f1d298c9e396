//===- Decode.cpp - From element codes to values --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/TileToGpu/Codec.h"

#include <cmath>

using namespace mlir;
using namespace rocq;
using namespace rocq::tile;

namespace {
class Decoder : public Codec {
public:
  using Codec::Codec;

  Value decode(Int dwords);

private:
  Value decodeScaled(Int dwords);
  Value decodeBytes(Int dwords);
  Real decodeE2M1(Int dwords);
  Real decodeE4M3(Int dwords);
  Real decodeFloat(Int codes);
  Real decodeInteger(Int codes);
};
} // namespace

Value Decoder::decodeScaled(Int dwords) {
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

Value Decoder::decodeBytes(Int dwords) {
  SmallVector<Value> pairs;
  for (int64_t half = 0; half < count / 2; ++half)
    pairs.push_back(
        call("cvt.pk.f32." + getByteName(), VectorType::get(2, getF32Type()),
             {dwords[half / 2].get(*this), Int::getBool(half % 2).get(*this)}));
  return concatenate(*this, pairs);
}

/// As an f16, each value has only a high byte, which a table gives.
Real Decoder::decodeE2M1(Int dwords) {
  auto lookUp = [&](Int nibbles) {
    return permute(*this, 0x46444240, 0x3E3C3800, nibbles & 0x07070707) |
           (nibbles << 4 & 0x80808080);
  };
  SmallVector<Int> pairs;
  for (int64_t dword = 0; dword < count / 8; ++dword) {
    Int even = lookUp(dwords[dword]), odd = lookUp(dwords[dword] >> 4);
    for (int64_t byte = 0; byte < 4; ++byte)
      pairs.push_back(
          permute(*this, odd, even, 0x040C000C + byte * 0x01000100));
  }
  return Real(
      *this, reinterpret(*this, gather(*this, pairs).get(*this), getF16Type()));
}

/// As `decodeFloat`, for four codes at once. Only in a NaN does a carry reach
/// the top bit of the f16's exponent.
Real Decoder::decodeE4M3(Int dwords) {
  SmallVector<Int> pairs;
  for (int64_t dword = 0; dword < count / 4; ++dword) {
    Int codes = dwords[dword], magnitudes = codes & 0x7F7F7F7F;
    Int high = (codes & 0x80808080) | (codes >> 1 & 0x3F3F3F3F) |
               ((magnitudes + 0x01010101) >> 1 & 0x40404040);
    Int low = codes << 7 & 0x80808080;
    pairs.append({permute(*this, high, low, 0x05010400),
                  permute(*this, high, low, 0x07030602)});
  }
  Value halves =
      reinterpret(*this, gather(*this, pairs).get(*this), getF16Type());
  Value factor = convertFloat(*this, Real(256).get(*this), getF16Type());
  return Real(*this, arith::MulFOp::create(*this, halves,
                                           broadcast(*this, factor, count)));
}

/// A code is the top of an f16 with another bias, subnormals included.
Real Decoder::decodeFloat(Int codes) {
  int signBit = info.bits - 1;
  Int magnitude = codes & ((1 << signBit) - 1);
  Int half = magnitude << (10 - info.mantissaBits) | codes >> signBit << 15;
  if (element == Element::E4M3FNUZ)
    half = select(codes == 0x80, Int(0x7E00), half);
  Real x(*this, reinterpret(*this, resize(half, 16).get(*this), getF16Type()));
  return x * std::ldexp(1.f, 15 - info.bias);
}

Real Decoder::decodeInteger(Int codes) {
  if (element == Element::UInt4)
    return Real::fromSigned(codes);
  if (element == Element::Ternary)
    return Real::fromSigned(codes - 1);
  int sign = 1 << (info.bits - 1);
  Real x = Real::fromSigned((codes ^ sign) - sign);
  return element == Element::MxInt8 ? x * 0x1p-6f : x;
}

Value Decoder::decode(Int dwords) {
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

static LogicalResult lowerDecode(DecodeOp op, PatternRewriter &rewriter,
                                 const Chip &chip) {
  Decoder decoder(op, rewriter, chip);
  rewriter.replaceOp(op, decoder.decode(Int(decoder, op.getCodes())));
  return success();
}

void tile::populateDecodePatterns(RewritePatternSet &patterns,
                                  const Target &target) {
  addLowering(patterns, target, lowerDecode);
}
