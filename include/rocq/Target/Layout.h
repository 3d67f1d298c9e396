//===- Layout.h - Linear layouts over GF(2) ---------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A layout maps the bits of an index to the bits of a value, and the image of
// an index is the exclusive or of the images of its bits. With the images
// {64, 128, 256 ^ 32, 512, 16}, lane 21 (bits 0, 2 and 4) maps to
// 64 ^ 288 ^ 16 = 368: it reads byte 48 of row 5 in a tile of 64-byte rows.
// Sizes must be powers of two.
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_TARGET_LAYOUT_H
#define ROCQ_TARGET_LAYOUT_H

#include "rocq/Target/Target.h"

#include "llvm/ADT/SmallVector.h"

namespace rocq {

struct BitMap {
  llvm::SmallVector<int, 6> images;

  int operator()(int index) const;
};

/// How many times over the LDS must serve a read of `bytes` a lane, 8 or 16, at
/// the addresses that `lanes` gives: 1 if there is no bank conflict.
int countBankPasses(const Chip &chip, const BitMap &lanes, int bytes);

/// For a tile with rows of `pitch` bytes, of which lane group g reads `bytes`
/// at g * bytes in each of 16 rows: a map from the row to a multiple of 16 to
/// exclusive-or its byte offsets with, which has the fewest bank conflicts.
BitMap findSwizzle(const Chip &chip, int pitch, int bytes);

} // namespace rocq

#endif // ROCQ_TARGET_LAYOUT_H
