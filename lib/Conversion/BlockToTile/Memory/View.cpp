//===- View.cpp - A matrix in device memory, and its bounds ---------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/BlockToTile/Memory/View.h"

#include "Dialect/Block/Utils/Planes.h"
#include "Dialect/Rocq/IR/Sizes.h"
#include "Dialect/Tile/Analysis/Ranges.h"

#include <numeric>

using namespace mlir;
using namespace rocq;
using namespace rocq::block;

/// What the rows of a wide access must be aligned to.
static constexpr int dwordBytes = 4;

Int block::getExcess(Int a, Int b) {
  ImplicitLocOpBuilder *builder =
      a.getBuilder() ? a.getBuilder() : b.getBuilder();
  if (b.is(0) || !builder)
    return max(a, b) - b;
  // Of an unsigned form, LLVM makes an instruction that the scalar unit lacks.
  Value difference = (a - b).get(*builder);
  return Int(*builder, arith::MaxSIOp::create(*builder, difference,
                                              Int(0).get(*builder)));
}

/// The fewest elements that fill whole bytes.
static int getByteGroup(ViewType type) {
  return 8 / std::gcd(8, getStoredBits(type.getElementType()));
}

/// A row-major matrix has panels of the fewest columns that fill whole bytes.
static Layout getPanel(ViewType type) {
  return type.getPanel()
             ? type.getPanel().getValue()
             : Layout::identity(getByteGroup(type), Dim::Offset, Dim::Column);
}

static bool hasPlanes(ViewType type) {
  return type.getPanel() && getStoredBits(type.getElementType()) == 6;
}

/// The stride that the matrix would have without a pitch.
static AffineExpr getRowBytes(ViewType type) {
  return ViewType::get(type.getRows(), type.getColumns(), type.getElementType(),
                       type.getPanel())
      .getStrideBytes();
}

static SmallVector<Grid, 2> getGrids(Distributor &k, ViewOp view) {
  ViewType type = view.getType();
  AffineExpr stride = type.getStrideBytes();
  int alignment = getKnownDivisor(stride);
  if (view.getOffset())
    alignment = std::min(alignment, getKnownDivisor(getRowBytes(type)));
  Grid grid{getPanel(type), getStoredBits(type.getElementType()), 0,
            view.getRowList() ? 0 : narrow(k.size(stride)), alignment};
  if (!hasPlanes(type))
    return {grid};

  Grid low = grid;
  grid.bits = highPlaneBits;
  low.bits = lowPlaneBits;
  AffineExpr start =
      type.getColumns().ceilDiv(type.getPanelColumns()) * grid.getPanelBytes();
  low.start = narrow(k.size(start));
  low.alignment = std::min(alignment, getKnownDivisor(start));
  return {grid, low};
}

static Int getEndRow(Distributor &k, ViewOp view) {
  Int rows = k.scalar(view.getType().getRows());
  return view.getEndRow() ? min(rows, k.getIndex(view.getEndRow())) : rows;
}

/// How many rows of panels the descriptor covers.
static Int countPanelRows(Distributor &k, ViewOp view) {
  int side = view.getType().getPanelRows();
  Int end = ceilDiv(getEndRow(k, view), side);
  return getExcess(end, k.getIndex(view.getRow()) / side);
}

static Int getRemainder(Int index, int side) {
  return getKnownDivisor(index) >= side ? Int(0) : index % side;
}

/// Where the matrix starts, in bytes.
static Int getStart(Distributor &k, ViewOp view) {
  if (!view.getOffset())
    return 0;
  ViewType type = view.getType();
  Int offset = k.wrap(view.getOffset());
  int group = getByteGroup(type);
  if (type.getColumns().isMultipleOf(getPanel(type).getExtent(Dim::Column)))
    return offset / group * (group * getStoredBits(type.getElementType()) / 8);
  // Each row is padded.
  Int rows = offset / max(k.size(type.getColumns()), 1) / type.getPanelRows();
  return rows * k.size(getRowBytes(type));
}

void block::lowerView(Distributor &k, ViewOp op) {
  ViewType type = op.getType();
  Grid grid = getGrids(k, op).front();
  Int stride = k.size(type.getStrideBytes()), skipped = 0;
  // Two planes would each skip another number of bytes.
  if (!hasPlanes(type))
    skipped = wide(k.getIndex(op.getColumn()) / grid.getSide(Dim::Column)) *
              grid.getPanelBytes();
  if (op.getRowList())
    return k.setHandles(op,
                        k.descriptor(op.getPointer(), skipped + getStart(k, op),
                                     k.size(type.getBytes())));
  Int start = wide(k.getIndex(op.getRow()) / type.getPanelRows()) * stride;
  start = start + skipped;
  start = start + getStart(k, op);
  // A size of 32 bits needs no clamping.
  bool isSmall = getConstant(type.getBytes()).value_or(INT_MAX) < INT_MAX &&
                 !type.getPitch();
  Int rows = countPanelRows(k, op);
  Int size = isSmall ? rows * narrow(stride) : wide(rows) * stride;
  k.setHandles(op, k.descriptor(op.getPointer(), start, size));
}

//===----------------------------------------------------------------------===//
// Accesses
//===----------------------------------------------------------------------===//

static LogicalResult verifyStart(Operation *op, StringRef axis, Int origin,
                                 Int index, int alignment) {
  if (!origin.getConstant() || !index.getConstant() ||
      (origin + index).getConstant().value_or(0) % alignment == 0)
    return success();
  return op->emitOpError("starts at ")
         << axis << ' ' << (origin + index).getConstant().value_or(0)
         << " of its matrix, which is not a multiple of " << alignment;
}

FailureOr<ViewAccess> ViewAccess::get(Distributor &k, Operation *op,
                                      Value value, Int row, Int column,
                                      Point shape, bool inBounds) {
  auto view = value.getDefiningOp<ViewOp>();
  if (!view)
    return op->emitOpError("needs the result of a rocq_block.view");
  ViewType type = view.getType();
  Int originRow = k.getIndex(view.getRow());
  Int originColumn = k.getIndex(view.getColumn());
  bool isStore = isa<StoreOp>(op);
  int rowAlignment =
      isStore ? 1 : std::min(getLinearExtent(shape.row), type.getPanelRows());
  int columnAlignment = getLinearExtent(shape.column);
  if (failed(verifyStart(op, "row", originRow, row, rowAlignment)) ||
      failed(verifyStart(op, "column", originColumn, column, columnAlignment)))
    return failure();

  ViewAccess access;
  access.descriptor = k.getHandles(view).front();
  access.planes = getGrids(k, view);
  access.limits.alignment = dwordBytes;
  access.row.index = getRemainder(originRow, type.getPanelRows()) + row;
  access.row.alignment = std::max(
      rowAlignment, std::min(getKnownDivisor(originRow), getKnownDivisor(row)));
  if (!hasPlanes(type))
    originColumn =
        getRemainder(originColumn, access.planes[0].getSide(Dim::Column));
  access.column = {originColumn + column, columnAlignment};
  if (!view.getRowList())
    access.boundRows(k, view, row, shape.row, isStore);
  else if (isStore || !row.getConstant())
    return op->emitOpError("can only read a list of rows, at a constant row");
  else
    access.listed = view;
  if (!inBounds)
    access.boundColumns(k, view, column, shape.column);
  return access;
}

void ViewAccess::boundRows(Distributor &k, ViewOp view, Int index, int rows,
                           bool isStore) {
  int side = view.getType().getPanelRows();
  auto countRowsBefore = [&](Int bound) {
    return getExcess(bound, k.getIndex(view.getRow()) + index);
  };
  int endAlignment = getKnownDivisor(view.getType().getRows());
  if (Value end = view.getEndRow())
    endAlignment = std::min(endAlignment, getKnownDivisor(k.getIndex(end)));

  // The descriptor ends with a whole panel, and cannot tell an offset that has
  // wrapped from one inside.
  std::optional<int64_t> stride = getConstant(view.getType().getStrideBytes());
  auto mayWrapFrom = [&](int64_t first) {
    return stride.value_or(nearBytes) >=
           nearBytes / ((first + rows) / side + 2);
  };
  bool mayWrap = mayWrapFrom(index.getConstant().value_or(0));
  if (isStore && (mayWrap || endAlignment < side)) {
    endRow = countRowsBefore(getEndRow(k, view));
    limits.rows = std::min(row.alignment, endAlignment);
  } else if (mayWrap) {
    endRow = countRowsBefore(ceilDiv(getEndRow(k, view), side) * side);
  } else if (!index.getConstant() &&
             mayWrapFrom(
                 tile::Ranges().get(index.get(k)).umax().getZExtValue())) {
    row.index = min(row.index, countPanelRows(k, view) * side);
  }

  if (isStore && view.getFirstRow()) {
    Int first = k.getIndex(view.getFirstRow());
    firstRow = countRowsBefore(first);
    limits.rows =
        std::min({limits.rows, row.alignment, getKnownDivisor(first)});
  }
}

void ViewAccess::boundColumns(Distributor &k, ViewOp view, Int index,
                              int columns) {
  ViewType type = view.getType();
  Int start = k.getIndex(view.getColumn()) + index;
  Int end = getExcess(k.scalar(type.getColumns()), start);
  if (end.getConstant().value_or(0) >= columns)
    return;
  endColumn = end;
  limits.columns =
      std::min(column.alignment, getKnownDivisor(type.getColumns()));
  if (!type.getPanel() && limits.columns < getByteGroup(type)) {
    hasSpareBits = true;
    limits.columns = INT_MAX;
    limits.bytes = 1;
  }
}

Int ViewAccess::isInside(Int laneRow, Int laneColumn, Point element) const {
  // The bound moves rather than the lane, as that is work for the scalar unit.
  Int inside = Int::getBool(true);
  auto require = [&](Int condition) { inside = inside & condition; };
  if (firstRow)
    require(laneRow >= getExcess(*firstRow, element.row));
  if (endRow)
    require(laneRow < getExcess(*endRow, element.row));
  if (endColumn) {
    // Accesses that cannot differ share a mask.
    if (!hasSpareBits)
      element.column -= element.column % limits.columns;
    require(laneColumn < getExcess(*endColumn, element.column));
  }
  return inside;
}

Int ViewAccess::locateListedRow(Distributor &k,
                                function_ref<Int()> getRow) const {
  ViewOp view = listed;
  if (!view)
    return 0;
  OpBuilder::InsertionGuard guard(k);
  k.setInsertionPoint(view);
  Int first = k.getIndex(view.getRow());
  Int entries = getExcess(k.getIndex(view.getEndRow()), first);
  Value list = k.descriptor(view.getRowList(), wide(first) * dwordBytes,
                            wide(entries) * dwordBytes);
  Int entry = getRow() + row.index;
  Int found = k.wrap(k.load(k.getI32Type(), list, entry * dwordBytes));
  Int rows = k.scalar(view.getType().getRows());
  Int stride = narrow(k.size(view.getType().getStrideBytes()));
  return k.mask(min(found, rows) * stride, (entry < entries) & (found < rows));
}
