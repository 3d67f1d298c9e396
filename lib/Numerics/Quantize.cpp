//===- Quantize.cpp - Quantizing and dequantizing on the host -------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "rocq/Numerics/Quantize.h"

#include "Numerics/Codes.h"

#include "llvm/ADT/bit.h"

#include <algorithm>
#include <cassert>
#include <cmath>

using namespace rocq;
using namespace rocq::numerics;
using llvm::ArrayRef;
using llvm::bit_cast;

HostType HostType::get(Format format, ArrayRef<int64_t> shape, bool isSparse) {
  HostType type{.format = format, .isSparse = isSparse};
  type.columns = shape.consume_back();
  if (!shape.empty())
    type.rows = shape.consume_back();
  for (int64_t extent : shape)
    type.matrices *= extent;
  return type;
}

llvm::Error rocq::verifyScaleRule(Format format, ScaleRule rule) {
  if (rule == ScaleRule::Even || format.scale == ScaleType::E8M0)
    return llvm::Error::success();
  return llvm::createStringError("the rule '" + getName(rule) +
                                 "' chooses an e8m0 scale, and " +
                                 format.str() + " has none");
}

llvm::Error rocq::verifyParts(const HostTensorRef &tensor) {
  const HostType &type = tensor.type;
  int64_t rows = type.getAllRows();
  const std::tuple<const char *, int64_t, int64_t> sizes[] = {
      {"data", tensor.data.size(), rows * type.getRowBytes()},
      {"scales", tensor.scales.size(),
       type.getBlocks() * getBytes(type.format.scale)},
      {"zero points", tensor.zeroPoints.size(),
       type.format.hasZeroPoints ? type.getBlocks() : 0},
      {"indices", tensor.indices.size(),
       type.isSparse ? rows * getIndexBytes(type.columns) : 0},
  };
  for (auto [name, actual, expected] : sizes)
    if (actual != expected)
      return llvm::createStringError("expected " + llvm::Twine(expected) +
                                     " bytes of " + name + ", but got " +
                                     llvm::Twine(actual));
  return verifyIndices(tensor.indices, type.columns);
}

namespace {

constexpr int32_t infinityBits = 0x7F800000;
/// Leaves room for a scale to round up without the product overflowing.
constexpr float largestMagnitude = 0x1.F8p127F;

/// How far a block reaches on each side of zero, as the bits of an f32. As
/// integers they order like the floats, with NaN on top.
struct Range {
  int32_t above = 0;
  int32_t below = 0;

  void include(ArrayRef<float> values) {
    Range range = *this;
    for (float value : values) {
      auto bits = bit_cast<int32_t>(value);
      range.above = std::max(range.above, bits);
      range.below = std::max(range.below, bits ^ INT32_MIN);
    }
    *this = range;
  }
  int32_t getLargestBits() const { return std::max(above, below); }
  float getLargest() const { return bit_cast<float>(getLargestBits()); }
  bool isFinite() const { return getLargestBits() < infinityBits; }
};

struct BlockScale {
  uint32_t bits = 0;
  /// Takes a value to the element's range.
  float multiplier = 1;
  uint8_t zeroPoint = 0;
};

} // namespace

static BlockScale choosePowerOfTwo(Range range, uint32_t carry, int emax) {
  uint32_t amax = range.getLargestBits();
  int exponent = amax < 1U << 23 ? 0 : static_cast<int>((amax + carry) >> 23);
  int scale = std::max(std::min(exponent, 254) - emax, 0);
  return {static_cast<uint32_t>(scale), std::ldexp(1.0F, 127 - scale)};
}

/// The least positive scale of the type that is not below `step`.
static BlockScale roundUp(float step, ScaleType type) {
  if (type == ScaleType::F16) {
    step = std::clamp(step, 0x1p-24F, 65504.0F);
    ArrayRef<float> values = getValues(Element::F16);
    uint32_t bits = encode(Element::F16, step);
    bits += values[bits] < step;
    return {bits, 1 / values[bits]};
  }
  auto bits = bit_cast<uint32_t>(std::max(step, 0x1p-126F));
  if (type == ScaleType::F32)
    return {bits, 1 / bit_cast<float>(bits)};
  bits = (bits + 0xFFFF) >> 16;
  return {bits, 1 / bit_cast<float>(bits << 16)};
}

static BlockScale chooseWithZeroPoint(Range range, ScaleType type) {
  float above = std::min(bit_cast<float>(range.above), 0x1p126F);
  float below = std::min(bit_cast<float>(range.below), 0x1p126F);
  BlockScale scale = roundUp((above + below) / 15, type);
  scale.zeroPoint = encode(Element::UInt4, below * scale.multiplier);
  return scale;
}

static float chooseFactor(ArrayRef<float> values) {
  int32_t top = 0;
  for (float value : values) {
    int32_t bits = bit_cast<int32_t>(value) & INT32_MAX;
    top = std::max(top, bits < infinityBits ? bits : 0);
  }
  return std::max(std::min(bit_cast<float>(top), largestMagnitude) / (6 * 448),
                  0x1p-117F);
}

static BlockScale chooseUnderFactor(Range range, float factor) {
  float step = std::clamp(range.getLargest() / (6 * factor), 0x1p-9F, 448.0F);
  if (step < 0x1p-6F)
    step = std::ceil(step * 512) / 512;
  uint32_t bits = encode(Element::E4M3, step);
  return {bits, 1 / (getValues(Element::E4M3)[bits] * factor)};
}

namespace {

/// Quantizes one band at a time: the rows that share their scales.
class Quantizer {
public:
  Quantizer(HostTensor &result, ScaleRule rule)
      : result(result), type(result.type), format(type.format),
        width(getBlockWidth(type)), carry(getScaleCarry(rule, format.element)),
        emax(getMaxExponent(format.element)),
        ranges(format.getScaleColumns(type.columns)), scales(ranges.size()),
        codes(type.columns) {}

  void appendBand(ArrayRef<float> values, int64_t firstRow, int64_t rows) {
    auto getRow = [&](int64_t row) {
      return values.slice((firstRow + row) * type.columns, type.columns);
    };
    if (format.isScaled()) {
      llvm::fill(ranges, Range());
      for (int64_t row = 0; row < rows; ++row)
        for (auto [block, range] : llvm::enumerate(ranges))
          range.include(getBlock(getRow(row), block));
      llvm::transform(ranges, scales.begin(),
                      [&](Range range) { return chooseScale(range); });
      appendScales();
    }
    for (int64_t row = 0; row < rows; ++row) {
      encodeRow(getRow(row));
      pack(codes, format.getBits(),
           result.data.data() + (firstRow + row) * type.getRowBytes());
    }
  }

private:
  ArrayRef<float> getBlock(ArrayRef<float> row, size_t block) const {
    return row.drop_front(block * width).take_front(width);
  }

  BlockScale chooseScale(Range range) const {
    if (!range.isFinite())
      return {getNanBits(format.scale)};
    if (format.scale == ScaleType::E8M0)
      return choosePowerOfTwo(range, carry, emax);
    if (format.hasFactor)
      return chooseUnderFactor(range, result.factor);
    if (format.hasZeroPoints)
      return chooseWithZeroPoint(range, format.scale);
    auto largest = static_cast<float>(getInfo(format.element).largest);
    return roundUp(std::min(range.getLargest(), largestMagnitude) / largest,
                   format.scale);
  }

  void appendScales() {
    int bytes = getBytes(format.scale);
    for (const BlockScale &scale : scales) {
      for (int byte = 0; byte < bytes; ++byte)
        result.scales.push_back(static_cast<uint8_t>(scale.bits >> (8 * byte)));
      if (format.hasZeroPoints)
        result.zeroPoints.push_back(scale.zeroPoint);
    }
  }

  void encodeRow(ArrayRef<float> row) {
    for (auto [block, scale] : llvm::enumerate(scales)) {
      ArrayRef<float> values = getBlock(row, block);
      Code *blockCodes = codes.data() + block * width;
      if (ranges[block].isFinite())
        encode(format.element, values, scale.multiplier, scale.zeroPoint,
               blockCodes);
      else
        std::fill_n(blockCodes, values.size(), 0);
    }
  }

  HostTensor &result;
  HostType type;
  Format format;
  int64_t width;
  uint32_t carry;
  int emax;
  std::vector<Range> ranges;
  std::vector<BlockScale> scales;
  std::vector<Code> codes;
};

} // namespace

HostTensor rocq::quantize(ArrayRef<float> values, const HostType &type,
                          ScaleRule rule) {
  assert(!type.isSparse && std::ssize(values) == type.getElements());
  const Format &format = type.format;
  HostTensor result{{.type = type}};
  result.data.resize(type.getAllRows() * type.getRowBytes());
  result.scales.reserve(type.getBlocks() * getBytes(format.scale));
  if (format.hasFactor)
    result.factor = chooseFactor(values);

  Quantizer quantizer(result, rule);
  int64_t height =
      format.blockRows == Format::whole ? type.rows : format.blockRows;
  for (int64_t matrix = 0; matrix < type.matrices; ++matrix)
    for (int64_t band = 0; band < format.getScaleRows(type.rows); ++band)
      quantizer.appendBand(values, matrix * type.rows + band * height,
                           std::min(height, type.rows - band * height));
  return result;
}

void rocq::dequantize(const HostTensorRef &tensor,
                      llvm::MutableArrayRef<float> values) {
  const HostType &type = tensor.type;
  assert(std::ssize(values) == type.getElements());
  ArrayRef<float> table = getValues(type.format.element);
  RowReader reader(tensor);
  // The kept values of a 2:4 row, before they go to their columns.
  std::vector<float> kept(type.isSparse ? type.getStoredColumns() : 0);
  int64_t width = reader.getBlockWidth() / (type.isSparse ? 2 : 1);

  for (int64_t row = 0; row < type.getAllRows(); ++row) {
    reader.seek(row);
    ArrayRef<Code> codes = reader.getCodes();
    float *columns = values.data() + row * type.columns;
    float *stored = type.isSparse ? kept.data() : columns;
    for (int64_t first = 0; first < std::ssize(codes); first += width) {
      auto zero = static_cast<float>(reader.getZeroPoint(first / width));
      float scale = reader.getScale(first / width);
      float factor = tensor.factor;
      int64_t end = std::min(first + width, std::ssize(codes));
      for (int64_t i = first; i < end; ++i)
        stored[i] = (table[codes[i]] - zero) * scale * factor;
    }
    if (!type.isSparse)
      continue;

    const uint8_t *indices =
        tensor.indices.data() + row * getIndexBytes(type.columns);
    std::fill_n(columns, type.columns, 0);
    for (int64_t i = 0; i < std::ssize(kept); ++i) {
      int64_t group = i / 2;
      int64_t column =
          4 * group + ((getNibble(indices, group) >> (2 * (i % 2))) & 3);
      if (column < type.columns)
        columns[column] = kept[i];
    }
  }
}
