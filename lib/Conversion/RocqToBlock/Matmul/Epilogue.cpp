//===- Epilogue.cpp - From accumulators to results ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// For all but small tiles, the epilogue is a loop over a few rows at a time. So
// its code stands once, and each thread stores 16 bytes of a row.
//
//===----------------------------------------------------------------------===//

#include "Conversion/RocqToBlock/FusionEmitter.h"
#include "Conversion/RocqToBlock/Matmul/MatmulKernel.h"
#include "rocq/Planning/LoopShape.h"

using namespace mlir;
using namespace rocq;
using namespace rocq::block;
using Values = KernelBuilder::Values;

/// Enough for a bias and a residual.
static constexpr int mostLightOps = 12;

void rocq::storeResults(LaunchBuilder &k, const MatmulKernel &kernel,
                        const TilePlace &place, ValueRange results) {
  FusionEmitter emitter(k, kernel.fusion, place);
  for (auto [matmul, tile] : llvm::zip_equal(kernel.matmuls, results))
    emitter.bind(matmul->getResult(0), tile);
  emitter.storeResults();
}

/// What multiplies each column of the tile; null if nothing does.
static Value loadColumnScales(LaunchBuilder &k, const PackedMatrix &weights,
                              const MatmulTile &tile, const TilePlace &place) {
  if (!weights.rowScales)
    return {};
  auto type = ViewType::get(weights.batches,
                            k.getAffineConstantExpr(weights.paddedRows),
                            k.getF32Type());
  Value view = createView(k, k.read(weights.rowScales.buffer), type, tile.batch,
                          tile.column);
  return createLoad(k, view, 0, 0, 1, place.columns, place.inBounds);
}

/// The f32 results of a matmul at `place`.
static Value scale(LaunchBuilder &k, const MatmulKernel &kernel,
                   const TilePlace &place, Value accumulators,
                   Value columnScales) {
  Value results =
      createSlice(k, accumulators, place.row, 0, place.rows, place.columns);
  if (getElementTypeOrSelf(results).isInteger())
    results = arith::SIToFPOp::create(
        k, getTileType(results).clone(k.getF32Type()), results);
  auto multiply = [&](Value factor) {
    results = arith::MulFOp::create(
        k, results, createBroadcast(k, factor, place.rows, place.columns));
  };
  if (float factor = kernel.route.lhs.factor * kernel.route.rhs.factor;
      factor != 1)
    multiply(
        createSplat(k, k.getF32FloatAttr(factor), place.rows, place.columns));
  // A sum of zero has no sign.
  if (kernel.route.rhs.factor < 0)
    results = arith::AddFOp::create(
        k, results,
        createSplat(k, k.getF32FloatAttr(0), place.rows, place.columns));
  if (columnScales)
    multiply(columnScales);
  if (const PackedMatrix::Part &part = kernel.activations.rowScales)
    multiply(loadBlocks(k, place, part.buffer, part.type, part.blockColumns));
  return results;
}

/// Whether the epilogue can work on the accumulators where they are. A lane has
/// too few neighbours there for a block of codes, and with many accumulators
/// the code would be long and its stores narrow.
static bool staysInPlace(LaunchBuilder &k, const MatmulKernel &kernel,
                         bool storesPartials) {
  auto isOnCodesOrRows = [](Operation &op) {
    return getKind(&op) == OpKind::Conversion ||
           getKind(&op) == OpKind::Reduction;
  };
  return kernel.tiling.m * kernel.tiling.n <=
             int64_t(fewAccumulators) * k.getThreads() &&
         (storesPartials ||
          llvm::none_of(kernel.fusion->getRegion(0).getOps(), isOnCodesOrRows));
}

static int countOps(FusedOp fusion) {
  int ops = 0;
  fusion.walk([&](Operation *op) {
    ops += getKind(op) == OpKind::Conversion ? mostLightOps : 1;
  });
  return ops;
}

/// The rows that give each thread up to `repeats` vectors, as far as the K loop
/// leaves room for them in LDS.
static int countSliceRows(LaunchBuilder &k, const MatmulKernel &kernel,
                          int repeats) {
  const Tiling &tiling = kernel.tiling;
  const Chip &chip = k.getTarget().chip;
  LoopShape loop(chip, kernel.route, tiling, kernel.problem.matmuls);
  int64_t slots = loop.schedule.ldsSlots * loop.slotBytes;
  int64_t room = tiling.workgroups ? chip.ldsBytesPerWorkgroup - slots : slots;
  int64_t rowBytes = tiling.n * kernel.problem.matmuls * int64_t(sizeof(float));
  int64_t rows =
      std::max<int64_t>(k.getThreads() * epilogueVector / tiling.n, 1);
  for (; repeats > 1 && 2 * rows < tiling.m && 2 * rows * rowBytes <= room;
       repeats /= 2)
    rows *= 2;
  return std::min(int(rows), getLinearExtent(tiling.m));
}

void rocq::emitEpilogue(LaunchBuilder &k, const MatmulKernel &kernel,
                        const MatmulTile &tile, ValueRange accumulators,
                        const SplitBuffers &splits) {
  int rows = getRows(accumulators[0]), columns = getColumns(accumulators[0]);
  TilePlace place{.rows = rows,
                  .columns = columns,
                  .baseRow = tile.row,
                  .baseColumn = tile.column,
                  .firstRow = tile.firstRow,
                  .endRow = tile.endRow,
                  .inBounds =
                      kernel.getColumnTiles() * columns == kernel.problem.n};
  auto columnScales =
      llvm::map_to_vector(kernel.weights, [&](const PackedMatrix &weights) {
        return loadColumnScales(k, weights, tile, place);
      });

  auto finishRows = [&](Int row) {
    place.row = row;
    Values results;
    for (auto [all, scales] : llvm::zip_equal(accumulators, columnScales)) {
      Value result = scale(k, kernel, place, all, scales);
      if (!tile.isLeftOver.is(0))
        result = arith::SelectOp::create(
            k, k.i1(tile.isLeftOver),
            createSplat(k, k.getF32FloatAttr(0), place.rows, columns), result);
      results.push_back(result);
    }
    if (splits.partials)
      storePartials(k, kernel, splits, place, tile.split, results);
    else
      storeResults(k, kernel, place, results);
  };
  auto forEachSlice = [&](int repeats, function_ref<void(Int)> body) {
    place.rows = countSliceRows(k, kernel, repeats);
    k.loop(0, rows, place.rows, body);
  };
  // A short body would mostly wait for LDS, and for its branch.
  bool isLight = splits.partials || countOps(kernel.fusion) <= mostLightOps;
  if (staysInPlace(k, kernel, bool(splits.partials)))
    finishRows(0);
  else
    forEachSlice(isLight ? 4 : 1, finishRows);
  if (!splits.counters)
    return;

  Value isLast =
      ArriveOp::create(k, k.write(splits.counters), k.i32(tile.number),
                       kernel.tiling.splitK, /*lds_offset=*/nullptr);
  k.when(k.wrap(isLast), [&] {
    Int end = tile.endRow ? *tile.endRow : k.scalar(kernel.activations.rows);
    forEachSlice(1, [&](Int row) {
      place.row = row;
      k.when(place.getRow() < end,
             [&] { addSplits(k, kernel, splits, place); });
    });
  });
}
