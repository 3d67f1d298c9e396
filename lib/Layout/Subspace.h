//===- Subspace.h - Gaussian elimination over GF(2) -------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_LIB_LAYOUT_SUBSPACE_H
#define ROCQ_LIB_LAYOUT_SUBSPACE_H

#include "rocq/Layout/Layout.h"

#include "llvm/ADT/SmallVector.h"

#include <optional>

namespace rocq {

/// All exclusive ors of some images, each of which may name its source.
class Subspace {
public:
  /// Returns false, and changes nothing, if the span has `image` already.
  bool insert(Point image, Point source = {}) {
    Entry rest = reduce({image, source});
    if (rest.image.isZero())
      return false;
    entries.push_back(rest);
    return true;
  }

  /// The exclusive or of the sources of the images that make up `image`.
  std::optional<Point> findSource(Point image) const {
    Entry rest = reduce({image, {}});
    return rest.image.isZero() ? std::optional(rest.source) : std::nullopt;
  }

  int getRank() const { return entries.size(); }

private:
  struct Entry {
    Point image, source;
  };

  /// Clears the leading bit of each entry, which no later entry has.
  Entry reduce(Entry rest) const {
    for (const Entry &entry : entries)
      if ((rest.image ^ entry.image) < rest.image)
        rest = {rest.image ^ entry.image, rest.source ^ entry.source};
    return rest;
  }

  llvm::SmallVector<Entry, 16> entries;
};

} // namespace rocq

#endif // ROCQ_LIB_LAYOUT_SUBSPACE_H
