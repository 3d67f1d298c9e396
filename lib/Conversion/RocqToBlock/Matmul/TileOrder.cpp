//===- TileOrder.cpp - Which tile a workgroup computes --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/RocqToBlock/Matmul/MatmulKernel.h"

using namespace mlir;
using namespace rocq;
using namespace rocq::block;
using Values = KernelBuilder::Values;

namespace {
/// The columns of the list of tiles.
enum Field : uint8_t { Expert, Row, FirstRow, EndRow, Fields };
} // namespace

TileOrder::TileOrder(ProgramBuilder &program, const MatmulKernel &kernel)
    : kernel(kernel) {
  MatmulOpInterface matmul = kernel.matmuls.front();
  int64_t rows = kernel.tiling.m;
  if (const PackedMatrix::Part &scales = kernel.activations.scales)
    rowAlignment = std::min<int64_t>(rows, scales.type.getPanelRows());

  AffineExpr allRows = kernel.activations.rows;
  AffineExpr batches = kernel.weights.front().batches;
  if (Value counts = matmul.getRowCounts()) {
    // The left-over rows are one more expert's, and none has less than a row.
    AffineExpr filled = batches + 1;
    if (std::optional<int64_t> most = getConstant(kernel.mostRows);
        most && *most < getConstant(filled).value_or(0))
      filled = kernel.mostRows;
    rowTiles = (allRows + filled * (rows + rowAlignment - 2)).floorDiv(rows);
    listExpertTiles(program, counts);
  } else if (getShapeOf(matmul.getRhs().getType()).size() > 2) {
    batchRows = program.getDim(matmul.getLhs(), 1);
    int64_t slack = batchRows.isMultipleOf(rowAlignment) ? 0 : rowAlignment - 1;
    batchTiles = (batchRows + slack).ceilDiv(rows);
    rowTiles = batchTiles * batches;
  } else {
    rowTiles = allRows.ceilDiv(rows);
  }
}

AffineExpr TileOrder::getMostTiles() const {
  // A batch or an expert has at most two tiles that are not full.
  AffineExpr spare = kernel.weights.front().batches * 2 + 2;
  return (kernel.mostRows.ceilDiv(kernel.tiling.m) + spare) *
         kernel.getColumnTiles();
}

SmallVector<AffineExpr> TileOrder::getGrid() const {
  const Tiling &tiling = kernel.tiling;
  MLIRContext *context = rowTiles.getContext();
  if (tiling.workgroups)
    return {getAffineConstantExpr(tiling.workgroups, context)};
  return {getTiles(), getAffineConstantExpr(tiling.splitK, context)};
}

/// A workgroup walks the counts to find the rows of some tiles.
void TileOrder::listExpertTiles(ProgramBuilder &program, Value counts) {
  using namespace arith;
  constexpr int threads = 64;
  LaunchBuilder k(program, kernel.fusion->getLoc(), "list_expert_tiles",
                  threads);
  listType = ViewType::get(rowTiles, program.getSize(Fields), k.getI32Type());
  tileList = program.createWorkspace(listType.getBytes());
  AffineExpr batches = kernel.weights.front().batches;
  Value countsView = createView(
      k, k.read(program.getStorage(counts).data),
      ViewType::get(batches, program.getSize(1), k.getI32Type()), 0, 0);

  auto repeat = [&](Int number) {
    return createBroadcast(k, k.i32(number), threads, 1);
  };
  Int own = k.workgroup() * threads;
  Int experts = k.scalar(batches), rows = k.scalar(kernel.activations.rows);
  // After the fields, the loop carries the expert's first row and first tile.
  auto search = [&](Int expert, ValueRange carried) {
    Int first = k.wrap(carried[Fields]), firstTile = k.wrap(carried.back());
    Int count = createExtract(
        k, createLoad(k, countsView, expert, 0, 1, 1, /*inBounds=*/true), 0);
    count =
        select(expert == experts, rows, select((count >> 31) == 0, count, 0));
    Int end = first + min(count, rows - first);
    Int origin = first / rowAlignment * rowAlignment;
    Int tiles = select(end == first, 0, ceilDiv(end - origin, kernel.tiling.m));

    Value index = AddIOp::create(k, IotaOp::create(k, carried[0].getType(), 0),
                                 repeat(own - firstTile));
    Value isOwn = CmpIOp::create(k, CmpIPredicate::ult, index, repeat(tiles));
    Value row = AddIOp::create(
        k, MulIOp::create(k, index, repeat(kernel.tiling.m)), repeat(origin));
    Values next{repeat(expert), row, repeat(first), repeat(end)};
    for (auto [field, before] : llvm::zip(next, carried))
      field = SelectOp::create(k, isOwn, field, before);
    next.append({k.i32(end), k.i32(firstTile + tiles)});
    return next;
  };
  Values initial(Fields, repeat(0));
  initial.append(2, k.i32(0));
  Values found = k.loop(0, experts + 1, 1, initial, search);

  Value list = createView(k, k.write(tileList), listType, own, 0);
  for (int field : llvm::seq<int>(Fields))
    createStore(k, found[field], list, 0, field, /*inBounds=*/true);
  listing = k.launch({rowTiles.ceilDiv(threads)});
}

/// Hardware deals workgroups out to the XCDs in turn. Renumbered, each XCD gets
/// one stretch of tiles, and bands make that stretch compact, so that its L2
/// sees the same rows and columns again.
std::pair<Int, Int> TileOrder::getTileIndices(LaunchBuilder &k,
                                              Int number) const {
  Int id = number;
  int64_t across = kernel.getColumnTiles();
  // The end of a list is empty, and would leave whole XCDs idle.
  if (tileList)
    return {id / across, id % across};
  Int down = k.scalar(rowTiles);
  if (down.is(1))
    return {0, id};

  int xcds = k.getTarget().device.xcds;
  Int tiles = down * across, xcd = id % xcds;
  id = xcd * (tiles / xcds) + min(xcd, tiles % xcds) + id / xcds;

  int64_t band = std::max<int64_t>(kernel.tiling.band, 1);
  Int first = id / (band * across) * band, within = id % (band * across);
  Int height = (down % band).is(0) ? band : min(down - first, band);
  return {first + within % height, within / height};
}

void TileOrder::forEachTile(LaunchBuilder &k,
                            function_ref<void(const MatmulTile &)> body) const {
  if (!kernel.tiling.workgroups)
    return withTile(k, k.workgroup(), body);
  // The first tile's loads start before the loop.
  Int tiles = k.scalar(getTiles());
  k.when(k.workgroup() < tiles, [&] {
    k.loop(k.workgroup(), tiles, kernel.tiling.workgroups, [&](Int number) {
      k.getInsertionBlock()->getParentOp()->setAttr(
          BlockDialect::persistentAttrName, k.getUnitAttr());
      withTile(k, number, body);
    });
  });
}

void TileOrder::withTile(LaunchBuilder &k, Int number,
                         function_ref<void(const MatmulTile &)> body) const {
  const Tiling &tiling = kernel.tiling;
  auto [down, across] = getTileIndices(k, number);
  MatmulTile tile{.number = number};
  tile.column = across * tiling.n;
  tile.split = tiling.splitK > 1 ? k.workgroup(1) : 0;

  if (tileList) {
    Value entry =
        createLoad(k, createView(k, k.read(tileList), listType, down, 0), 0, 0,
                   1, Fields, /*inBounds=*/true);
    tile.batch = createExtract(k, entry, Expert);
    tile.row = createExtract(k, entry, Row);
    tile.firstRow = createExtract(k, entry, FirstRow);
    tile.endRow = createExtract(k, entry, EndRow);
    tile.isLeftOver = tile.batch == k.scalar(kernel.weights.front().batches);
  } else if (batchRows) {
    tile.batch = down / k.scalar(batchTiles);
    tile.firstRow = tile.batch * k.scalar(batchRows);
    tile.endRow = *tile.firstRow + k.scalar(batchRows);
    tile.row = *tile.firstRow / rowAlignment * rowAlignment +
               down % k.scalar(batchTiles) * tiling.m;
  } else {
    tile.row = down * tiling.m;
    return body(tile);
  }
  k.when(tile.row < *tile.endRow, [&] { body(tile); });
}
