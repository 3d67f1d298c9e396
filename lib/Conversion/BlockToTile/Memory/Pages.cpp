//===- Pages.cpp - Loads through a table of pages -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Where the lanes of each access stay within a page, the scalar unit looks that
// page up and makes a descriptor of its rows. What lies past the end then reads
// as zero at no cost to the lanes. With smaller pages, each lane looks up its
// own.
//
//===----------------------------------------------------------------------===//

#include "Conversion/BlockToTile/Memory/View.h"

#include "Dialect/Rocq/IR/Sizes.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

#include <map>
#include <numeric>

using namespace mlir;
using namespace rocq;
using namespace rocq::block;

/// Of the table of pages.
static constexpr int entryBytes = sizeof(int32_t);

namespace {
class PagedLoad {
public:
  PagedLoad(Distributor &k, LoadOp op, PagedViewOp view);
  LogicalResult lower();

private:
  Value openRun(Int row);
  Value loadInRun(const Access &access, Type type);
  Value loadByAddress(const Access &access, Type type);

  /// Where the lane reads, from the start of a row.
  Int getColumnBytes();
  Int isWanted(const Access &access);
  Int locate(Int page, Int row) const {
    return wide(page) * pageBytes + row % pageSize * rowBytes;
  }

  Distributor &k;
  LoadOp op;
  PagedViewOp view;
  TileLayout tile;
  int bits;
  int64_t pageSize, rowBytes, pageBytes, columns;
  /// So many aligned rows of the tile lie in one page.
  int run;
  Int firstRow, firstColumn, end, laneRow, laneColumn;
  Value base;
  std::map<int, Value> descriptors;
};
} // namespace

PagedLoad::PagedLoad(Distributor &k, LoadOp op, PagedViewOp view)
    : k(k), op(op), view(view), tile(op.getType()), bits(getBits(op)),
      pageSize(getConstant(view.getType().getRows()).value_or(1)),
      rowBytes(getConstant(view.getType().getStrideBytes()).value_or(0)),
      pageBytes(int64_t(view.getStride()) * bits / 8),
      columns(getConstant(view.getType().getColumns()).value_or(0)),
      run(std::gcd<int64_t>(pageSize, getLinearExtent(getRows(op)))),
      firstRow(k.getIndex(op.getRow())),
      firstColumn(k.getIndex(op.getColumn())), end(k.wrap(view.getEndRow())),
      laneRow(k.getOrigin(tile.getLinear(), Dim::Row)),
      laneColumn(k.getOrigin(tile.getLinear(), Dim::Column)),
      base(addBytes(k, view.getPointer(),
                    wide(k.getIndex(view.getOffset())) * bits / 8)) {}

Int PagedLoad::getColumnBytes() {
  return (firstColumn + laneColumn) * bits / 8;
}

/// As far as the end of the rows and the page's number do not decide.
Int PagedLoad::isWanted(const Access &access) {
  Int wanted = Int::getBool(true);
  if (!op.getInBounds())
    wanted =
        firstColumn + laneColumn < getExcess(columns, access.element.column);
  if (view.getFirstRow())
    wanted = wanted & (laneRow >= getExcess(k.wrap(view.getFirstRow()),
                                            firstRow + access.element.row));
  return wanted;
}

/// A descriptor of the run that starts at `row`, which all lanes agree on.
Value PagedLoad::openRun(Int row) {
  Int entry = min(row, getExcess(end, 1)) / pageSize;
  Value table =
      addBytes(k, view.getTable(), k.wrap(view.getEntry()) * entryBytes);
  Int page = k.wrap(
      tile::ScalarLoadOp::create(k, table, k.i64(wide(entry) * entryBytes)));
  // Of a clamp that it sees whole, LLVM makes a vector instruction.
  Int rows = min(k.uniform(getExcess(end, row)), run);
  rows = select(page < k.wrap(view.getPages()), rows, 0);
  return k.descriptor(base, locate(page, pageSize == run ? Int(0) : row),
                      rows * rowBytes);
}

Value PagedLoad::loadInRun(const Access &access, Type type) {
  int first = llvm::alignDown(access.element.row, run);
  Value &descriptor = descriptors[first];
  if (!descriptor)
    descriptor = openRun(firstRow + first +
                         k.apply(keepLaneBits(tile.getLinear(), -run, 0),
                                 Dim::Wave, k.wave(), Dim::Row));
  Int offset = laneRow % run * rowBytes + getColumnBytes();
  int64_t constant = (access.element.row - first) * rowBytes +
                     access.element.column * bits / 8 + access.skipped;
  return k.load(type, descriptor, k.mask(offset, isWanted(access)) + constant,
                0, {op.getNontemporal()});
}

/// A lane that reads nothing takes the first bytes of the matrix, and drops
/// them.
Value PagedLoad::loadByAddress(const Access &access, Type type) {
  Int row = firstRow + laneRow + access.element.row;
  Value table =
      k.descriptor(view.getTable(), k.wrap(view.getEntry()) * entryBytes,
                   wide(ceilDiv(end, pageSize)) * entryBytes);
  Int page = k.wrap(k.load(k.getI32Type(), table, row / pageSize * entryBytes));
  Int wanted =
      isWanted(access) & (row < end) & (page < k.wrap(view.getPages()));
  Int offset = locate(page, row) + getColumnBytes() +
               (access.element.column * bits / 8 + access.skipped);
  Value loaded = LLVM::LoadOp::create(
      k, type, addBytes(k, base, select(wanted, offset, wide(0))),
      std::gcd(access.bytes, 4));
  return arith::SelectOp::create(
      k, k.i1(wanted), loaded,
      arith::ConstantOp::create(k, k.getZeroAttr(type)));
}

LogicalResult PagedLoad::lower() {
  int group = 8 / std::gcd(8, bits);
  Grid grid{
      Layout::identity(group, Dim::Offset, Dim::Column), bits, 0, rowBytes,
      int(std::gcd(std::gcd(rowBytes, pageBytes),
                   std::gcd<int64_t>(columns * bits / 8, maxAccessBytes)))};
  Placement placement(k, grid, tile.getLinear(), {0},
                      {0, getLinearExtent(getColumns(op))});
  FailureOr<Transfer> transfer = Transfer::plan(
      op, placement, getElements(tile),
      {.columns = op.getInBounds() ? INT_MAX : getLinearExtent(int(columns)),
       .alignment = 4});
  if (failed(transfer))
    return failure();
  bool agree = llvm::all_of(tile.getLinear().getBases(Dim::Lane),
                            [&](Point basis) { return basis.row < run; });
  k.set(op, transfer->read(k, op.getType().getElementType(),
                           [&](const Access &access, Type type) {
                             return agree ? loadInRun(access, type)
                                          : loadByAddress(access, type);
                           }));
  return success();
}

LogicalResult block::lowerPagedLoad(Distributor &k, LoadOp op,
                                    PagedViewOp view) {
  return PagedLoad(k, op, view).lower();
}
