//===- HostPacking.cpp - Packs weights on the host, and back --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "rocq/Packing/HostPacking.h"

#include "Numerics/Codes.h"
#include "Packing/Panels.h"
#include "rocq/Packing/Recode.h"

#include "llvm/ADT/Sequence.h"
#include "llvm/Support/Endian.h"

#include <cmath>

using namespace llvm;
using namespace rocq;
using enum StoragePart;

namespace {
/// Reads a little-endian stream of bits, which zeros follow.
class BitReader {
public:
  explicit BitReader(ArrayRef<uint8_t> bytes) : rest(bytes) {}

  uint32_t read(int bits) {
    for (; held < bits; held += 8)
      window |= uint64_t(rest.empty() ? 0 : rest.consume_front()) << held;
    uint32_t field = window & ((uint64_t(1) << bits) - 1);
    window >>= bits;
    held -= bits;
    return field;
  }

private:
  ArrayRef<uint8_t> rest;
  uint64_t window = 0;
  int held = 0;
};

class BitWriter {
public:
  explicit BitWriter(std::vector<uint8_t> &bytes) : bytes(bytes) {}

  void write(uint32_t field, int bits) {
    window |= uint64_t(field) << held;
    for (held += bits; held >= 8; held -= 8, window >>= 8)
      bytes.push_back(window);
  }
  void finish() { write(0, -held & 7); }

private:
  std::vector<uint8_t> &bytes;
  uint64_t window = 0;
  int held = 0;
};

/// Carries one part of a tensor to the packed arrays that hold it, and back.
class PartPacker {
public:
  /// `first` numbers the first of those arrays.
  PartPacker(const Packing &packing, size_t first, const HostType &type);

  void pack(ArrayRef<uint8_t> part, uint8_t *packed,
            BitWriter &remainder) const;
  std::vector<uint8_t> unpack(const uint8_t *packed,
                              BitReader &remainder) const;

private:
  /// Calls `visit` with each packed row that holds weights, the stored row that
  /// it comes from, and whether it is the first to come from that.
  void forEachRow(function_ref<void(int64_t, int64_t, bool)> visit) const;
  uint32_t getImage(uint32_t stored) const {
    return bits > 8 ? stored : images[stored];
  }
  /// The bits that tell which stored value a packed one stands for.
  int getChoiceBits(uint32_t packed) const {
    return bit_width(preimages[packed].size() - 1);
  }
  void write(uint8_t *packed, int64_t row, ArrayRef<uint32_t> elements) const {
    for (const auto &[panels, start] : planes)
      panels.write(packed + start, row, elements);
  }
  int getSpareBits() const { return -columns * bits & 7; }
  int64_t getRowBytes() const { return divideCeil(columns * bits, 8); }

  const Packing &packing;
  const PackedArray &array;
  HostType type;
  /// With where each starts.
  SmallVector<std::pair<Panels, int64_t>, 2> planes;
  /// Of the stored part.
  int bits;
  int32_t blockRows = 1;
  int64_t columns;
  /// The packed elements of a row that each stored one gives.
  int64_t repeats = 1;
  /// For elements of up to a byte: the packed value of each stored one, and the
  /// stored values of each packed one.
  std::vector<uint8_t> images;
  std::vector<SmallVector<uint8_t>> preimages;
};
} // namespace

PartPacker::PartPacker(const Packing &packing, size_t first,
                       const HostType &type)
    : packing(packing), array(packing.arrays[first]), type(type),
      columns(type.getStoredColumns()) {
  const Format &format = type.format;
  for (auto [index, plane] : enumerate(packing.arrays))
    if (plane.part == array.part)
      planes.emplace_back(Panels(packing, plane),
                          packing.getOffset(index, type.matrices));
  StoragePart part = array.part.value_or(Data);
  PartInfo info = format.describe(part);
  bits = info.bits;
  if (isOfBlocks(part)) {
    blockRows = info.blockRows;
    columns = info.getColumns(type.columns);
    repeats = std::max(info.blockColumns / array.blockColumns, 1);
  }
  if (bits > 8)
    return;
  preimages.resize(1 << 8);
  for (uint32_t value : seq(1U << bits)) {
    bool isCleared = array.part == Scales && packing.clearsNanScales() &&
                     value == getNanBits(format.scale);
    images.push_back(array.part == Data
                         ? recode(*packing.chip, packing.route.rhs, value)
                     : isCleared ? 0
                                 : value);
    preimages[images.back()].push_back(value);
  }
}

void PartPacker::forEachRow(
    function_ref<void(int64_t, int64_t, bool)> visit) const {
  int64_t height = blockRows == Format::whole ? type.rows : blockRows;
  for (int64_t matrix : seq(type.matrices))
    for (int64_t row = 0; row < type.rows; row += array.blockRows)
      visit((matrix * packing.paddedRows + row) / array.blockRows,
            matrix * divideCeil(type.rows, height) + row / height,
            row % height == 0);
}

void PartPacker::pack(ArrayRef<uint8_t> part, uint8_t *packed,
                      BitWriter &remainder) const {
  // Padding is a stored zero, and its pairs of indices ascend.
  std::vector<uint32_t> elements(array.columns);
  for (auto [column, element] : enumerate(elements))
    element = array.part == Indices ? column % 2 : getImage(0);
  int64_t height = packing.paddedRows / array.blockRows;
  for (int64_t matrix : seq(type.matrices))
    for (int64_t row :
         seq<int64_t>(divideCeil(type.rows, array.blockRows), height))
      write(packed, matrix * height + row, elements);

  forEachRow([&](int64_t packedRow, int64_t storedRow, bool isFirst) {
    if (isFirst) {
      BitReader stored(part.slice(storedRow * getRowBytes(), getRowBytes()));
      for (int64_t column = 0; column < columns * repeats; column += repeats) {
        uint32_t value = stored.read(bits);
        uint32_t image = getImage(value);
        if (bits <= 8 && preimages[image].size() > 1)
          remainder.write(find(preimages[image], value) -
                              preimages[image].begin(),
                          getChoiceBits(image));
        elements[column] = image;
        for (int64_t i = 1; i < repeats && column + i < array.columns; ++i)
          elements[column + i] = image;
      }
      remainder.write(stored.read(getSpareBits()), getSpareBits());
    }
    write(packed, packedRow, elements);
  });
}

std::vector<uint8_t> PartPacker::unpack(const uint8_t *packed,
                                        BitReader &remainder) const {
  std::vector<uint8_t> part;
  part.reserve(getRowBytes() * (blockRows == 1 ? type.getAllRows() : 1));
  BitWriter stored(part);
  std::vector<uint32_t> elements(array.columns);
  forEachRow([&](int64_t packedRow, int64_t, bool isFirst) {
    if (!isFirst)
      return;
    fill(elements, 0);
    for (const auto &[panels, start] : planes)
      panels.read(packed + start, packedRow, elements);
    for (int64_t column : seq(columns)) {
      uint32_t image = elements[column * repeats];
      stored.write(bits > 8
                       ? image
                       : preimages[image][remainder.read(getChoiceBits(image))],
                   bits);
    }
    stored.write(remainder.read(getSpareBits()), getSpareBits());
  });
  return part;
}

static void packRowScales(const Packing &packing, const HostTensorRef &weights,
                          uint8_t *packed) {
  const HostType &type = weights.type;
  numerics::PieceReader reader(weights);
  for (int64_t row : seq(type.getAllRows())) {
    reader.seek(row, 0, 0);
    float scale = weights.getFactor();
    if (packing.route.rhs.scaling == Scaling::Epilogue)
      scale *= reader.getScale(0);
    if (packing.clearsNanScales())
      for (int64_t block : seq(type.format.getScaleColumns(type.columns)))
        if (std::isnan(reader.getScale(block)))
          scale = NAN;
    int64_t packedRow = row / type.rows * packing.paddedRows + row % type.rows;
    support::endian::write32le(packed + sizeof(float) * packedRow,
                               bit_cast<uint32_t>(scale));
  }
}

/// The bytes of a part that no array holds, which go to the remainder whole.
static int64_t getLeftBytes(const Packing &packing, const HostType &type,
                            StoragePart part) {
  bool isHeld = any_of(packing.arrays, [&](const PackedArray &array) {
    return array.part == part;
  });
  return isHeld && type.rows != 0 ? 0 : type.getBytes(part);
}

PackedWeights rocq::pack(const Packing &packing, const HostTensorRef &weights) {
  const HostType &type = weights.type;
  PackedWeights packed;
  packed.arrays.resize(packing.getBytes(type.matrices));
  BitWriter remainder(packed.remainder);
  for (auto [index, array] : enumerate(packing.arrays)) {
    uint8_t *to = packed.arrays.data();
    if (std::optional<StoragePart> part = array.part; !part)
      packRowScales(packing, weights,
                    to + packing.getOffset(index, type.matrices));
    else if (array.firstBit == 0)
      PartPacker(packing, index, type).pack(weights[*part], to, remainder);
  }
  for (StoragePart part : allParts)
    for (uint8_t byte :
         weights[part].take_front(getLeftBytes(packing, type, part)))
      remainder.write(byte, 8);
  remainder.finish();
  while (!packed.remainder.empty() && packed.remainder.back() == 0)
    packed.remainder.pop_back();
  packed.remainder.shrink_to_fit();
  return packed;
}

HostTensor rocq::unpack(const Packing &packing, int64_t matrices,
                        ArrayRef<uint8_t> arrays, ArrayRef<uint8_t> remainder) {
  HostTensor weights(packing.getType(matrices));
  const HostType &type = weights.type;
  BitReader rest(remainder);
  for (auto [index, array] : enumerate(packing.arrays))
    if (std::optional<StoragePart> part = array.part;
        part && array.firstBit == 0)
      weights[*part] =
          PartPacker(packing, index, type).unpack(arrays.data(), rest);
  for (StoragePart part : allParts)
    for (int64_t left = getLeftBytes(packing, type, part); left > 0; --left)
      weights[part].push_back(rest.read(8));
  return weights;
}
