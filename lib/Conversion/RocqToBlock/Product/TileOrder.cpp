//===- TileOrder.cpp - Which tile a workgroup computes --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/RocqToBlock/Product/Dwords.h"
#include "Conversion/RocqToBlock/Product/ProductKernel.h"

using namespace mlir;
using namespace rocq;

/// An entry of the list is four dwords: expert, row, first row and end row.
static constexpr int entryBytes = 16;

TileOrder::TileOrder(ProgramBuilder &program, const ProductKernel &kernel)
    : kernel(kernel) {
  MatmulOpInterface product = kernel.products.front();
  int64_t rows = kernel.tiling.m;
  if (kernel.route.lhs.scaling == Scaling::Instruction)
    rowAlignment = std::min<int64_t>(rows, ScalePanels::rows);

  AffineExpr allRows = kernel.activations.rows;
  AffineExpr groups = kernel.weights.front().groups;
  if (Value counts = product.getRowCounts()) {
    // The left-over rows are one more group, and no group is less than a row.
    AffineExpr filled = groups + 1;
    if (std::optional<int64_t> most = getConstant(kernel.mostRows);
        most && *most < getConstant(filled).value_or(0))
      filled = kernel.mostRows;
    rowTiles = (allRows + filled * (rows + rowAlignment - 2)).floorDiv(rows);
    listExpertTiles(program, counts);
  } else if (getShapeOf(product.getRhs().getType()).size() > 2) {
    batchRows = program.getDim(product.getLhs(), 1);
    int64_t slack = batchRows.isMultipleOf(rowAlignment) ? 0 : rowAlignment - 1;
    batchTiles = (batchRows + slack).ceilDiv(rows);
    rowTiles = batchTiles * groups;
  } else {
    rowTiles = allRows.ceilDiv(rows);
  }
}

SmallVector<AffineExpr> TileOrder::getGrid() const {
  return {rowTiles * kernel.getColumnTiles(),
          getAffineConstantExpr(kernel.tiling.splitK, rowTiles.getContext())};
}

/// Each thread walks the counts to find the rows of one tile.
void TileOrder::listExpertTiles(ProgramBuilder &program, Value counts) {
  constexpr int threads = 64;
  tileList = program.createWorkspace(rowTiles * entryBytes);
  LaunchBuilder k(program, kernel.group->getLoc(), "list_expert_tiles",
                  threads);
  Int tile = k.workgroup() * threads + k.thread();
  Int experts = k.scalar(kernel.weights.front().groups);
  Int rows = k.scalar(kernel.activations.rows);
  Value window = k.descriptor(k.read(program.getStorage(counts).data), 0,
                              wide(experts) * 4);

  KernelBuilder::Values found = k.loop(
      0, experts + 1, 1, {k.i32(0), k.i32(0), gather(k, {0, 0, 0, 0}).get(k)},
      [&](Int expert, ValueRange carried) -> KernelBuilder::Values {
        Int first = k.wrap(carried[0]), firstTile = k.wrap(carried[1]);
        Int count = k.wrap(k.load(k.getI32Type(), window, expert * 4));
        count = select(expert == experts, rows,
                       select((count >> 31) == 0, count, 0));
        Int end = first + min(count, rows - first);
        Int origin = first / rowAlignment * rowAlignment;
        Int tiles =
            select(end == first, 0, ceilDiv(end - origin, kernel.tiling.m));
        Int index = tile - firstTile;
        Int entry =
            gather(k, {expert, origin + min(index, tiles) * kernel.tiling.m,
                       first, end});
        return {k.i32(end), k.i32(firstTile + tiles),
                arith::SelectOp::create(k, k.i1(index < tiles), entry.get(k),
                                        carried[2])};
      });
  k.store(found[2],
          k.descriptor(k.write(tileList), 0, k.size(rowTiles * entryBytes)),
          tile * entryBytes);
  listing = k.launch({rowTiles.ceilDiv(threads)});
}

/// Hardware deals workgroups out to the XCDs in turn. Renumbered, each XCD gets
/// one stretch of tiles, and bands make that stretch compact, so that its L2
/// sees the same rows and columns again.
std::pair<Int, Int> TileOrder::getTileIndices(LaunchBuilder &k) const {
  Int id = k.workgroup();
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

void TileOrder::withTile(LaunchBuilder &k,
                         function_ref<void(const TilePlace &)> body) const {
  const Tiling &tiling = kernel.tiling;
  auto [down, across] = getTileIndices(k);
  TilePlace tile;
  tile.column = across * tiling.n;
  tile.split = tiling.splitK > 1 ? k.workgroup(1) : 0;
  if (tiling.wavesM > 1)
    tile.waveRow = k.wave() / tiling.wavesN * (tiling.m / tiling.wavesM);
  tile.waveColumn = k.wave() % tiling.wavesN * (tiling.n / tiling.wavesN);

  if (tileList) {
    Dwords entry(k, k.load(k.getDwordsType(4),
                           k.descriptor(k.read(tileList),
                                        wide(down) * entryBytes, entryBytes),
                           0));
    tile.group = k.uniform(entry[0]);
    tile.row = k.uniform(entry[1]);
    tile.firstRow = k.uniform(entry[2]);
    tile.endRow = k.uniform(entry[3]);
    tile.isLeftOver = tile.group == k.scalar(kernel.weights.front().groups);
  } else if (batchRows) {
    tile.group = down / k.scalar(batchTiles);
    tile.firstRow = tile.group * k.scalar(batchRows);
    tile.endRow = tile.firstRow + k.scalar(batchRows);
    tile.row = tile.firstRow / rowAlignment * rowAlignment +
               down % k.scalar(batchTiles) * tiling.m;
  } else {
    tile.row = down * tiling.m;
    tile.endRow = k.scalar(kernel.activations.rows);
    return body(tile);
  }
  k.when(tile.row < tile.endRow, [&] { body(tile); });
}
