//===- Lds.cpp - Reads, writes and barriers -------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/BlockToTile/Memory/Lds.h"

#include "Conversion/BlockToTile/Memory/Transfer.h"

#include <map>
#include <numeric>

using namespace mlir;
using namespace rocq;
using namespace rocq::block;

FailureOr<SmallVector<LdsPlane, 2>>
block::findPlanes(Distributor &k, Operation *op, Value buffer) {
  auto alloc = buffer.getDefiningOp<AllocOp>();
  std::optional<uint64_t> offset = alloc ? alloc.getOffset() : std::nullopt;
  if (!offset)
    return op->emitOpError("needs a rocq_block.alloc with an offset; "
                           "--rocq-block-allocate-lds gives it one");
  SmallVector<LdsPlane, 2> planes = getPlanes(alloc, k.getThreads());
  for (LdsPlane &plane : planes)
    plane.offset += *offset;
  return planes;
}

namespace {
/// Some registers of a tile at their place in a buffer.
class TileInLds {
public:
  TileInLds(Distributor &k, LdsType type, ArrayRef<LdsPlane> planes,
            const Layout &lanes, Position row, Position column);

  FailureOr<Transfer> plan(Operation *op, ArrayRef<Point> elements) const;
  Int getOffset(const Access &access) const;

private:
  Distributor &k;
  SmallVector<Placement, 2> placements;
};
} // namespace

TileInLds::TileInLds(Distributor &k, LdsType type, ArrayRef<LdsPlane> planes,
                     const Layout &lanes, Position row, Position column)
    : k(k) {
  for (const LdsPlane &plane : planes) {
    Grid grid{plane.layout.getValue(), plane.bits, plane.offset};
    int64_t stride =
        type.getColumns() / grid.getSide(Dim::Column) * grid.getPanelBytes();
    grid.stride = stride;
    grid.alignment = type.getRows() > grid.getSide(Dim::Row)
                         ? std::gcd(stride, maxAccessBytes)
                         : maxAccessBytes;
    placements.emplace_back(k, grid, lanes, row, column);
  }
}

FailureOr<Transfer> TileInLds::plan(Operation *op,
                                    ArrayRef<Point> elements) const {
  FailureOr<Transfer> transfer = Transfer::plan(op, placements, elements, {});
  if (failed(transfer))
    return failure();
  if (llvm::any_of(transfer->getAccesses(), [](const Access &access) {
        return access.plane == Access::eitherPlane;
      }))
    return op->emitOpError("splits six-bit elements into planes, so a lane "
                           "must hold ")
           << getPlaneGroup(placements.front().getGrid().panel)
           << " that lie side by side in both";
  return transfer;
}

Int TileInLds::getOffset(const Access &access) const {
  // What the immediate of an LDS instruction can reach.
  constexpr int64_t pageBytes = 1 << 16;
  Address address = placements[access.plane].getAddress(access.place);
  Int base = address.lane + (address.row + address.column);
  int64_t constant = address.constant + access.skipped;
  // Else LLVM computes one address for each access past the first page.
  if (int64_t page = llvm::alignDown(constant, pageBytes))
    base = k.wrap(tile::OpaqueCopyOp::create(k, k.i32(base + page)));
  return base + constant % pageBytes;
}

//===----------------------------------------------------------------------===//
// Reads
//===----------------------------------------------------------------------===//

static LogicalResult lowerRead(Distributor &k, ReadOp op) {
  auto planes = findPlanes(k, op, op.getLds());
  if (failed(planes))
    return failure();
  TileLayout tile(op.getType());
  Point origin{.column = int(op.getStaticIndices()[1])};
  Position row{k.getIndex(op.getRow())};
  if (std::optional<int64_t> constant = row.index.getConstant()) {
    origin.row = *constant;
    row = {0};
  }
  Layout lanes = keepLaneBits(tile.getLinear(), -1, -1);
  row.alignment = std::max(row.alignment, lanes.getExtent(Dim::Row));

  TileInLds place(k, op.getLds().getType(), *planes, lanes, row, {0});
  FailureOr<Transfer> transfer = place.plan(op, getElements(tile, origin));
  if (failed(transfer))
    return failure();
  // LDS answers in order, so if it is read backwards, the wait for the first
  // registers covers them all.
  transfer->sortBy([](const Access &access) { return -access.index; });
  k.set(op, transfer->read(k, op.getType().getElementType(),
                           [&](const Access &access, Type type) {
                             return k.ldsRead(type, place.getOffset(access));
                           }));
  return success();
}

//===----------------------------------------------------------------------===//
// Writes
//===----------------------------------------------------------------------===//

namespace {
/// The rows, or the columns, that a write takes of its tile. Registers cannot
/// be indexed, so they form groups that are written or left out as a whole.
class Selection {
public:
  Selection(Distributor &k, const Layout &lanes, Dim axis, Int start, int side)
      : k(k), start(start), side(side), panel(getLinearExtent(side)),
        lanePanels(k.getOrigin(keepLaneBits(lanes, -panel, -panel), axis)),
        groupSide(lanePanels.is(0) ? side : panel) {}

  /// The bits of a lane's origin that lie within a panel of the buffer.
  int getLaneBits() const { return panel - 1; }
  /// Where the group of a register's coordinate starts.
  int getGroup(int coordinate) const {
    return llvm::alignDown(coordinate, groupSide);
  }
  Int isWritten(int group) const {
    // Of comparisons with one value, LLVM would make a switch, and of that a
    // maze of flags.
    if (lanePanels.is(0))
      return k.uniform(getDistance(group)) == 0;
    return getDistance(group) < side;
  }
  /// Where a group that is written starts in the buffer.
  Position getPosition(int group) const {
    return groupSide == side ? Position{0}
                             : Position{getDistance(group), panel};
  }

private:
  Int getDistance(int group) const { return lanePanels + group - start; }

  Distributor &k;
  Int start;
  int side, panel;
  Int lanePanels;
  int groupSide;
};
} // namespace

/// Lanes that hold the same element all write it, which spares a branch.
static LogicalResult lowerWrite(Distributor &k, WriteOp op) {
  auto planes = findPlanes(k, op, op.getLds());
  if (failed(planes))
    return failure();
  LdsType type = op.getLds().getType();
  TileLayout tile(op.getTile());
  const Layout &lanes = tile.getLinear();
  Selection rows(k, lanes, Dim::Row, k.getIndex(op.getRow()), type.getRows());
  Selection columns(k, lanes, Dim::Column, k.getIndex(op.getColumn()),
                    type.getColumns());

  std::map<Point, SmallVector<int>> groups;
  for (int index : llvm::seq(tile.size()))
    groups[{.row = rows.getGroup(tile[index].row),
            .column = columns.getGroup(tile[index].column)}]
        .push_back(index);

  Registers all = k.get(op.getTile());
  auto writeGroup = [&](Point group, ArrayRef<int> indices) {
    Registers registers(type.getElementType());
    SmallVector<Point> elements;
    for (int index : indices) {
      registers.append(all, index, 1);
      elements.push_back(tile[index] +
                         Point{.row = -group.row, .column = -group.column});
    }
    Position row = rows.getPosition(group.row);
    TileInLds place(
        k, type, *planes,
        keepLaneBits(lanes, rows.getLaneBits(), columns.getLaneBits()), row,
        columns.getPosition(group.column));
    FailureOr<Transfer> transfer = place.plan(op, elements);
    if (failed(transfer))
      return failure();
    transfer->sortBy([](const Access &access) { return access.index; });
    transfer->write(k, type.getElementType(), registers,
                    [&](const Access &access, Value value) {
                      k.ldsWrite(value, place.getOffset(access));
                    });
    return success();
  };
  LogicalResult result = success();
  for (const auto &[group, indices] : groups) {
    Int isWritten = rows.isWritten(group.row);
    k.when(isWritten & columns.isWritten(group.column),
           [&] { result = writeGroup(group, indices); });
    if (failed(result))
      break;
  }
  return result;
}

//===----------------------------------------------------------------------===//
// The other ops
//===----------------------------------------------------------------------===//

/// Its users take their offsets from the op itself.
static void lowerAlloc(Distributor &, AllocOp) {}

static void lowerBarrier(Distributor &k, BarrierOp op) {
  SmallVector<Value> tokens;
  for (Value token : op.getTokens())
    tokens.append(k.getHandles(token));
  if (!tokens.empty())
    tile::AwaitOp::create(k, tokens);
  k.barrier();
}

void block::populateLdsLowerings(Lowerings &lowerings) {
  lowerings.add(lowerAlloc);
  lowerings.add(lowerBarrier);
  lowerings.add(lowerCopy);
  lowerings.add(lowerRead);
  lowerings.add(lowerWrite);
}
