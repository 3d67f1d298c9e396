//===- Quantizer.cpp - The arithmetic of formats, on vectors --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/Tile/Codecs/Quantizer.h"

#include "Dialect/Tile/Utils/ReduceVector.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/TypeUtilities.h"

#include <cfloat>

using namespace mlir;
using namespace rocq;

using Values = KernelBuilder::Values;

constexpr int64_t magnitudeMask = 0x7FFFFFFF;
constexpr int64_t infinityBits = 0x7F800000;
/// Keeps `largest * scale` finite, once the scale has been rounded up.
constexpr float magnitudeLimit = 0x1.F8p127f;
/// The same for each side of zero, with zero points.
constexpr float sideLimit = 0x1p126f;
constexpr float largestF16 = 65504, largestE4M3 = 448;

/// The largest element of a vector, as an unsigned integer.
static Int getLargest(KernelBuilder &k, Int vector) {
  return k.wrap(reduceVector(k, vector::CombiningKind::MAXUI, vector.get(k)));
}

/// The f32 bits of the largest magnitudes above and below zero. A float's bits
/// are largest as a signed integer on the one side, and as an unsigned one on
/// the other, so no element needs a mask, and halves are compared in pairs.
static std::pair<Int, Int> measureSides(KernelBuilder &k, Value values) {
  Type element = getElementTypeOrSelf(values);
  unsigned width = element.getIntOrFloatBitWidth();
  Value bits = reinterpret(k, values, k.getIntegerType(width));
  Int sign = Int::getConstant(int64_t(1) << (width - 1), width);
  Value top = reduceVector(k, vector::CombiningKind::MAXSI, bits);
  Int above = k.wrap(arith::MaxSIOp::create(k, top, resize(0, width).get(k)));
  Int below = max(getLargest(k, k.wrap(bits)), sign) ^ sign;
  auto widen = [&](Int magnitude) {
    if (!element.isF16())
      return narrow(magnitude) << (32 - width);
    return Real(k, arith::BitcastOp::create(k, element, magnitude.get(k)))
        .getBits();
  };
  return {widen(above), widen(below)};
}

Values rocq::measureRange(KernelBuilder &k, Value values, bool hasSides) {
  if (!hasSides && getElementTypeOrSelf(values).isF32() &&
      k.getTarget().chip.has(Feature::Maximum3)) {
    // A chain, unlike a tree, takes in two values with each instruction.
    Value magnitudes = abs(Real(k, values)).get(k);
    Value largest = vector::ExtractOp::create(k, magnitudes, 0);
    for (int64_t index = 1; index < k.wrap(values).getLength(); ++index)
      largest = arith::MaximumFOp::create(
          k, largest, vector::ExtractOp::create(k, magnitudes, index));
    return {k.i32(Real(k, largest).getBits() & magnitudeMask)};
  }
  auto [above, below] = measureSides(k, values);
  if (hasSides)
    return {k.i32(above), k.i32(below)};
  return {k.i32(max(above, below))};
}

Value rocq::measureFinite(KernelBuilder &k, Value values) {
  Int bits = Real(k, values).getBits() & magnitudeMask;
  return k.i32(getLargest(k, select(bits < infinityBits, bits, 0)));
}

Int Quantizer::roundScaleUp(Real scale) const {
  if (format.scale == ScaleType::F16) {
    scale = max(scale, 0x1p-24f);
    Value half = convertFloat(k, scale.get(k), k.getF16Type());
    Int bits = k.wrap(arith::BitcastOp::create(k, k.getI16Type(), half));
    return narrow(bits) + narrow(Real(k, half) < scale);
  }
  Int bits = max(scale, 0x1p-126f).getBits();
  return format.scale == ScaleType::BF16 ? (bits + 0xFFFF) >> 16 : bits;
}

Value Quantizer::chooseFactor(Value range) const {
  float span = getInfo(format.element).largest * largestE4M3;
  Real top = min(Real::fromBits(k.wrap(range)), magnitudeLimit);
  return max(top / span, 0x1p-117f).get(k);
}

BlockScale Quantizer::chooseScale(ValueRange range, Value factor) const {
  Int amax = k.wrap(range[0]), scale, zeroPoint;
  float largest = getInfo(format.element).largest;
  if (format.scale == ScaleType::E8M0) {
    int emax = getMaxExponent(format.element);
    Int exponent = (amax + getScaleCarry(rule, format.element)) >> 23;
    scale = max(min(exponent, 254), emax) - emax;
    // A subnormal must not round up to the next scale.
    if (emax == 0)
      scale = select(amax < (1 << 23), Int(0), scale);
  } else if (format.scale == ScaleType::E4M3) {
    Real exact = clamp(Real::fromBits(amax) / (Real(k, factor) * largest),
                       0x1p-9f, largestE4M3);
    Int bits = exact.getBits();
    // A normal scale is rounded half to even to three bits of mantissa, and its
    // bias goes from 127 to 7. A subnormal one is rounded up, in steps of 2^-9.
    Int nearest = ((bits + 0x7FFFF + (bits >> 20 & 1)) >> 20) - (120 << 3);
    scale = select(exact < 0x1p-6f, ceil(exact * 512).toSigned(), nearest);
  } else if (format.hasZeroPoints) {
    Real below = Real::fromBits(k.wrap(range[1]));
    Real span = Real::fromBits(amax) + below;
    scale = roundScaleUp(span / largest);
    zeroPoint =
        min(roundEven(below * (1 / decodeScale(k, format.scale, scale))),
            largest)
            .toSigned();
    amax = format.scale == ScaleType::F16 ? span.getBits()
                                          : max(amax, below.getBits());
  } else if (format.scale == ScaleType::F16) {
    scale = roundScaleUp(Real::fromBits(amax) / largest);
  } else {
    scale = roundScaleUp(min(Real::fromBits(amax), magnitudeLimit) / largest);
  }

  // As bits, a NaN is larger than any of these.
  float reach = format.scale == ScaleType::F16 ? largest * largestF16
                : format.hasZeroPoints         ? sideLimit
                                               : FLT_MAX;
  Int isInRange = amax <= Real(reach).getBits();
  return {select(isInRange, scale, getNanBits(format.scale)),
          format.hasZeroPoints ? select(isInRange, zeroPoint, 0) : zeroPoint,
          factor};
}

/// Whether a value, over its scale, can round past the largest element.
static bool mayBeClamped(Format format) {
  if (format.hasZeroPoints)
    return true;
  if (format.scale == ScaleType::F16)
    return false;
  // What `magnitudeLimit` lets past the largest element still rounds to it,
  // unless the steps are as fine as those of int8.
  if (format.scale == ScaleType::F32 || format.scale == ScaleType::BF16)
    return format.element == Element::Int8;
  return true;
}

QuantizedVector Quantizer::encode(Value values, const BlockScale &block,
                                  bool alwaysClamps) const {
  int length = cast<VectorType>(values.getType()).getNumElements();
  if (!format.isScaled()) {
    Type half = getHalfType(k, format.element);
    return {block, length,
            reinterpret(k, convertFloat(k, values, half), k.getI32Type())};
  }

  bool isInRange = !alwaysClamps && !mayBeClamped(format);
  Value exponent;
  if (format.scale == ScaleType::E8M0) {
    exponent = k.i32(min(block.scale, 254));
  } else {
    Real scale = decodeScale(k, format.scale, block.scale);
    if (block.factor)
      scale = scale * Real(k, block.factor);
    Real scaled = Real(k, values) * (1 / scale);
    if (format.hasZeroPoints)
      scaled = roundEven(scaled) + Real::fromSigned(block.zeroPoint);
    values = scaled.get(k);
  }
  Type dwords =
      k.getDwordsType(llvm::divideCeilSigned(length * format.getBits(), 32));
  Int codes = k.wrap(tile::EncodeOp::create(k, dwords, format.element, values,
                                            exponent, isInRange));
  return {block, length,
          select(block.scale == getNanBits(format.scale), 0, codes).get(k)};
}

Value Quantizer::decodeUnscaled(const QuantizedVector &codes) const {
  if (format.getBits() == 16) {
    Type half = getHalfType(k, format.element);
    return Real(k, reinterpret(k, codes.data, half)).get(k);
  }
  Real values(k, tile::DecodeOp::create(
                     k, VectorType::get(codes.length, k.getF32Type()),
                     format.element, codes.data));
  if (format.hasZeroPoints)
    values = values - Real::fromSigned(codes.zeroPoint);
  return values.get(k);
}

Value Quantizer::decode(const QuantizedVector &codes) const {
  Real values(k, decodeUnscaled(codes));
  if (format.isScaled())
    values = values * decodeScale(k, format.scale, codes.scale);
  if (format.hasFactor)
    values = values * Real(k, codes.factor);
  return values.get(k);
}

Value Quantizer::decode(const QuantizedVector &codes,
                        const PartsOf<Int> &block) const {
  Real values =
      Real(k, decodeUnscaled(codes)) * decodeBlockScale(k, format, block);
  return (format.hasMinimums ? values + decodeBlockMinimum(k, format, block)
                             : values)
      .get(k);
}

Value Quantizer::accumulate(Value total, const QuantizedVector &codes) const {
  Value values = decodeUnscaled(codes);
  if (!format.isScaled())
    return arith::AddFOp::create(k, total, values);
  Value scale = broadcast(k, decodeScale(k, format.scale, codes.scale).get(k),
                          codes.length);
  return math::FmaOp::create(k, values, scale, total);
}
