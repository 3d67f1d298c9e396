//===- Scan.h - The rules about a buffer's contents -------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The host and the kernels of Scan.clcpp both compile this file, so it uses no
// library.
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_RUNTIME_SCAN_H
#define ROCQ_RUNTIME_SCAN_H

#include <stdint.h> // NOLINT(modernize-deprecated-headers)

namespace rocq::runtime {

/// What one item of a buffer counts against its check, and how it is reported.
struct Fault {
  uint64_t cost = 0;
  /// Of 2:4, the row; else the element. The least is reported.
  uint32_t place = 0;
  /// Of 2:4, the group above a nibble that tells what it holds; else the value.
  uint32_t detail = 0;

  /// Never 0, and greater for an earlier place.
  uint64_t pack() const { return ~(uint64_t(place) << 32 | detail); }
  static Fault unpack(uint64_t word) {
    return {1, uint32_t(~word >> 32), uint32_t(~word)};
  }
};

/// One of the plan's checks with its sizes worked out. The buffer is rows of
/// items: groups of four columns for 2:4, and else integers. The check fails if
/// the costs of all items add up to more than it tolerates.
struct Scan {
  /// As `Plan::Check::Kind`.
  enum Kind : uint8_t { Mask, Indices, Compliance, Counts, Gather };
  /// The place of a count that is wrong only in the sum.
  static constexpr uint32_t nowhere = UINT32_MAX;

  uint32_t kind = Mask;
  uint32_t rows = 0, columns = 0;
  /// What each column takes.
  uint32_t bits = 0;
  /// Of a gather.
  uint32_t bound = 0;
  /// Of compliance: a code is worth nothing if its `magnitude` bits equal
  /// `zero`.
  uint32_t magnitude = 0, zero = 0;
  /// Or equal their zero point, if these are not 0: the extent of its block,
  /// and the rows of a matrix.
  uint32_t blockRows = 0, blockColumns = 0, height = 0;

  uint64_t rowBytes() const { return (uint64_t(columns) * bits + 7) / 8; }
  uint32_t items() const { return kind < Counts ? (columns + 3) / 4 : columns; }

  uint64_t zeroPointAt(uint32_t row, uint32_t column) const {
    uint32_t down = (height - 1) / blockRows + 1;
    uint32_t across = (columns - 1) / blockColumns + 1;
    uint64_t blockRow = row / height * down + row % height / blockRows;
    return blockRow * across + column / blockColumns;
  }

  Fault inspect(const uint8_t *data, const uint8_t *zeroPoints, uint32_t row,
                uint32_t item) const {
    data += row * rowBytes();
    if (kind >= Counts) {
      uint64_t element = uint64_t(row) * columns + item;
      return inspectInteger(read(data, item),
                            element < nowhere ? element : nowhere - 1);
    }
    if (kind == Indices) {
      uint32_t nibble = data[item / 2] >> item % 2 * 4 & 15;
      return {(nibble & 3) >= nibble >> 2, row, item << 4 | nibble};
    }
    uint32_t first = 4 * item, others = 0;
    uint32_t nothing = blockRows ? zeroPoints[zeroPointAt(row, first)] : zero;
    for (uint32_t column = first; column < first + 4 && column < columns;
         ++column)
      others += (read(data, column) & magnitude) != nothing;
    return {others > 2, row, item << 4 | others};
  }

private:
  /// A field of the row's bit stream, with whatever follows it in its last
  /// byte.
  uint64_t read(const uint8_t *row, uint32_t column) const {
    uint64_t first = uint64_t(column) * bits, field = 0;
    for (uint32_t bit = 0; bit < first % 8 + bits; bit += 8)
      field |= uint64_t(row[(first + bit) / 8]) << bit;
    return field >> first % 8;
  }

  Fault inspectInteger(uint64_t field, uint32_t element) const {
    int64_t value = int64_t(field << (64 - bits)) >> (64 - bits);
    int64_t shown = value < INT32_MIN ? INT32_MIN : value;
    Fault fault = {1, element, uint32_t(shown > INT32_MAX ? INT32_MAX : shown)};
    if (kind == Gather)
      fault.cost = value < 0 || value >= bound;
    else if (value < 0)
      fault.cost = uint64_t(1) << 32;
    else
      fault = {uint64_t(value), nowhere, 0};
    return fault;
  }
};

/// The threads in a workgroup of either kernel.
constexpr uint32_t scanThreads = 256;

} // namespace rocq::runtime

#endif // ROCQ_RUNTIME_SCAN_H
