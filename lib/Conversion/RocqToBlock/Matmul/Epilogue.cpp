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
#include "Conversion/RocqToBlock/Indexing.h"
#include "Conversion/RocqToBlock/Matmul/MatmulKernel.h"
#include "Dialect/Block/Utils/TileMath.h"
#include "rocq/Planning/LoopShape.h"

using namespace mlir;
using namespace rocq;
using namespace rocq::block;
using Values = KernelBuilder::Values;

/// Enough for a bias and a residual.
static constexpr int mostLightOps = 12;

static bool worksOnCodesOrRows(const MatmulKernel &kernel) {
  return llvm::any_of(kernel.fusion->getRegion(0).getOps(), [](Operation &op) {
    return getKind(&op) == OpKind::Conversion ||
           getKind(&op) == OpKind::Reduction;
  });
}

/// The even and the odd columns. Adding -0 changes no number.
static Values deinterleave(LaunchBuilder &k, const MatmulKernel &kernel,
                           Value tile) {
  int rows = getRows(tile), columns = getColumns(tile);
  TileValue numbers =
      worksOnCodesOrRows(kernel)
          ? countColumns(k, rows, columns, kernel.getEpilogueVector())
          : TileValue::count(k, 1, columns);
  Values parts;
  for (int part : {0, 1})
    parts.push_back(select(isEqual(numbers % 2, part), TileValue(k, tile), -0.0)
                        .reduce(vector::CombiningKind::ADD, rows, columns / 2));
  return parts;
}

void rocq::storeResults(LaunchBuilder &k, const MatmulKernel &kernel,
                        TilePlace place, ValueRange results,
                        const KnownRows &known) {
  Values tiles(results);
  if (kernel.merging == Merging::Interleaved) {
    tiles = deinterleave(k, kernel, results[0]);
    place.columns /= 2;
    place.baseColumn = place.baseColumn / 2;
  }
  FusionEmitter emitter(k, kernel.fusion, place);
  for (auto [tensor, tile] : known)
    emitter.bindRows(tensor, tile);
  for (auto [index, tile] : llvm::enumerate(tiles)) {
    if (kernel.merging == Merging::None) {
      emitter.bind(kernel.matmuls[index]->getResult(0), tile);
      continue;
    }
    Value merged = kernel.matmuls.front()->getResult(0);
    Position own = getOwnPosition(k.getProgram().getShapes().getShape(merged),
                                  k.getContext());
    emitter.bind(merged,
                 getPartPosition(own, kernel.merging, int(index),
                                 getShapeOf(merged.getType()).back() / 2),
                 tile);
  }
  emitter.storeResults();
}

/// A number for each of a tile's rows, from `view`. Lanes span one fragment, so
/// that a slice of it needs no more LDS than one of the accumulators.
static Value loadColumn(LaunchBuilder &k, Value view, int rows) {
  Value tile = createLoad(k, view, 0, 0, rows, 1, /*inBounds=*/true);
  RankedTensorType plain = getTileType(tile);
  tile.setType(withLayout(
      plain, getBlockedLayout(fragmentRows, 1, 1, k.getWaveSize(),
                              k.getThreads() / k.getWaveSize()) *
                 Layout::identity(getLinearExtent(rows) / fragmentRows,
                                  Dim::Register, Dim::Row)));
  return ConvertLayoutOp::create(k, plain, tile);
}

/// What the sort knows of the tile's rows: their one expert, and their weights.
/// The epilogue's loop would wait for each load of those.
static KnownRows loadSortedRows(LaunchBuilder &k, const MatmulKernel &kernel,
                                const MatmulTile &tile) {
  auto sort = findSort(MatmulOpInterface(kernel.matmuls[0]).getRowCounts(),
                       Sorted::Counts);
  KnownRows known;
  if (!sort || k.getProgram().getDim(sort.getTokens(), 0) != kernel.rows)
    return known;
  for (Value input : getInputs(kernel.fusion)) {
    if (findSort(input, Sorted::Experts) == sort)
      known.emplace_back(
          input, createBroadcast(
                     k, k.i32(select(tile.isLeftOver, -1, tile.batch)), 1, 1));
    if (findSort(input, Sorted::RowWeights) != sort)
      continue;
    auto type =
        ViewType::get(kernel.rows, k.getAffineConstantExpr(1), k.getF32Type());
    Value view = createView(k, k.read(k.getProgram().getStorage(input).data),
                            type, tile.row, 0);
    known.emplace_back(input, loadColumn(k, view, int(kernel.tiling.m)));
  }
  return known;
}

/// What multiplies each column of the tile; null if nothing does.
static Value loadColumnScales(LaunchBuilder &k, const PackedMatrix &weights,
                              const MatmulTile &tile, const TilePlace &place) {
  if (!weights.rowScales)
    return {};
  auto type = ViewType::get(weights.batches * (weights.half ? 2 : 1),
                            k.getAffineConstantExpr(weights.paddedRows),
                            k.getF32Type());
  Value view = createView(k, k.read(weights.rowScales.buffer), type,
                          weights.getNumber(tile.batch), tile.column);
  return createLoad(k, view, 0, 0, 1, place.columns, place.inBounds);
}

/// The f32 results of a matmul at `place`.
static Value scale(LaunchBuilder &k, const MatmulKernel &kernel,
                   const TilePlace &place, Value accumulators,
                   Value columnScales, Value rowScales) {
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
  if (rowScales)
    multiply(createSlice(k, rowScales, place.row, 0, place.rows, 1));
  else if (const PackedMatrix::Part &part = kernel.activations.rowScales)
    multiply(loadBlocks(k, place, part.buffer, part.type, part.blockColumns));
  return results;
}

/// Whether the epilogue can work on the accumulators where they are. A lane has
/// too few neighbours there for a block of codes, and with many accumulators
/// the code would be long and its stores narrow.
static bool staysInPlace(LaunchBuilder &k, const MatmulKernel &kernel,
                         bool storesPartials) {
  return kernel.tiling.m * kernel.tiling.n <=
             int64_t(fewAccumulators) * k.getThreads() &&
         (storesPartials || !worksOnCodesOrRows(kernel));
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
  // An expert's rows may bring a scale and a weight.
  if (kernel.problem.isGrouped)
    rowBytes += 2 * int64_t(sizeof(float));
  int64_t rows = std::max<int64_t>(
      k.getThreads() * kernel.getEpilogueVector() / tiling.n, 1);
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

  Value gatheredScales;
  if (kernel.activations.rowScales &&
      MatmulOpInterface(kernel.matmuls[0]).getRowIndices())
    gatheredScales = loadColumn(
        k, openActivations(k, kernel, tile, kernel.activations.rowScales),
        rows);
  KnownRows known;
  if (!splits.partials)
    known = loadSortedRows(k, kernel, tile);

  auto finishRows = [&](Int row) {
    place.row = row;
    Values results;
    for (auto [all, scales] : llvm::zip_equal(accumulators, columnScales)) {
      Value result = scale(k, kernel, place, all, scales, gatheredScales);
      if (!tile.isLeftOver.is(0))
        result = arith::SelectOp::create(
            k, k.i1(tile.isLeftOver),
            createSplat(k, k.getF32FloatAttr(0), place.rows, columns), result);
      results.push_back(result);
    }
    if (splits.partials)
      return storePartials(k, kernel, splits, place, tile.split, results);
    KnownRows slices = known;
    for (auto &[tensor, all] : slices)
      if (getRows(all) > 1)
        all = createSlice(k, all, row, 0, place.rows, 1);
    storeResults(k, kernel, place, results, slices);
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
  auto combine = [&] {
    if (kernel.combine)
      kernel.combine->arrive(k, tile.down, tile.column, columns);
  };
  if (!splits.counters)
    return combine();

  Value isLast =
      ArriveOp::create(k, k.write(splits.counters), k.i32(tile.number),
                       k.i32(kernel.tiling.splitK), /*lds_offset=*/nullptr);
  k.when(k.wrap(isLast), [&] {
    Int end = tile.endRow ? *tile.endRow : k.scalar(kernel.rows);
    forEachSlice(1, [&](Int row) {
      place.row = row;
      k.when(place.getRow() < end,
             [&] { addSplits(k, kernel, splits, place); });
    });
    combine();
  });
}
