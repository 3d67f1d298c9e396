//===- Placement.cpp - Where a tile lies in memory ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/BlockToTile/Memory/Placement.h"

#include <numeric>

using namespace mlir;
using namespace rocq;
using namespace rocq::block;

Layout block::keepLaneBits(const Layout &layout, int rowBits, int columnBits) {
  Layout kept;
  for (Dim index : {Dim::Lane, Dim::Wave})
    for (Point basis : layout.getBases(index))
      kept.append(index, {.row = basis.row & rowBits,
                          .column = basis.column & columnBits});
  return kept;
}

/// The bits that some image has in `out`.
static int getImageBits(const Layout &layout, Dim out) {
  int bits = 0;
  for (Dim in : allDims)
    for (Point basis : layout.getBases(in))
      bits |= basis[out];
  return bits;
}

static bool isSwizzled(const Layout &panel) {
  return llvm::any_of(panel.getBases(Dim::Offset), [](Point basis) {
    return llvm::popcount<unsigned>(basis.row) +
               llvm::popcount<unsigned>(basis.column) >
           1;
  });
}

Placement::Placement(Distributor &k, const Grid &grid, const Layout &lanes,
                     Position rowPosition, Position columnPosition)
    : k(k), grid(grid), offsets(grid.panel.invert()),
      unitBytes(grid.bits / getLinearExtent(grid.bits)) {
  Layout toUnits;
  for (int offset = 1; offset < grid.panel.getSize(Dim::Offset); offset *= 2)
    toUnits.append(Dim::Offset,
                   {.offset = offset * getLinearExtent(grid.bits) / 8});
  units = offsets.then(toUnits);
  row = getAxis(Dim::Row, rowPosition, lanes);
  column = getAxis(Dim::Column, columnPosition, lanes);

  Layout rest = keepLaneBits(lanes, ~row.carried, ~column.carried);
  Layout panels = rest.divide(Dim::Row, grid.getSide(Dim::Row))
                      .divide(Dim::Column, grid.getSide(Dim::Column));
  unknown |= getImageBits(rest.then(offsets), Dim::Offset);
  panelSteps =
      getImageBits(panels, Dim::Column) |
      std::max(columnPosition.alignment / grid.getSide(Dim::Column), 1);
  laneUnits = k.getOrigin(rest.then(units), Dim::Offset);
  lanePanel = k.getOrigin(panels, Dim::Row) * grid.stride;
  lanePanel =
      lanePanel + k.getOrigin(panels, Dim::Column) * grid.getPanelBytes();
}

Placement::Axis Placement::getAxis(Dim axis, Position position,
                                   const Layout &lanes) {
  int side = grid.getSide(axis);
  int carried = position.alignment < side ? -position.alignment : 0;
  Layout inPanel;
  for (int bit = 1; bit < side; bit *= 2) {
    Point step = Point::along(axis, bit & carried);
    unknown |= offsets(step).offset;
    inPanel.append(axis, units(step));
  }
  Int origin = k.getOrigin(keepLaneBits(lanes, carried, carried), axis);
  return {position.index + origin, carried, inPanel};
}

Place Placement::locate(Point element) const {
  Point shift{.row = element.row & row.carried,
              .column = element.column & column.carried};
  element = element ^ shift;
  int offset = offsets(element).offset;
  int64_t panel = element.column / grid.getSide(Dim::Column);
  return {{shift, offset & unknown, element.row / grid.getSide(Dim::Row)},
          panel * grid.panel.getSize(Dim::Offset) + (offset & ~unknown)};
}

int Placement::getAlignment() const {
  int64_t elements =
      unknown | int64_t(panelSteps) * grid.panel.getSize(Dim::Offset);
  return std::gcd((elements & -elements) * grid.bits / 8, grid.alignment);
}

Address Placement::getAddress(const Place &place) const {
  const Place::Base &base = place.base;
  Int lane = laneUnits ^ (base.pattern * getLinearExtent(grid.bits) / 8);
  auto getTerm = [&](const Axis &axis, Dim dim, Int panelStride) {
    Int index = axis.index + base.shift[dim];
    Int inPanel = k.apply(axis.inPanel, dim, index, Dim::Offset);
    if (isSwizzled(grid.panel))
      lane = lane ^ std::exchange(inPanel, 0);
    Int panel = index / grid.getSide(dim) * panelStride;
    return panel + inPanel * unitBytes;
  };
  Address address;
  address.row = getTerm(row, Dim::Row, grid.stride);
  address.column = getTerm(column, Dim::Column, grid.getPanelBytes());
  address.lane = lanePanel + lane * unitBytes;
  address.constant = place.offset * grid.bits / 8;
  for (Int bytes : {grid.start, grid.stride * base.row}) {
    if (bytes.getConstant().value_or(nearBytes) < nearBytes)
      address.constant += *bytes.getConstant();
    else
      address.row = address.row + narrow(bytes);
  }
  return address;
}
