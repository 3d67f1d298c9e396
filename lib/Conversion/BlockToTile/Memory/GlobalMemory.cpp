//===- GlobalMemory.cpp - Loads and stores --------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/BlockToTile/Memory/View.h"

using namespace mlir;
using namespace rocq;
using namespace rocq::block;

namespace {
/// A tile at its place in a view.
class TileInView {
public:
  TileInView(Distributor &k, ViewAccess view, RankedTensorType type);

  FailureOr<Transfer> plan(Operation *op) const {
    return Transfer::plan(op, planes, getElements(tile, origin), view.limits);
  }
  Address getAddress(const Access &access) const;
  Int isInside(const Access &access) const;
  Int locateListedRow(const Access &access) const {
    return view.locateListedRow(k, [&] {
      return k.getOrigin(tile.getLinear(), Dim::Row) + tile[access.index].row;
    });
  }
  /// Clears the elements that share a byte with the last of their row.
  Registers clearSpareBits(const Registers &registers) const;

private:
  Address getAddressInEitherPlane(const Access &access) const;

  Distributor &k;
  ViewAccess view;
  Type element;
  TileLayout tile;
  Int laneRow, laneColumn;
  /// A constant row of the position, which goes into the instructions.
  Point origin;
  SmallVector<Placement, 2> planes;
};
} // namespace

TileInView::TileInView(Distributor &k, ViewAccess access, RankedTensorType type)
    : k(k), view(std::move(access)), element(type.getElementType()), tile(type),
      laneRow(k.getOrigin(tile.getLinear(), Dim::Row)),
      laneColumn(k.getOrigin(tile.getLinear(), Dim::Column)) {
  Position row = view.row;
  if (row.index.getConstant() &&
      row.alignment >= view.planes.front().getSide(Dim::Row))
    origin.row = std::exchange(row, {0}).index.getConstant().value_or(0);
  for (const Grid &grid : view.planes)
    planes.emplace_back(k, grid, tile.getLinear(), row, view.column);
}

Address TileInView::getAddress(const Access &access) const {
  if (access.plane == Access::eitherPlane)
    return getAddressInEitherPlane(access);
  Address address = planes[access.plane].getAddress(access.place);
  address.constant += access.skipped;
  return address;
}

Address TileInView::getAddressInEitherPlane(const Access &access) const {
  const Grid &high = view.planes.front(), &low = view.planes.back();
  Point own = tile[access.index];
  Int row = laneRow + (view.row.index + own.row);
  Int column = laneColumn + (view.column.index + own.column);
  Layout offsets = high.panel.invert();
  Int inPanel = k.apply(offsets, Dim::Row, row, Dim::Offset);
  inPanel = inPanel ^ k.apply(offsets, Dim::Column, column, Dim::Offset);
  Int offset =
      column / high.getSide(Dim::Column) * high.panel.getSize(Dim::Offset) +
      inPanel;

  int group = getPlaneGroup(high.panel);
  int highBytes = group * high.bits / 8, lowBytes = group * low.bits / 8;
  Int rowStart = row / high.getSide(Dim::Row) * high.stride;
  Int byte = offset % group * (high.bits + low.bits) / 8 + access.skipped;
  Int inHigh = rowStart + offset / group * highBytes;
  Int inLow = rowStart + low.start;
  inLow = (inLow + offset / group * lowBytes) - highBytes;
  return {select(byte < highBytes, inHigh, inLow) + byte, 0, 0, 0};
}

Int TileInView::isInside(const Access &access) const {
  Point first = tile[access.index];
  if (view.hasSpareBits)
    first.column += 8 * access.skipped / view.planes.front().bits;
  return view.isInside(laneRow, laneColumn, first);
}

Registers TileInView::clearSpareBits(const Registers &registers) const {
  if (!view.hasSpareBits || !view.endColumn)
    return registers;
  int length = tile.getVectorLength(), bits = view.planes.front().bits;
  Registers cleared(element);
  for (int first = 0; first < tile.size(); first += length) {
    Int end = getExcess(*view.endColumn, tile[first].column);
    Int kept = min(getExcess(end, laneColumn), length) * bits;
    Int dwords = k.wrap(registers.getDwords(k, first, length));
    cleared.append(keepBits(dwords, kept).get(k), length * bits);
  }
  return cleared;
}

static LogicalResult lowerLoad(Distributor &k, LoadOp op) {
  if (auto paged = op.getView().getDefiningOp<PagedViewOp>())
    return lowerPagedLoad(k, op, paged);
  FailureOr<ViewAccess> view =
      ViewAccess::get(k, op, getRows(op), getColumns(op));
  if (failed(view))
    return failure();
  TileInView tile(k, *view, op.getType());
  FailureOr<Transfer> transfer = tile.plan(op);
  if (failed(transfer))
    return failure();

  // Loads return in order, and a loop over K takes the first columns first.
  int panelSize = view->planes.front().panel.getSize(Dim::Offset);
  transfer->sortBy([&](const Access &access) {
    return std::pair(access.place.offset / panelSize, access.place.base.row);
  });
  Registers registers = transfer->read(
      k, op.getType().getElementType(), [&](const Access &access, Type type) {
        Address address = tile.getAddress(access);
        Int offset = address.lane + tile.locateListedRow(access) + address.row;
        offset = k.mask(offset, tile.isInside(access));
        return k.load(type, view->descriptor, offset + address.constant,
                      address.column, {op.getNontemporal(), op.getCoherent()});
      });
  k.set(op, tile.clearSpareBits(registers));
  return success();
}

static LogicalResult lowerStore(Distributor &k, StoreOp op) {
  RankedTensorType type = op.getTile().getType();
  FailureOr<ViewAccess> view =
      ViewAccess::get(k, op, type.getDimSize(0), type.getDimSize(1));
  if (failed(view))
    return failure();
  TileInView tile(k, *view, type);
  FailureOr<Transfer> transfer = tile.plan(op);
  if (failed(transfer))
    return failure();

  Int isFirst = k.isFirstHolder(TileLayout(type).getLinear());
  transfer->write(k, type.getElementType(),
                  tile.clearSpareBits(k.get(op.getTile())),
                  [&](const Access &access, Value value) {
                    // No uniform offset: with one, a wide store has a hazard
                    // that LLVM 22 misses (llvm#197267).
                    Address address = tile.getAddress(access);
                    Int offset = address.lane + (address.row + address.column);
                    offset = k.mask(offset, isFirst & tile.isInside(access));
                    k.store(value, view->descriptor, offset + address.constant,
                            0, {op.getNontemporal(), op.getCoherent()});
                  });
  return success();
}

/// Each load finds its own pages.
static void lowerPagedView(Distributor &, PagedViewOp) {}

void block::populateGlobalMemoryLowerings(Lowerings &lowerings) {
  lowerings.add(lowerPagedView);
  lowerings.add(lowerView);
  lowerings.add(lowerLoad);
  lowerings.add(lowerStore);
}
