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

llvm::Error rocq::verifyMask(ArrayRef<uint8_t> mask, int64_t columns) {
  for (int64_t row = 0; columns && row < std::ssize(mask) / columns; ++row) {
    for (int64_t first = 0; first < columns; first += 4) {
      int64_t size = std::min<int64_t>(4, columns - first);
      int64_t marks =
          size - llvm::count(mask.slice(row * columns + first, size), 0);
      if (marks > 2)
        return llvm::createStringError(
            "the mask keeps " + Twine(marks) + " elements of row " +
            Twine(row) + ", group " + Twine(first / 4) + " (columns " +
            Twine(first) + " to " + Twine(first + size - 1) +
            "); 2:4 allows two");
    }
  }
  return llvm::Error::success();
}

namespace {

/// Four columns of a dense row, padded with zeros past its end.
struct Group {
  int64_t row;
  int64_t index;
  /// The columns that lie within the row.
  int size;
  Code zero;
  std::array<Code, 4> codes;
  /// Orders the elements by magnitude, with NaN on top. Zero for a zero.
  std::array<uint32_t, 4> ranks;
};

} // namespace

template <typename Visit>
static void forEachGroup(const HostTensorRef &tensor, Visit visit) {
  const HostType &type = tensor.type;
  assert(!type.isSparse);
  ArrayRef<float> table = getValues(type.format.element);
  RowReader reader(tensor);
  int64_t groups = getSparseGroups(type.columns);
  int64_t groupsPerBlock = reader.getBlockWidth() / 4;

  Group group{};
  for (group.row = 0; group.row < type.getAllRows(); ++group.row) {
    reader.seek(group.row);
    group.index = 0;
    for (int64_t block = 0; group.index < groups; ++block) {
      int zeroPoint = reader.getZeroPoint(block);
      group.zero = type.format.element == Element::Ternary ? 1 : zeroPoint & 15;
      int64_t end = std::min(group.index + groupsPerBlock, groups);
      for (; group.index < end; ++group.index) {
        ArrayRef<Code> codes = reader.getCodes().drop_front(4 * group.index);
        group.size = static_cast<int>(std::min<size_t>(codes.size(), 4));
        for (int i = 0; i < 4; ++i) {
          bool exists = i < group.size;
          group.codes[i] = exists ? codes[i] : group.zero;
          float value =
              exists ? table[codes[i]] - static_cast<float>(zeroPoint) : 0;
          group.ranks[i] = std::min(
              llvm::bit_cast<uint32_t>(value) & 0x7FFFFFFFU, 0x7F800001U);
        }
        visit(group);
      }
    }
  }
}

/// Stores the two highest-ranked elements of each group, once `adjust` has had
/// its say.
template <typename Adjust>
static HostTensor compress(const HostTensorRef &dense, Adjust adjust) {
  HostTensor result{{.type = dense.type,
                     .scales = dense.scales.vec(),
                     .zeroPoints = dense.zeroPoints.vec(),
                     .factor = dense.factor}};
  HostType &type = result.type;
  type.isSparse = true;
  int64_t indexBytes = getIndexBytes(type.columns);
  result.data.resize(type.getAllRows() * type.getRowBytes());
  result.indices.resize(type.getAllRows() * indexBytes);

  std::vector<Code> kept(type.getStoredColumns());
  forEachGroup(dense, [&](Group group) {
    adjust(group);
    unsigned winners = 0;
    for (int i = 0; i < 4; ++i) {
      int ahead = 0;
      for (int j = 0; j < 4; ++j)
        ahead += j < i ? group.ranks[j] >= group.ranks[i]
                       : group.ranks[j] > group.ranks[i];
      winners |= unsigned{ahead < 2} << i;
    }
    int first = llvm::countr_zero(winners);
    int second = llvm::bit_width(winners) - 1;
    kept[2 * group.index] = group.codes[first];
    kept[2 * group.index + 1] = group.codes[second];
    result.indices[group.row * indexBytes + group.index / 2] |=
        (first | second << 2) << (4 * (group.index % 2));
    if (2 * (group.index + 1) == std::ssize(kept))
      pack(kept, type.format.getBits(),
           result.data.data() + group.row * type.getRowBytes());
  });
  return result;
}

HostTensor rocq::sparsify(const HostTensorRef &tensor) {
  return compress(tensor, [](Group &) {});
}

llvm::Expected<HostTensor> rocq::sparsify(const HostTensorRef &tensor,
                                          ArrayRef<uint8_t> mask) {
  assert(std::ssize(mask) == tensor.type.getElements());
  if (llvm::Error error = verifyMask(mask, tensor.type.columns))
    return std::move(error);
  return compress(tensor, [&](Group &group) {
    int64_t first = group.row * tensor.type.columns + 4 * group.index;
    for (int i = 0; i < 4; ++i) {
      bool isMarked = i < group.size && mask[first + i];
      group.ranks[i] = isMarked;
      group.codes[i] = isMarked ? group.codes[i] : group.zero;
    }
  });
}

double rocq::measureCompliance(const HostTensorRef &tensor) {
  int64_t groups =
      tensor.type.getAllRows() * getSparseGroups(tensor.type.columns);
  if (tensor.type.isSparse || groups == 0)
    return 1;
  int64_t compliant = 0;
  forEachGroup(tensor, [&](const Group &group) {
    compliant += llvm::count(group.ranks, 0U) >= 2;
  });
  return static_cast<double>(compliant) / static_cast<double>(groups);
}
