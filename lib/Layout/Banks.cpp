//===- Banks.cpp - Bank conflicts, and swizzles against them --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The offsets of the lanes that are served together are a vector space over
// GF(2), and so are their banks. Each dimension that the banks lack doubles the
// number of lines that one bank must serve.
//
//===----------------------------------------------------------------------===//

#include "rocq/Layout/Banks.h"

#include "Subspace.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/Support/MathExtras.h"

using namespace llvm;
using namespace rocq;

using Offsets = SmallVector<int, 8>;

static constexpr int bankBits = 32, chunkBits = 128;

static int getLineLength(const Banks &banks, int bits) {
  return banks.count * bankBits / bits;
}

static int getRank(ArrayRef<int> offsets) {
  Subspace span;
  for (int offset : offsets)
    span.insert({.offset = offset});
  return span.getRank();
}

/// Offsets that span those of the lanes that are served together with lane 0.
/// Each is rounded down to its bank, since lanes share what one bank gives.
static Offsets getServedOffsets(const Banks &banks, const Layout &addresses,
                                int bits, LdsAccess access) {
  int vector = addresses.getVectorLength(Dim::Register, Dim::Offset);
  int laneBits = std::clamp(vector * bits, bankBits, chunkBits);
  bool isWideRead = access == LdsAccess::Read && laneBits == chunkBits;
  Offsets offsets;
  for (int bit = 0; laneBits << bit < banks.count * bankBits; ++bit) {
    int lane = isWideRead ? banks.wideReadLanes[bit] : 1 << bit;
    offsets.push_back(
        alignDown(addresses({.lane = lane}).offset, laneBits / bits));
  }
  return offsets;
}

static Offsets getPlacesInLine(ArrayRef<int> offsets, int line) {
  return map_to_vector<8>(offsets, [&](int offset) { return offset % line; });
}

int rocq::countBankPasses(const Banks &banks, const Layout &addresses, int bits,
                          LdsAccess access) {
  Offsets offsets = getServedOffsets(banks, addresses, bits, access);
  Offsets places = getPlacesInLine(offsets, getLineLength(banks, bits));
  return 1 << (getRank(offsets) - getRank(places));
}

/// Reorders the chunks within every `reach` elements of `stored`, differently
/// in each line, so that `held` has the fewest conflicts.
///
/// Each bit of the line's number gets a mask to exclusive-or offsets with. From
/// the lowest bit up, this takes the least mask after which the served offsets
/// still have the rank that their banks can reach at best. Some mask always
/// does, by the theorem on the greatest rank of a matrix with one free block.
/// Neighbouring bits then tend to get neighbouring masks, which is one shift.
static Layout swizzle(const Banks &banks, const Layout &stored,
                      const Layout &held, int bits, LdsAccess access,
                      int reach) {
  int chunk = chunkBits / bits, line = getLineLength(banks, bits);
  Offsets offsets =
      getServedOffsets(banks, held.then(stored.invert()), bits, access);
  Offsets reachable = getPlacesInLine(offsets, line);
  for (int mask = chunk; mask < reach; mask *= 2)
    reachable.push_back(mask);
  int bestRank = std::min(getRank(offsets), getRank(reachable));

  SmallVector<Point, 16> bases(stored.getBases(Dim::Offset));
  for (int bit = line; bit < stored.getSize(Dim::Offset); bit *= 2) {
    auto replaceBit = [&](int mask) {
      return map_to_vector<8>(offsets, [&](int offset) {
        return offset & bit ? offset ^ bit ^ mask : offset;
      });
    };
    int mask = 0;
    while (getRank(replaceBit(mask)) < bestRank)
      mask += chunk;
    offsets = replaceBit(mask);
    bases[Log2_32(bit)] = stored({.offset = bit ^ mask});
  }

  Layout swizzled;
  for (Point basis : bases)
    swizzled.append(Dim::Offset, basis);
  return swizzled;
}

static Layout getRowMajor(int rows, int columns) {
  return Layout::identity(columns, Dim::Offset, Dim::Column) *
         Layout::identity(rows, Dim::Offset, Dim::Row);
}

/// Row-major, or for a reader that goes down a column: the rows of its first
/// chunk, the other rows, and then the columns.
static Layout getReadingOrder(const Layout &reader, int rows, int columns,
                              int chunk) {
  if (reader.getVectorLength(Dim::Register, Dim::Row) == 1)
    return getRowMajor(rows, columns);
  Layout order;
  Subspace placed;
  for (Point basis : reader.getBases(Dim::Register).take_front(Log2_32(chunk)))
    if (basis.column == 0 && basis.row < rows && placed.insert(basis))
      order.append(Dim::Offset, basis);
  Layout columnMajor = getRowMajor(columns, rows).transpose();
  for (Point basis : columnMajor.getBases(Dim::Offset))
    if (placed.insert(basis))
      order.append(Dim::Offset, basis);
  return order;
}

Layout rocq::findSwizzle(const Banks &banks, const Layout &reader, int rows,
                         int columns, int bits) {
  return swizzle(banks, getRowMajor(rows, columns), reader, bits,
                 LdsAccess::Read,
                 std::min(columns, getLineLength(banks, bits)));
}

Layout rocq::findSwizzle(const Banks &banks, const Layout &writer,
                         const Layout &reader, int rows, int columns,
                         int bits) {
  int chunk = chunkBits / bits;
  Layout order = getReadingOrder(reader, rows, columns, chunk);
  Layout reads = reader.then(order.invert());
  // The chunks at these offsets come first, and all else follows in order.
  auto startWith = [&](ArrayRef<int> offsets) {
    Layout stored;
    Subspace placed;
    auto place = [&](int offset) {
      if (Point basis = order({.offset = offset}); placed.insert(basis))
        stored.append(Dim::Offset, basis);
    };
    for (int offset = 1; offset < chunk; offset *= 2)
      place(offset);
    for (int offset : offsets)
      place(alignDown(offset, chunk));
    for (int offset = chunk; offset < rows * columns; offset *= 2)
      place(offset);
    return swizzle(banks, stored, writer, bits, LdsAccess::Write,
                   getLineLength(banks, bits));
  };

  // The order of the reader's lanes gives the cheapest addresses.
  Layout byLane = startWith(map_to_vector<8>(
      reads.getBases(Dim::Lane), [](Point basis) { return basis.offset; }));
  if (countBankPasses(banks, reader.then(byLane.invert()), bits) == 1)
    return byLane;
  // No swizzle can make the chunks of one line conflict.
  return startWith(getServedOffsets(banks, reads, bits, LdsAccess::Read));
}
