//===- Sparsify.cpp - 2:4 compression on the host -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Numerics/Codes.h"
#include "rocq/Numerics/Quantize.h"

#include "llvm/ADT/bit.h"

#include <algorithm>
#include <array>
#include <cassert>

using namespace rocq;
using namespace rocq::numerics;
using llvm::ArrayRef;
using llvm::Twine;

llvm::Error rocq::verifyIndices(ArrayRef<uint8_t> indices, int64_t columns) {
  int64_t rowBytes = getIndexBytes(columns);
  for (int64_t row = 0; rowBytes && row < std::ssize(indices) / rowBytes;
       ++row) {
    for (int64_t group = 0; group < getSparseGroups(columns); ++group) {
      unsigned nibble = getNibble(indices.data() + row * rowBytes, group);
      if ((nibble & 3) >= nibble >> 2)
        return llvm::createStringError(
            "the 2:4 indices of row " + Twine(row) + ", group " + Twine(group) +
            " are " + Twine(nibble & 3) + " and " + Twine(nibble >> 2) +
            "; the first must be less than the second");
    }
  }
  return llvm::Error::success();
}

template <typename Mark>
static llvm::Error verifyPiece(ArrayRef<Mark> marks, int64_t row,
                               int64_t firstColumn) {
  for (size_t i = 0; i < marks.size(); i += 4) {
    ArrayRef<Mark> group = marks.drop_front(i).take_front(4);
    size_t kept = group.size() - llvm::count(group, Mark());
    size_t first = firstColumn + i;
    if (kept > 2)
      return llvm::createStringError(
          "the mask keeps " + Twine(kept) + " elements of row " + Twine(row) +
          ", group " + Twine(first / 4) + " (columns " + Twine(first) + " to " +
          Twine(first + group.size() - 1) + "); 2:4 allows two");
  }
  return llvm::Error::success();
}

llvm::Error rocq::verifyMask(ArrayRef<uint8_t> mask, int64_t columns) {
  for (int64_t row = 0; columns && row < std::ssize(mask) / columns; ++row)
    if (auto error = verifyPiece(mask.slice(row * columns, columns), row, 0))
      return error;
  return llvm::Error::success();
}

llvm::Error rocq::verifyMarks(PieceSource<bool> mask, const HostType &type) {
  llvm::Error error = llvm::Error::success();
  forEachPiece(type, [&](int64_t row, int64_t first, int64_t columns) {
    if (!error)
      error = verifyPiece(mask(row, first, columns), row, first);
  });
  return error;
}

namespace {

/// Four columns of a dense row, padded with zeros past its end.
struct Group {
  /// Within the piece.
  int64_t index;
  /// The columns that lie within the row.
  int size;
  Code zero;
  std::array<Code, 4> codes;
  /// Orders the elements by magnitude, with NaN on top. Zero for a zero.
  std::array<uint32_t, 4> ranks;
};

} // namespace

/// Visits the groups of the piece at which `reader` stands.
template <typename Visit>
static void forEachGroup(const PieceReader &reader, Format format,
                         Visit visit) {
  ArrayRef<float> table = getValues(format.element);
  int64_t groups = getSparseGroups(std::ssize(reader.getCodes()));
  int64_t groupsPerBlock = getBlockWidth(format) / 4;

  Group group{};
  for (int64_t block = 0; group.index < groups; ++block) {
    int zeroPoint = reader.getZeroPoint(block);
    group.zero = format.element == Element::Ternary ? 1 : zeroPoint & 15;
    int64_t end = std::min(group.index + groupsPerBlock, groups);
    for (; group.index < end; ++group.index) {
      ArrayRef<Code> codes = reader.getCodes().drop_front(4 * group.index);
      group.size = static_cast<int>(std::min<size_t>(codes.size(), 4));
      for (int i = 0; i < 4; ++i) {
        bool exists = i < group.size;
        group.codes[i] = exists ? codes[i] : group.zero;
        float value =
            exists ? table[codes[i]] - static_cast<float>(zeroPoint) : 0;
        group.ranks[i] = std::min(llvm::bit_cast<uint32_t>(value) & 0x7FFFFFFFU,
                                  0x7F800001U);
      }
      visit(group);
    }
  }
}

/// Ranks the marked elements first, and makes the others zero.
static void rankByMarks(Group &group, ArrayRef<bool> marks) {
  for (int i = 0; i < 4; ++i) {
    bool isMarked = i < group.size && marks[4 * group.index + i];
    group.ranks[i] = isMarked;
    group.codes[i] = isMarked ? group.codes[i] : group.zero;
  }
}

/// The positions of the two highest ranks, in ascending order.
static std::pair<int, int> choosePositions(const Group &group) {
  unsigned winners = 0;
  for (int i = 0; i < 4; ++i) {
    int ahead = 0;
    for (int j = 0; j < 4; ++j)
      ahead += j < i ? group.ranks[j] >= group.ranks[i]
                     : group.ranks[j] > group.ranks[i];
    winners |= unsigned{ahead < 2} << i;
  }
  return {llvm::countr_zero(winners), llvm::bit_width(winners) - 1};
}

/// Keeps what `mask` marks, or without one the largest elements.
static HostTensor compress(const HostTensorRef &dense, PieceSource<bool> mask) {
  assert(!dense.type.isSparse);
  HostTensor result(dense.type);
  for (StoragePart part : dense.type.getParts())
    if (part != StoragePart::Data)
      result[part] = dense[part];
  HostType &type = result.type;
  type.isSparse = true;
  int64_t indexBytes = getIndexBytes(type.columns);
  result.data.resize(type.getAllRows() * type.getRowBytes());
  result.indices.resize(type.getAllRows() * indexBytes);

  PieceReader reader(dense);
  std::vector<Code> kept;
  forEachPiece(type, [&](int64_t row, int64_t column, int64_t columns) {
    reader.seek(row, column, columns);
    ArrayRef<bool> marks = mask ? mask(row, column, columns) : ArrayRef<bool>();
    uint8_t *indices =
        result.indices.data() + row * indexBytes + getIndexBytes(column);
    kept.resize(getKeptColumns(columns));
    forEachGroup(reader, type.format, [&](Group group) {
      if (mask)
        rankByMarks(group, marks);
      auto [first, second] = choosePositions(group);
      kept[2 * group.index] = group.codes[first];
      kept[2 * group.index + 1] = group.codes[second];
      indices[group.index / 2] |= (first | second << 2)
                                  << (4 * (group.index % 2));
    });
    pack(kept, type.format.getBits(),
         result.data.data() + getDataOffset(type, row, column));
  });
  return result;
}

HostTensor rocq::sparsify(const HostTensorRef &tensor) {
  return compress(tensor, nullptr);
}

llvm::Expected<HostTensor> rocq::sparsify(const HostTensorRef &tensor,
                                          PieceSource<bool> mask) {
  // A group with too few marks is filled up with the code of zero.
  if (llvm::any_of(tensor.zeroPoints, [](uint8_t zero) { return zero > 15; }))
    return llvm::createStringError(
        "pruning with a mask needs zero points from 0 to 15");
  if (llvm::Error error = verifyMarks(mask, tensor.type))
    return std::move(error);
  return compress(tensor, mask);
}

double rocq::measureCompliance(const HostTensorRef &tensor) {
  int64_t groups =
      tensor.type.getAllRows() * getSparseGroups(tensor.type.columns);
  if (tensor.type.isSparse || groups == 0)
    return 1;
  int64_t compliant = 0;
  PieceReader reader(tensor);
  forEachPiece(tensor.type, [&](int64_t row, int64_t first, int64_t columns) {
    reader.seek(row, first, columns);
    forEachGroup(reader, tensor.type.format, [&](const Group &group) {
      compliant += llvm::count(group.ranks, 0U) >= 2;
    });
  });
  return static_cast<double>(compliant) / static_cast<double>(groups);
}
