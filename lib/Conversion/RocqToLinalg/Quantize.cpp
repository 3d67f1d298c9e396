//===- Quantize.cpp - The reference quantizer -----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The steps of docs/formats.md, written apart from the kernels that they check.
//
//===----------------------------------------------------------------------===//

#include "Conversion/RocqToLinalg/Codes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;
using namespace rocq;
using namespace rocq::reference;

constexpr int64_t infinityBits = 0x7F800000;
constexpr float mostMagnitude = 0x1.F8p127f;
/// The elements and the scales of NVFP4.
constexpr int largestE2M1 = 6, largestE4M3 = 448;

/// The code nearest to `y`.
static Int encode(Element element, Real y) {
  const ElementInfo &info = getInfo(element);
  y = clamp(y, element == Element::UInt4 ? 0 : -info.largest, info.largest);
  if (!info.isFloat()) {
    Real steps = roundEven(element == Element::MxInt8 ? y * 64 : y);
    return (element == Element::Ternary ? steps + 1 : steps).toSigned() &
           ((1 << info.bits) - 1);
  }
  // Each binade has 2^mantissaBits codes; the subnormals share the least.
  int leastBinade = 128 - info.bias;
  Int binade = max(abs(y).getBits() >> 23, leastBinade);
  Real spacing = Real::fromBits((binade - info.mantissaBits) << 23);
  Int code = ((binade - leastBinade) << info.mantissaBits) +
             roundEven(abs(y) / spacing).toSigned();
  Int sign = y.getBits() >> 31;
  if (element == Element::E4M3FNUZ)
    sign = sign & narrow(code != 0);
  return code | sign << (info.bits - 1);
}

namespace {
class Quantizer {
public:
  Quantizer(GenericBuilder &b, Value input, QuantizedType type, ScaleRule rule)
      : b(b), input(input), type(type), format(type.getFormat()), rule(rule) {}

  Parts run();
  Parts runStatically(Value scale);

private:
  /// The largest `measure(bits(x))` among the elements that `map` sends to each
  /// element of the result.
  Value findLargest(const Sizes &sizes, AffineMap map,
                    function_ref<Int(Int)> measure);
  Value findLargestOfBlocks(function_ref<Int(Int)> measure);
  Value chooseFactor();
  /// The bits of the scale of a block that is in range.
  Int chooseScale(const Index &block);
  /// What an f16, bf16 or f32 scale is rounded up from.
  Real getStep(const Index &block);
  Int roundUp(Real step);
  Real getSide(Value side, const Index &block);
  Real getReciprocal(const Index &block);
  /// Whether a block is finite, and its scale can reach it.
  Int isInRange(const Index &block);
  Int getCode(const Index &index);

  GenericBuilder &b;
  Value input;
  QuantizedType type;
  Format format;
  ScaleRule rule;
  /// For each block: the bits of its largest magnitude, and of that on each
  /// side of zero.
  Value largest, above, below;
  Unpacked result = {.format = format};
};
} // namespace

Value Quantizer::findLargest(const Sizes &sizes, AffineMap map,
                             function_ref<Int(Int)> measure) {
  return b.accumulate(
      sizes, b.getI32Type(), input,
      {b.getMultiDimIdentityMap(type.getRank()), map}, [&](ValueRange values) {
        return max(measure(Real(b, values[0]).getBits()), Int(b, values[1]))
            .get(b);
      });
}

Value Quantizer::findLargestOfBlocks(function_ref<Int(Int)> measure) {
  Sizes sizes = b.getSizes(input);
  SmallVector<AffineExpr> block(
      b.getMultiDimIdentityMap(sizes.size()).getResults());
  const int32_t extents[] = {format.blockColumns, format.blockRows};
  for (auto [size, coordinate, extent] :
       llvm::zip(llvm::reverse(sizes), llvm::reverse(block), extents)) {
    bool isWhole = extent == Format::whole;
    coordinate =
        isWhole ? b.getAffineConstantExpr(0) : coordinate.floorDiv(extent);
    size = getAsOpFoldResult(
        b.toIndex(isWhole ? 1 : ceilDiv(b.toInt(size), extent)));
  }
  return findLargest(
      sizes, AffineMap::get(sizes.size(), 0, block, b.getContext()), measure);
}

Value Quantizer::chooseFactor() {
  Sizes one = {b.getIndexAttr(1)};
  Value top = findLargest(
      one, AffineMap::get(type.getRank(), 0, b.getAffineConstantExpr(0)),
      [](Int bits) {
        Int magnitude = bits & 0x7FFFFFFF;
        return select(magnitude < infinityBits, magnitude, 0);
      });
  return b.generate(one, b.getF32Type(), [&](const Index &index) {
    Real magnitude = min(Real::fromBits(b.readInt(top, index)), mostMagnitude);
    return max(magnitude / (largestE2M1 * largestE4M3), 0x1p-117f).get(b);
  });
}

Int Quantizer::roundUp(Real step) {
  if (format.scale == ScaleType::F32)
    return max(step, 0x1p-126f).getBits();
  bool isF16 = format.scale == ScaleType::F16;
  step = max(step, isF16 ? 0x1p-24f : 0x1p-126f);
  Value nearest =
      convertFloat(b, step.get(b), isF16 ? b.getF16Type() : b.getBF16Type());
  return narrow(Int(b, arith::BitcastOp::create(b, b.getI16Type(), nearest))) +
         narrow(Real(b, nearest) < step);
}

Real Quantizer::getSide(Value side, const Index &block) {
  return Real::fromBits(b.readInt(side, block));
}

Real Quantizer::getStep(const Index &block) {
  if (format.hasZeroPoints)
    return (getSide(above, block) + getSide(below, block)) / 15;
  return min(Real::fromBits(b.readInt(largest, block)), mostMagnitude) /
         getInfo(format.element).largest;
}

Int Quantizer::isInRange(const Index &block) {
  Int bits = b.readInt(largest, block);
  Int fits = format.hasZeroPoints ? bits <= Real(0x1p126f).getBits()
                                  : bits < infinityBits;
  return format.scale == ScaleType::F16 ? fits & !(65504 < getStep(block))
                                        : fits;
}

Int Quantizer::chooseScale(const Index &block) {
  Int bits = b.readInt(largest, block);
  if (format.scale == ScaleType::E8M0) {
    int emax = getMaxExponent(format.element);
    Int binade =
        (min(bits, infinityBits) + getScaleCarry(rule, format.element)) >> 23;
    // A subnormal does not round up to the next scale.
    return select(bits < (1 << 23), 0, min(max(binade, emax), 254) - emax);
  }
  if (!format.hasFactor)
    return roundUp(getStep(block));
  Real amax = Real::fromBits(bits);
  Real step = max(amax / (largestE2M1 * Real(b, b.read(result.factor, Int(0)))),
                  0x1p-9f);
  return encode(Element::E4M3,
                select(step < 0x1p-6f, ceil(step * 512) / 512, step));
}

Real Quantizer::getReciprocal(const Index &block) {
  Real scale = getScaleValue(b, format.scale, b.read(result.scales, block));
  return 1 / (format.hasFactor ? scale * Real(b, b.read(result.factor, Int(0)))
                               : scale);
}

Int Quantizer::getCode(const Index &index) {
  Index block = getBlock(format, index);
  Real y = Real(b, b.read(input, index)) * getReciprocal(block);
  if (format.hasZeroPoints)
    y = roundEven(y) + Real::fromSigned(result.getZeroPoint(b, index));
  return select(isInRange(block), encode(format.element, y), 0);
}

Parts Quantizer::run() {
  if (!format.isScaled()) {
    Type half = getHalfType(b, format.element);
    result.codes = b.generate(b.getSizes(input), half, [&](const Index &index) {
      return convertFloat(b, Real(b, b.read(input, index)).get(b), half);
    });
    return result.pack(b);
  }

  largest = findLargestOfBlocks([](Int bits) { return bits & 0x7FFFFFFF; });
  if (format.hasZeroPoints) {
    auto ifPositive = [](Int bits) {
      return select((bits >> 31) == 0, bits, 0);
    };
    above = findLargestOfBlocks(ifPositive);
    below = findLargestOfBlocks(
        [&](Int bits) { return ifPositive(bits ^ 0x80000000); });
  }
  if (format.hasFactor && !result.factor)
    result.factor = chooseFactor();

  Sizes blocks = b.getSizes(largest);
  Type stored = type.getStorageType(StoragePart::Scales).getElementType();
  result.scales = b.generate(blocks, stored, [&](const Index &block) {
    auto number = dyn_cast<FloatType>(stored);
    int64_t nan = number ? APFloat::getQNaN(number.getFloatSemantics())
                               .bitcastToAPInt()
                               .getZExtValue()
                  : format.scale == ScaleType::E8M0 ? 0xFF
                                                    : 0x7F;
    Int bits = select(isInRange(block), chooseScale(block), nan);
    return b.createOrFold<arith::BitcastOp>(
        stored, b.toBits(bits, stored.getIntOrFloatBitWidth()));
  });
  if (format.hasZeroPoints)
    result.zeroPoints =
        b.generate(blocks, b.getI8Type(), [&](const Index &block) {
          Int zero = encode(Element::UInt4,
                            getSide(below, block) * getReciprocal(block));
          return b.toBits(select(isInRange(block), zero, 0), 8);
        });
  result.codes =
      b.generate(b.getSizes(input), b.getI32Type(),
                 [&](const Index &index) { return getCode(index).get(b); });
  return result.pack(b);
}

Parts Quantizer::runStatically(Value scale) {
  Sizes sizes = b.getSizes(input);
  auto getScale = [&] { return Real(b, b.read(scale, Int(0))); };
  if (format.hasFactor) {
    result.factor = scale;
    input = b.generate(sizes, b.getF32Type(), [&](const Index &index) {
      Real x(b, b.read(input, index)),
          most = getScale() * (largestE2M1 * largestE4M3);
      return select(most < x, most, select(x < 0 - most, 0 - most, x)).get(b);
    });
    return run();
  }
  result.scales =
      b.generate(Sizes(sizes.size(), b.getIndexAttr(1)), b.getF32Type(),
                 [&](const Index &) { return getScale().get(b); });
  int nan = format.element == Element::E4M3FNUZ ? 0x80
            : getInfo(format.element).isFloat() ? 0x7F
                                                : 0;
  result.codes = b.generate(sizes, b.getI32Type(), [&](const Index &index) {
    Real y = Real(b, b.read(input, index)) * (1 / getScale());
    return select(abs(y).getBits() > infinityBits, nan,
                  encode(format.element, y))
        .get(b);
  });
  return result.pack(b);
}

Parts reference::quantize(GenericBuilder &b, Value input, QuantizedType type,
                          ScaleRule rule, Value staticScale) {
  Quantizer quantizer(b, input, type, rule);
  return staticScale ? quantizer.runStatically(staticScale) : quantizer.run();
}
