//===- Matmul.cpp - Lowers a fusion that has matmuls ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/RocqToBlock/Matmul/Matmul.h"

#include "Conversion/RocqToBlock/FusionEmitter.h"
#include "Conversion/RocqToBlock/Matmul/MatmulKernel.h"
#include "Conversion/RocqToBlock/Rows.h"
#include "Dialect/Rocq/Transforms/Matmuls.h"

#include <map>

using namespace mlir;
using namespace rocq;

/// The rows up to which one launch finishes the matmul.
static int64_t countRowsToCombine(ArrayRef<TilingAttr> variants, int matmuls) {
  int64_t rows = 0;
  for (TilingAttr variant : variants) {
    Tiling tiling = getTiling(variant);
    if (tiling.splitK > 1 && !tiling.addsSplitsItself(matmuls))
      break;
    rows = variant.getMaxRows() ? variant.getMaxRows() : INT64_MAX;
  }
  return rows;
}

static SmallVector<PackedMatrix, 2> splitInHalves(PackedMatrix matrix) {
  matrix.paddedRows /= 2;
  SmallVector<PackedMatrix, 2> halves(2, matrix);
  for (int half : {0, 1})
    halves[half].half = half;
  return halves;
}

LogicalResult rocq::lowerMatmuls(ProgramBuilder &program, FusedOp fusion,
                                 FusedOp combining) {
  const Chip &chip = program.getTarget().chip;
  auto matmuls = to_vector(fusion->getRegion(0).getOps<MatmulOpInterface>());
  MatmulOpInterface first = matmuls.front();
  for (MatmulOpInterface matmul : matmuls) {
    if (!matmul.getTilingAttr())
      return matmul.emitError("has no tiling; run --rocq-select-tiling first");
    if (matmul.getLhs() != first.getLhs() ||
        matmul.getRowCounts() != first.getRowCounts() ||
        matmul.getRowIndices() != first.getRowIndices() ||
        matmul.getRhs().getType() != first.getRhs().getType())
      return matmul.emitError("matmuls that share a kernel must share their "
                              "activations, and have weights of one type");
  }
  FailureOr<Route> route = getRoute(first, chip);
  if (failed(route))
    return failure();

  // With static rows, only one of the variants can run.
  AffineExpr rows = program.getRows(first->getResult(0));
  SmallVector<TilingAttr> variants = first.getTilings();
  if (std::optional<int64_t> known = getConstant(rows))
    variants = {
        *std::find_if(variants.begin(), variants.end() - 1,
                      [&](TilingAttr v) { return *known <= v.getMaxRows(); })};
  SmallVector<Tiling> tilings = map_to_vector(variants, getTiling);
  Problem problem = getProblem(first, 0);
  for (const Tiling &tiling : tilings)
    if (llvm::Error error = checkTiling(chip, *route, tiling, problem))
      return first.emitError(toString(std::move(error)));

  SmallVector<PackedMatrix, 2> weights;
  for (MatmulOpInterface matmul : matmuls) {
    if (!program.isPrepared(matmul.getRhs()))
      mlir::emitRemark(matmul.getLoc())
          << "the weights are packed again at every call; mark their argument "
             "{rocq.weight} to have that done once";
    weights.push_back(packWeights(program, matmul, *route));
  }
  Merging merging = getMerging(first);
  if (merging == Merging::Halves)
    weights = splitInHalves(weights.front());
  PackedMatrix activations = getPackedActivations(program, first, *route);
  int64_t coveredColumns =
      std::max(problem.n, getPaddedColumns(program, fusion) *
                              (merging == Merging::Interleaved ? 2 : 1));
  std::optional<Combine> combine;
  if (combining)
    combine.emplace(program, combining,
                    countRowsToCombine(variants, problem.matmuls));
  int64_t combinedRows = combine ? combine->getMostRows() : 0;
  if (combinedRows < getConstant(rows).value_or(0))
    combinedRows = 0;

  // A tiling that runs for several ranges is built once, for the last of them.
  std::map<Tiling, int64_t> lastRows;
  for (auto [variant, tiling] : zip(variants, tilings))
    lastRows[tiling] = tilings.size() > 1 ? variant.getMaxRows() : 0;
  std::map<Tiling, SmallVector<plan::LaunchOp>> built;
  int64_t leastRows = 0;
  for (auto [variant, tiling] : zip(variants, tilings)) {
    int64_t mostRows = variant.getMaxRows(), bound = lastRows[tiling];
    MatmulKernel kernel{
        fusion,
        matmuls,
        adaptRoute(chip, *route, tiling.getRowFragments()),
        activations,
        weights,
        merging,
        rows,
        getProblem(first, mostRows),
        tiling,
        bound ? program.getSize(bound) : rows,
        coveredColumns,
        leastRows <= combinedRows && combinedRows != 0 ? &*combine : nullptr};
    if (!mostRows)
      kernel.problem.m = std::max(kernel.problem.m, leastRows);
    SmallVector<plan::LaunchOp> &launches = built[tiling];
    if (launches.empty())
      launches = launchVariant(program, kernel);
    else
      relaunchVariant(program, kernel, launches);
    if (tilings.size() > 1)
      for (plan::LaunchOp launch : launches)
        launch.setWhen(rows, leastRows, mostRows ? mostRows : INT64_MAX);
    leastRows = mostRows + 1;
  }
  if (combining && (combinedRows == 0 || !getConstant(rows)))
    for (plan::LaunchOp launch : lowerRows(program, combining))
      if (combinedRows != 0)
        launch.setWhen(rows, combinedRows + 1, INT64_MAX);
  return success();
}
