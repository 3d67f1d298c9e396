//===- Placement.h - Where a tile lies in memory ----------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// An element's address has three parts: one from its lane and wave, one from
// the tile's position, and a constant from its register. Accesses are cheap if
// the constant can be added last, as it then goes into the instruction.
//
// Between panels all three add up. Within one they combine by exclusive or,
// which is an addition except in the bits that they share. In a buffer with
// rows of 64 whose odd rows have column ^ 8, let lanes hold the rows. They may
// then flip bit 8, so columns 0 and 16 are one base + 0 and + 16, while columns
// 8 and 24 are a second base, with that bit flipped, + 0 and + 16.
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_CONVERSION_BLOCKTOTILE_MEMORY_PLACEMENT_H
#define ROCQ_CONVERSION_BLOCKTOTILE_MEMORY_PLACEMENT_H

#include "Conversion/BlockToTile/Distributor.h"
#include "Dialect/Tile/Analysis/KnownBits.h"

namespace rocq::block {

/// Sums of a few offsets below this stay clear of `tile::maskedOffset`.
constexpr int64_t nearBytes = 1 << 29;

/// The lanes and waves of `layout`, with only some bits of their coordinates.
Layout keepLaneBits(const Layout &layout, int rowBits, int columnBits);

/// A row-major grid of panels: a view, a buffer in LDS, or one plane of those.
struct Grid {
  Layout panel;
  int bits;
  /// In bytes: where it starts, and from one row of panels to the next.
  Int start, stride;
  /// Divides both, and the address that they count from.
  int alignment;

  int getSide(Dim axis) const { return panel.getExtent(axis); }
  int64_t getPanelBytes() const {
    return int64_t(panel.getSize(Dim::Offset)) * bits / 8;
  }
};

/// The row or the column at which a tile starts in a grid.
struct Position {
  Int index;
  /// A power of two that divides `index`.
  int alignment = getKnownDivisor(index);
};

/// What is known of an element's address before the kernel runs.
struct Place {
  /// Elements that agree in this share a base register.
  struct Base {
    /// Is added to the position, where that may carry it to another panel.
    Point shift;
    /// The bits of the offset that a lane's own may flip.
    int pattern;
    /// Counts panels.
    int row;

    auto operator<=>(const Base &) const = default;
  } base;
  /// Counts elements.
  int64_t offset;

  auto operator<=>(const Place &) const = default;
  bool follows(const Place &other) const {
    return base == other.base && offset == other.offset + 1;
  }
};

/// The terms of an address, in bytes.
struct Address {
  Int lane;
  /// What the position adds. That of the column is the same in all lanes.
  Int row, column;
  int64_t constant;
};

class Placement {
public:
  /// `lanes` gives the origin of each lane within the tile.
  Placement(Distributor &k, const Grid &grid, const Layout &lanes, Position row,
            Position column);

  const Grid &getGrid() const { return grid; }
  /// Of the element that is so far from each lane's origin.
  Place locate(Point element) const;
  /// Divides the address of any place whose offset is zero.
  int getAlignment() const;
  /// The place must start a byte.
  Address getAddress(const Place &place) const;

private:
  struct Axis {
    Int index;
    /// The bits of a coordinate that must be added to the index before its
    /// panel is known: none, if the index starts a panel.
    int carried;
    /// From the index to its offset within a panel, in units.
    Layout inPanel;
  };
  Axis getAxis(Dim axis, Position position, const Layout &lanes);

  Distributor &k;
  Grid grid;
  /// From a row and a column to the offset in their panel, in elements and in
  /// units. A unit is a byte, or three where elements have three or six bits.
  Layout offsets, units;
  int unitBytes;
  /// The bits of an offset in a panel that are not known until run time.
  int unknown = 0;
  /// Whole panels by which the lanes and the position may move along a row.
  int panelSteps = 0;
  Axis row, column;
  /// A lane's offset within its panel, in units, and that of the panel.
  Int laneUnits, lanePanel;
};

} // namespace rocq::block

#endif // ROCQ_CONVERSION_BLOCKTOTILE_MEMORY_PLACEMENT_H
