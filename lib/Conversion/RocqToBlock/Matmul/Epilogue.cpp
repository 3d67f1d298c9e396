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
#include "rocq/Planning/Schedule.h"

using namespace mlir;
using namespace rocq;
using namespace rocq::block;
using Values = KernelBuilder::Values;

/// The neighbouring columns that a thread finishes at once.
static constexpr int vectorLength = 8;

static void storeResults(LaunchBuilder &k, const MatmulKernel &kernel,
                         const TilePlace &place, ValueRange results) {
  FusionEmitter emitter(k, kernel.fusion, place);
  for (auto [matmul, tile] : llvm::zip_equal(kernel.matmuls, results))
    emitter.bind(matmul->getResult(0), tile);
  emitter.storeResults();
}

//===----------------------------------------------------------------------===//
// Split K
//===----------------------------------------------------------------------===//

static int64_t getPartialColumns(const MatmulKernel &kernel) {
  return llvm::alignTo(kernel.problem.n, vectorLength);
}

/// Partial sums are [split][matmul][row][column], in f32.
static Value openPartials(LaunchBuilder &k, const MatmulKernel &kernel,
                          Value pointer, const TilePlace &place, Int split,
                          size_t matmul) {
  AffineExpr rows = kernel.activations.rows;
  AffineExpr columns = k.getAffineConstantExpr(getPartialColumns(kernel));
  Int matrix = split * kernel.matmuls.size() + matmul;
  return createView(
      k, pointer, ViewType::get(rows, columns, k.getF32Type()), place.baseRow,
      place.baseColumn,
      {place.firstRow, place.endRow, wide(matrix) * k.size(rows * columns)});
}

Value rocq::createPartials(ProgramBuilder &program,
                           const MatmulKernel &kernel) {
  int64_t matrices = kernel.tiling.splitK * int64_t(kernel.matmuls.size());
  int64_t rowBytes = getPartialColumns(kernel) * int64_t(sizeof(float));
  return program.createBufferFor(kernel.matmuls.front()->getResult(0),
                                 kernel.mostRows * (matrices * rowBytes));
}

plan::LaunchOp rocq::launchReduction(ProgramBuilder &program,
                                     const MatmulKernel &kernel,
                                     Value partials) {
  constexpr int threads = 256, columns = 256;
  AffineExpr across = program.getSize(kernel.coveredColumns).ceilDiv(columns);
  LaunchBuilder k(program, kernel.fusion->getLoc(), "add_splits", threads);
  TilePlace place =
      dealTiles(k, threads * vectorLength / columns, columns, across);
  place.inBounds = across * columns == kernel.problem.n;

  Values results(kernel.matmuls.size());
  for (auto [matmul, result] : llvm::enumerate(results))
    for (int64_t split : llvm::seq(kernel.tiling.splitK)) {
      Value view =
          openPartials(k, kernel, k.read(partials), place, split, matmul);
      Value tile =
          createLoad(k, view, 0, 0, place.rows, columns, place.inBounds);
      result = result ? arith::AddFOp::create(k, result, tile) : tile;
    }
  storeResults(k, kernel, place, results);
  return k.launch(kernel.activations.rows.ceilDiv(place.rows) * across);
}

//===----------------------------------------------------------------------===//
// The epilogue
//===----------------------------------------------------------------------===//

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

void rocq::emitEpilogue(LaunchBuilder &k, const MatmulKernel &kernel,
                        const MatmulTile &tile, ValueRange accumulators,
                        Value partials) {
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
    if (!partials)
      return storeResults(k, kernel, place, results);
    for (auto [matmul, result] : llvm::enumerate(results))
      createStore(
          k, result,
          openPartials(k, kernel, k.write(partials), place, tile.split, matmul),
          row, 0, place.inBounds);
  };
  if (staysInPlace(k, kernel, bool(partials)))
    return finishRows(0);
  place.rows = std::clamp(k.getThreads() * vectorLength / columns, 1,
                          getLinearExtent(rows));
  k.loop(0, rows, place.rows, finishRows);
}
