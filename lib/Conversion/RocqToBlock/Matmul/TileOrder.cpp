//===- TileOrder.cpp - Which tile a workgroup computes --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/RocqToBlock/Matmul/MatmulKernel.h"

#include "Conversion/RocqToBlock/Indexing.h"
#include "Dialect/Block/Utils/TileMath.h"

using namespace mlir;
using namespace rocq;
using namespace rocq::block;
using Values = KernelBuilder::Values;

TileOrder::TileOrder(ProgramBuilder &program, const MatmulKernel &kernel)
    : kernel(kernel) {
  MatmulOpInterface matmul = kernel.matmuls.front();
  int64_t rows = kernel.tiling.m;
  if (const PackedMatrix::Part &scales = kernel.activations.scales)
    rowAlignment = std::min<int64_t>(rows, scales.type.getPanelRows());

  AffineExpr allRows = kernel.rows;
  AffineExpr batches = kernel.weights.front().batches;
  if (matmul.getRowCounts()) {
    counts = program.getStorage(matmul.getRowCounts()).data;
    // The left-over rows are one more expert's, and no tile is empty.
    rowTiles = getLesser(
        allRows,
        (allRows + (batches + 1) * (rows + rowAlignment - 2)).floorDiv(rows));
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

/// Each wave scans the counts of all experts for itself.
Int TileOrder::findExpert(LaunchBuilder &k, Int index, MatmulTile &tile) const {
  constexpr int64_t mostTogether = 512;
  MatmulOpInterface matmul = kernel.matmuls.front();
  AffineExpr batches = kernel.weights.front().batches;
  int together = int(std::clamp<int64_t>(
      llvm::PowerOf2Ceil(getConstant(batches).value_or(mostTogether)),
      k.getWaveSize(), mostTogether));
  Int experts = k.scalar(batches), rows = k.scalar(kernel.rows);
  int64_t height = kernel.tiling.m;
  bool isTrusted = false;
  if (auto sort = findSort(matmul.getRowCounts(), Sorted::Counts))
    isTrusted = k.getProgram().getDim(sort.getTokens(), 0) == kernel.rows;

  // The first two are of all experts, and the others of those up to the tile's.
  enum Sum : uint8_t {
    AllRows,
    AllTiles,
    Experts,
    Tiles,
    FirstRow,
    EndRow,
    Count
  };
  auto scan = [&](Int firstExpert, ValueRange before) {
    TileValue numbers = countInEachWave(k, firstExpert, together);
    TileValue own(k, createGather(k, counts, k.getI32Type(), numbers, together,
                                  0, batches, numbers < experts));
    auto accumulate = [&](TileValue terms, Sum sum) {
      return TileValue(k, ScanOp::create(k, Value(terms))) +
             k.wrap(before[sum]);
    };
    // A check reports wrong counts. They only must not lead outside.
    auto clamp = [&](TileValue x) {
      return isTrusted ? x : min(max(x, 0), rows);
    };
    own = clamp(own);
    TileValue ends = accumulate(own, AllRows), firsts = clamp(ends - own);
    own = max(clamp(ends) - firsts, 0);
    TileValue tiles =
        select(isEqual(own, 0), 0,
               (firsts % rowAlignment + own + (height - 1)) / height);
    TileValue tileEnds = accumulate(tiles, AllTiles);
    TileValue isBefore = (tileEnds <= index) & (numbers < experts);
    TileValue terms[] = {own,
                         tiles,
                         select(isBefore, 1, 0),
                         select(isBefore, tiles, 0),
                         select(isBefore, own, 0),
                         select(tileEnds - tiles <= index, own, 0)};
    Values next;
    for (auto [sum, term] : llvm::zip_equal(before, terms))
      next.push_back(arith::AddIOp::create(k, sum, k.i32(term.getSum())));
    return next;
  };
  Values sums(Count, k.i32(0));
  sums = getConstant(batches).value_or(INT64_MAX) <= together
             ? scan(0, sums)
             : k.loop(0, experts, together, sums, scan);

  tile.batch = k.wrap(sums[Experts]);
  tile.isLeftOver = tile.batch == experts;
  Int counted = min(k.wrap(sums[AllRows]), rows);
  Int end =
      readsLeftOverRows(kernel.fusion, matmul.getRowCounts()) ? rows : counted;
  tile.firstRow = min(k.wrap(sums[FirstRow]), rows);
  tile.endRow = select(tile.isLeftOver, end, min(k.wrap(sums[EndRow]), rows));
  tile.row = *tile.firstRow / rowAlignment * rowAlignment +
             (index - k.wrap(sums[Tiles])) * height;
  Int leftOver =
      select(end == counted, 0,
             ceilDiv(counted % rowAlignment + (end - counted), height));
  return k.wrap(sums[AllTiles]) + leftOver;
}

/// Hardware deals workgroups out to the XCDs in turn. Renumbered, each XCD gets
/// one stretch of tiles, and bands make that stretch compact, so that its L2
/// sees the same rows and columns again.
std::pair<Int, Int> TileOrder::getTileIndices(LaunchBuilder &k, Int number,
                                              Int down) const {
  Int id = number;
  int64_t across = kernel.getColumnTiles();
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

void TileOrder::withExpertTile(
    LaunchBuilder &k, MatmulTile tile,
    function_ref<void(const MatmulTile &)> body) const {
  int64_t across = kernel.getColumnTiles();
  Int index = tile.number / across, column = tile.number % across;
  // Where an expert has several tiles, they should meet in one L2.
  if (kernel.tiling.m > 2 * fragmentRows) {
    Int down = max(findExpert(k, 0, tile), 1);
    std::tie(index, column) =
        getTileIndices(k, min(tile.number, down * across - 1), down);
  }
  tile.column = column * kernel.tiling.n;
  // If no expert has rows, an empty tile is still there to combine them.
  tile.down = max(findExpert(k, index, tile), 1);
  k.when(tile.number < tile.down * across, [&] { body(tile); });
}

void TileOrder::withTile(LaunchBuilder &k, Int number,
                         function_ref<void(const MatmulTile &)> body) const {
  const Tiling &tiling = kernel.tiling;
  MatmulTile tile{.number = number};
  tile.split = tiling.splitK > 1 ? k.workgroup(1) : 0;
  if (counts)
    return withExpertTile(k, tile, body);
  auto [index, column] = getTileIndices(k, number, k.scalar(rowTiles));
  tile.column = column * tiling.n;
  if (!batchRows) {
    tile.row = index * tiling.m;
    return body(tile);
  }
  tile.batch = index / k.scalar(batchTiles);
  tile.firstRow = tile.batch * k.scalar(batchRows);
  tile.endRow = *tile.firstRow + k.scalar(batchRows);
  tile.row = *tile.firstRow / rowAlignment * rowAlignment +
             index % k.scalar(batchTiles) * tiling.m;
  k.when(tile.row < *tile.endRow, [&] { body(tile); });
}
