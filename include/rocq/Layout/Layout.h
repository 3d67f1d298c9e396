//===- Layout.h - Linear layouts over GF(2) ---------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A layout says which element of a tile is in which place. It maps places
// (a register of a lane of a wave, or an offset in memory) to rows and columns.
// It stores the image of each bit of a place, called a basis, and the image of
// any place is the exclusive or of the bases of its bits.
//
// The accumulators of a 16x16 matrix instruction have these bases:
//
//     Register  1 -> column 1     Lane  1 -> row 1     Lane 16 -> column 4
//               2 -> column 2           2 -> row 2          32 -> column 8
//                                       4 -> row 4
//                                       8 -> row 8
//
// Lane 17 is 1 + 16, so its register 2 holds (row 1) ^ (column 4) ^ (column 2),
// which is row 1, column 6. Products build that layout from the inside out:
//
//     identity(4, Register, Column) * identity(16, Lane, Row) *
//         identity(4, Lane, Column)
//
// A basis of zero replicates: with Wave 1 -> 0, waves 0 and 1 hold the same
// elements. A basis with two bits swizzles: with Offset 64 -> (row 1, column 8)
// in rows of 64, odd rows have each 8 columns swapped with the next 8.
//
// Layouts compose. Where `held` is in registers and `stored` is in memory,
// `held.then(stored.invert())` gives the offset that each register reads.
//
// Every size is a power of two. A tile of 96 rows repeats a layout of 32 rows
// three times, and that repetition is its user's business.
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_LAYOUT_LAYOUT_H
#define ROCQ_LAYOUT_LAYOUT_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/Hashing.h"
#include "llvm/ADT/StringRef.h"

#include <array>
#include <compare>
#include <cstdint>
#include <string>
#include <vector>

namespace rocq {

/// Any dimension may be an input of a layout, an output, or both.
enum class Dim : uint8_t { Register, Lane, Wave, Offset, Row, Column };

inline constexpr std::array allDims = {Dim::Register, Dim::Lane, Dim::Wave,
                                       Dim::Offset,   Dim::Row,  Dim::Column};

/// "register", "lane", "wave", "offset", "row" or "column".
llvm::StringRef getName(Dim dim);

/// A coordinate in each dimension: `Point{.reg = 2, .lane = 17}`.
struct Point {
  int reg = 0, lane = 0, wave = 0, offset = 0, row = 0, column = 0;

  /// The point that has `value` in `dim`, and zero elsewhere.
  static Point along(Dim dim, int value);

  int &operator[](Dim dim);
  int operator[](Dim dim) const;
  bool isZero() const { return *this == Point(); }
  auto operator<=>(const Point &) const = default;
};

Point operator^(Point a, Point b);
Point operator+(Point a, Point b);
llvm::hash_code hash_value(const Point &point);

class Layout {
public:
  /// The empty layout, which has one place and one element.
  Layout() = default;

  /// Maps i in `in` to i in `out`, for i below `size`.
  static Layout identity(int size, Dim in, Dim out);
  /// Maps `size` places in `in` to one element.
  static Layout zeros(int size, Dim in);

  /// The images of 1, 2, 4 and so on in `in`.
  llvm::ArrayRef<Point> getBases(Dim in) const { return bases[int(in)]; }
  /// Doubles the size of `in`. Its new top bit maps to `basis`.
  void append(Dim in, Point basis) { bases[int(in)].push_back(basis); }

  /// How many places `in` has.
  int getSize(Dim in) const { return 1 << getBases(in).size(); }
  /// The least power of two that is above every image in `out`.
  int getExtent(Dim out) const;

  /// The image of `in`. A bit that has no basis has no effect.
  Point operator()(Point in) const;

  /// Repeats `inner` as `outer` says. In each input dimension the bits of
  /// `inner` come first, and the images of `outer` count whole `inner`s.
  friend Layout operator*(const Layout &inner, const Layout &outer);

  /// The layout that maps p to `next((*this)(p))`.
  Layout then(const Layout &next) const;

  /// Maps each element to a place that holds it: of several, the one in the
  /// first wave, then in the first lane, then in the first register. The layout
  /// must be surjective.
  Layout invert() const;

  /// Whether every element within the extents is in some place.
  bool isSurjective() const;
  /// Whether no element is in two places.
  bool isInjective() const;
  /// The bits of `in` whose bases are zero.
  int getReplicatedMask(Dim in) const;

  /// Swaps Row and Column, as inputs and as outputs.
  Layout transpose() const;

  /// Divides the coordinate in `out` by `factor`: from the layout of a tile,
  /// that of its block scales. Register and Offset bases that become zero are
  /// dropped, so that a lane holds each scale once. Those of lanes and waves
  /// stay, and replicate.
  Layout divide(Dim out, int factor) const;

  /// Drops the Register bases that reach `extent` in `out`, which leaves what
  /// each lane holds of the first `extent` rows or columns.
  Layout limit(Dim out, int extent) const;

  /// The largest n such that every n aligned places in `in` hold n aligned
  /// neighbours in `out`, in order: how many elements one access can move.
  int getVectorLength(Dim in, Dim out) const;

  /// "register: [column 1, column 2], lane: [row 1, row 2 ^ column 8, 0]".
  std::string str() const;

  bool operator==(const Layout &) const = default;
  friend llvm::hash_code hash_value(const Layout &layout);

private:
  std::array<std::vector<Point>, allDims.size()> bases;
};

Layout operator*(const Layout &inner, const Layout &outer);
llvm::hash_code hash_value(const Layout &layout);

} // namespace rocq

#endif // ROCQ_LAYOUT_LAYOUT_H
