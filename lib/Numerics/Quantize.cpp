//===- Quantize.cpp - Quantizing on the host ------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "rocq/Numerics/Quantize.h"

#include "Numerics/Codes.h"

#include "llvm/ADT/bit.h"
#include "llvm/Support/Endian.h"
#include "llvm/Support/FormatVariadic.h"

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

int64_t HostType::getBytes(StoragePart part) const {
  if (part == StoragePart::Data)
    return getAllRows() * getRowBytes();
  if (part == StoragePart::Indices)
    return isSparse ? getAllRows() * getIndexBytes(columns) : 0;
  if (!format.has(part))
    return 0;
  PartInfo info = format.describe(part);
  return (isOfBlocks(part) ? matrices : 1) * info.getRows(rows) *
         info.getColumns(columns) * info.bits / 8;
}

float HostTensorRef::getFactor() const {
  return factor.empty()
             ? 1
             : bit_cast<float>(llvm::support::endian::read32le(factor.data()));
}

llvm::Error rocq::verifyParts(const HostTensorRef &tensor) {
  const HostType &type = tensor.type;
  if (type.isSparse)
    if (llvm::Error error = type.format.verifyNotReadOnly("make 2:4 of"))
      return error;
  for (StoragePart part : allParts)
    if (std::ssize(tensor[part]) != type.getBytes(part))
      return llvm::createStringError(llvm::formatv(
          "expected {0} bytes of {1}, but got {2}", type.getBytes(part),
          getName(part), tensor[part].size()));
  return verifyIndices(tensor.indices, type.columns);
}

namespace {

constexpr int32_t infinityBits = 0x7F800000;
/// Leaves room for a scale to round up without the product overflowing.
constexpr float largestMagnitude = 0x1.F8p127F;
/// The span of a block, from one side of zero to the other, is then finite.
constexpr float largestWithZeroPoint = 0x1p126F;
constexpr float largestHalf = 65504;
/// Of the elements and of the scales of a format with a factor.
constexpr float largestE2M1 = 6, largestE4M3 = 448;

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
  bool isNan = false;
};

} // namespace

static BlockScale choosePowerOfTwo(Range range, uint32_t carry, int emax) {
  uint32_t amax = range.getLargestBits();
  int exponent = amax < 1U << 23 ? 0 : static_cast<int>((amax + carry) >> 23);
  int scale = std::max(std::min(exponent, 254) - emax, 0);
  return {static_cast<uint32_t>(scale), std::ldexp(1.0F, 127 - scale)};
}

/// The least positive scale of the type that is not below `step`, if it has
/// one.
static std::optional<BlockScale> roundUp(float step, ScaleType type) {
  if (type == ScaleType::F16) {
    if (step > largestHalf)
      return std::nullopt;
    step = std::max(step, 0x1p-24F);
    ArrayRef<float> values = getValues(Element::F16);
    uint32_t bits = encode(Element::F16, step);
    bits += values[bits] < step;
    return BlockScale{bits, 1 / values[bits]};
  }
  auto bits = bit_cast<uint32_t>(std::max(step, 0x1p-126F));
  if (type == ScaleType::F32)
    return BlockScale{bits, 1 / bit_cast<float>(bits)};
  bits = (bits + 0xFFFF) >> 16;
  return BlockScale{bits, 1 / bit_cast<float>(bits << 16)};
}

static std::optional<BlockScale> chooseWithZeroPoint(Range range,
                                                     ScaleType type) {
  if (range.getLargest() > largestWithZeroPoint)
    return std::nullopt;
  auto above = bit_cast<float>(range.above);
  auto below = bit_cast<float>(range.below);
  std::optional<BlockScale> scale = roundUp((above + below) / 15, type);
  if (scale)
    scale->zeroPoint = encode(Element::UInt4, below * scale->multiplier);
  return scale;
}

static float chooseFactor(PieceSource<float> values, const HostType &type) {
  int32_t top = 0;
  forEachPiece(type, [&](int64_t row, int64_t first, int64_t columns) {
    int32_t largest = top;
    for (float value : values(row, first, columns)) {
      int32_t bits = bit_cast<int32_t>(value) & INT32_MAX;
      largest = std::max(largest, bits < infinityBits ? bits : 0);
    }
    top = largest;
  });
  return std::max(std::min(bit_cast<float>(top), largestMagnitude) /
                      (largestE2M1 * largestE4M3),
                  0x1p-117F);
}

static BlockScale chooseUnderFactor(Range range, float factor) {
  float step = std::clamp(range.getLargest() / (largestE2M1 * factor), 0x1p-9F,
                          largestE4M3);
  // Subnormal scales are coarse, so they are rounded up.
  if (step < 0x1p-6F)
    step = std::ceil(step * 512) / 512;
  uint32_t bits = encode(Element::E4M3, step);
  return {bits, 1 / (getValues(Element::E4M3)[bits] * factor)};
}

namespace {

/// A finite block that no scale of its format reaches.
struct OutOfRange {
  int64_t row;
  int64_t column;
  float largest;
};

/// Quantizes one tile at a time: the rows that share their scales, over the
/// width of a piece, or of a block if that is wider.
class Quantizer {
public:
  Quantizer(PieceSource<float> values, const HostType &type, ScaleRule rule)
      : values(values), type(type), format(type.format),
        width(getBlockWidth(format)),
        carry(getScaleCarry(rule, format.element)),
        emax(getMaxExponent(format.element)), result(type) {
    assert(!type.isSparse);
  }

  HostTensor run() {
    result.data.resize(type.getAllRows() * type.getRowBytes());
    for (StoragePart part : format.getBlockParts())
      result[part].reserve(type.getBytes(part));
    if (format.hasFactor) {
      factor = chooseFactor(values, type);
      result.factor.resize(sizeof(float));
      llvm::support::endian::write32le(result.factor.data(),
                                       bit_cast<uint32_t>(factor));
    }
    int64_t height =
        format.blockRows == Format::whole ? type.rows : format.blockRows;
    for (int64_t matrix = 0; matrix < type.matrices; ++matrix)
      for (int64_t band = 0; band < format.getScaleRows(type.rows); ++band)
        appendBand(matrix * type.rows + band * height,
                   std::min(height, type.rows - band * height));
    return std::move(result);
  }

  std::optional<OutOfRange> getFirstOutOfRange() const { return outOfRange; }

private:
  void appendBand(int64_t firstRow, int64_t rows) {
    if (format.blockColumns == Format::whole)
      return appendTile(firstRow, rows, 0, type.columns);
    for (int64_t first = 0; first < type.columns; first += pieceColumns)
      appendTile(firstRow, rows, first,
                 std::min(first + pieceColumns, type.columns));
  }

  void appendTile(int64_t firstRow, int64_t rows, int64_t begin, int64_t end) {
    scales.assign(format.getScaleColumns(end - begin), BlockScale());
    if (format.isScaled()) {
      ranges.assign(scales.size(), Range());
      forEachPiece(firstRow, rows, begin, end, [&](auto... place) {
        ArrayRef<float> piece = values(place...);
        for (auto [block, range] : llvm::enumerate(ranges))
          range.include(getBlock(piece, block));
      });
      for (int64_t block = 0; block < std::ssize(scales); ++block)
        scales[block] =
            appendScale(ranges[block], firstRow, begin + block * width);
    }
    forEachPiece(firstRow, rows, begin, end,
                 [&](auto... place) { encodePiece(place...); });
  }

  ArrayRef<float> getBlock(ArrayRef<float> piece, size_t block) const {
    return piece.drop_front(block * width).take_front(width);
  }

  std::optional<BlockScale> chooseScale(Range range) const {
    if (!range.isFinite())
      return std::nullopt;
    if (format.scale == ScaleType::E8M0)
      return choosePowerOfTwo(range, carry, emax);
    if (format.hasFactor)
      return chooseUnderFactor(range, factor);
    if (format.hasZeroPoints)
      return chooseWithZeroPoint(range, format.scale);
    auto largest = static_cast<float>(getInfo(format.element).largest);
    return roundUp(std::min(range.getLargest(), largestMagnitude) / largest,
                   format.scale);
  }

  BlockScale appendScale(Range range, int64_t row, int64_t column) {
    std::optional<BlockScale> scale = chooseScale(range);
    if (!scale) {
      scale = {.bits = getNanBits(format.scale), .isNan = true};
      if (range.isFinite() && !outOfRange)
        outOfRange = {row, column, range.getLargest()};
    }
    for (int byte = 0, bytes = getBytes(format.scale); byte < bytes; ++byte)
      result.scales.push_back(static_cast<uint8_t>(scale->bits >> (8 * byte)));
    if (format.hasZeroPoints)
      result.zeroPoints.push_back(scale->zeroPoint);
    return *scale;
  }

  void encodePiece(int64_t row, int64_t firstColumn, int64_t columns) {
    ArrayRef<float> piece = values(row, firstColumn, columns);
    codes.resize(columns);
    for (auto [index, scale] : llvm::enumerate(scales)) {
      ArrayRef<float> block = getBlock(piece, index);
      Code *blockCodes = codes.data() + index * width;
      if (scale.isNan)
        std::fill_n(blockCodes, block.size(), 0);
      else
        encode(format.element, block, scale.multiplier, scale.zeroPoint,
               blockCodes);
    }
    pack(codes, format.getBits(),
         result.data.data() + getDataOffset(type, row, firstColumn));
  }

  PieceSource<float> values;
  HostType type;
  Format format;
  int64_t width;
  uint32_t carry;
  int emax;
  HostTensor result;
  float factor = 1;
  std::optional<OutOfRange> outOfRange;
  std::vector<Range> ranges;
  std::vector<BlockScale> scales;
  std::vector<Code> codes;
};

} // namespace

HostTensor rocq::quantize(ArrayRef<float> values, const HostType &type,
                          ScaleRule rule) {
  assert(std::ssize(values) == type.getElements());
  auto slice = [&](int64_t row, int64_t first, int64_t columns) {
    return values.slice(row * type.columns + first, columns);
  };
  return Quantizer(slice, type, rule).run();
}

static std::string describeRange(Format format, float largest) {
  if (format.hasZeroPoints && largest > largestWithZeroPoint)
    return "zero points reach 2^126. Use a format without them, with a bf16 "
           "scale";
  format.scale = ScaleType::BF16;
  return "an f16 scale ends at 65504. Use a bf16 scale: " + format.str();
}

llvm::Expected<HostTensor> rocq::quantizeInRange(PieceSource<float> values,
                                                 const HostType &type,
                                                 ScaleRule rule) {
  if (llvm::Error error = type.format.verifyNotReadOnly("quantize to"))
    return error;
  Quantizer quantizer(values, type, rule);
  HostTensor result = quantizer.run();
  std::optional<OutOfRange> block = quantizer.getFirstOutOfRange();
  if (!block)
    return std::move(result);
  return llvm::createStringError(llvm::formatv(
      "the block at row {0}, column {1} reaches {2:e3}, and is out of range "
      "for {3}: {4}",
      block->row, block->column, block->largest, type.format.str(),
      describeRange(type.format, block->largest)));
}
