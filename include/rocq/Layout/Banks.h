//===- Banks.h - Bank conflicts, and swizzles against them ------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// LDS is lines of 32 or 64 banks, and a bank is 4 bytes wide. It serves a wave
// a few lanes at a time, as many as would fill one line. If those lanes want
// different lines of one bank, it needs a pass for each.
//
// Take rows of 128 bytes and 32 banks, and let lanes 0 to 7 each read the first
// 16 bytes of their own row. All want banks 0 to 3, which takes 8 passes. Now
// store chunk c of row r in the place of chunk c ^ r. The lanes read chunks 0
// to 7 of their lines, in one pass. That is a swizzle.
//
// A layout in LDS maps Offset to Row and Column. Offsets count elements of
// `bits`, which is a power of two. A lane is taken to move as many of its first
// registers at once as are neighbours in LDS, up to 16 bytes.
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_LAYOUT_BANKS_H
#define ROCQ_LAYOUT_BANKS_H

#include "rocq/Layout/Layout.h"

namespace rocq {

struct Banks {
  int count;
  /// The lanes that a 16-byte read serves together with lane 0 are the
  /// exclusive ors of these. Other accesses serve consecutive lanes.
  std::array<int, 4> wideReadLanes;

  int getLineBytes() const { return 4 * count; }
};

enum class LdsAccess : uint8_t { Read, Write };

/// How many times over LDS must serve an access: 1 if there is no conflict.
/// `addresses` maps Register and Lane to Offset, as
/// `held.then(stored.invert())` does.
int countBankPasses(const Banks &banks, const Layout &addresses, int bits,
                    LdsAccess access = LdsAccess::Read);

/// The layout in LDS with the fewest conflicts for `reader`, of those that are
/// row-major but for the order of the 16-byte chunks within each row.
Layout findSwizzle(const Banks &banks, const Layout &reader, int rows,
                   int columns, int bits);

/// A layout in LDS for a tile that `writer` hands to `reader`. It keeps nothing
/// in order but the elements of each 16-byte chunk of a row. Where both move
/// whole chunks, neither has a conflict. If the reader's first registers go
/// down a column, they make a chunk instead, so that the writer does the
/// transposing.
Layout findSwizzle(const Banks &banks, const Layout &writer,
                   const Layout &reader, int rows, int columns, int bits);

} // namespace rocq

#endif // ROCQ_LAYOUT_BANKS_H
