//===- RandomLayouts.h - Layouts for property tests -------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_TEST_LAYOUT_RANDOMLAYOUTS_H
#define ROCQ_TEST_LAYOUT_RANDOMLAYOUTS_H

#include "rocq/Layout/Layout.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <bit>
#include <random>

namespace rocq {

inline std::ostream &operator<<(std::ostream &stream, const Layout &layout) {
  return stream << layout.str();
}

/// The same layouts in every run.
class RandomLayouts : public testing::Test {
protected:
  static constexpr int rounds = 300;

  int below(int limit) { return generator() % limit; }
  int pickSize(int mostBits) { return 1 << below(mostBits + 1); }

  /// Up to three bases in each of `ins`. Some are zero, some have one bit, and
  /// some have many.
  Layout pickLayout(llvm::ArrayRef<Dim> ins, llvm::ArrayRef<Dim> outs) {
    Layout layout;
    for (Dim in : ins)
      for (int count = below(4); count > 0; --count) {
        Point basis;
        for (int bits = below(4); bits > 0; --bits)
          basis[outs[below(outs.size())]] ^= pickSize(2);
        layout.append(in, basis);
      }
    return layout;
  }

  Layout pickHeld() {
    return pickLayout({Dim::Register, Dim::Lane, Dim::Wave},
                      {Dim::Row, Dim::Column});
  }

  /// Every place: by wave, then by lane, then by register.
  static std::vector<Point> getPlaces(const Layout &layout) {
    std::vector<Point> places(1);
    for (Dim in : allDims)
      for (int bit = 1; bit < layout.getSize(in); bit *= 2)
        for (size_t index = 0, size = places.size(); index < size; ++index)
          places.push_back(places[index] + Point::along(in, bit));
    return places;
  }

  std::mt19937 generator;
};

} // namespace rocq

#endif // ROCQ_TEST_LAYOUT_RANDOMLAYOUTS_H
