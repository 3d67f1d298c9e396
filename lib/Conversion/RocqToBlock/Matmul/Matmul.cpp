//===- Matmul.cpp - Lowers a fusion that has matmuls ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/RocqToBlock/Matmul/Matmul.h"

#include "Conversion/RocqToBlock/FusionEmitter.h"
#include "Conversion/RocqToBlock/Matmul/MatmulKernel.h"
#include "Dialect/Rocq/Transforms/Matmuls.h"

#include "llvm/Support/FormatVariadic.h"

#include <cmath>

using namespace mlir;
using namespace rocq;

static std::string describe(const OperandRoute &operand) {
  std::string text =
      llvm::formatv("{0} as {1} ({2})", operand.format.str(),
                    getName(operand.type), getName(operand.recipe));
  if (operand.scaling != Scaling::None)
    text += (", scaled " + getName(operand.scaling)).str();
  return text;
}

static void report(LaunchBuilder &k, const MatmulKernel &kernel,
                   const Estimate &estimate) {
  constexpr size_t runnersUp = 3;
  auto getTime = [&](const Estimate &of) {
    return k.getF64FloatAttr(std::round(of.microseconds * 100) / 100);
  };
  k.report("instruction", k.getStringAttr(kernel.route.getMnemonic()));
  k.report("activations", k.getStringAttr(describe(kernel.route.lhs)));
  k.report("weights", k.getStringAttr(describe(kernel.route.rhs)));
  k.setTiling(kernel.tiling);
  k.report("estimated_registers",
           k.getI64IntegerAttr(estimate.footprint.registers));
  k.report("modelled_rows", k.getI64IntegerAttr(kernel.problem.m));
  k.report("modelled_microseconds", getTime(estimate));

  SmallVector<Attribute> others;
  for (const Estimate &other :
       rankTilings(k.getTarget(), kernel.route, kernel.problem))
    if (others.size() < runnersUp && other.tiling != kernel.tiling)
      others.push_back(k.getDictionaryAttr(
          {k.getNamedAttr("tiling", k.getStringAttr(other.tiling.str())),
           k.getNamedAttr("modelled_microseconds", getTime(other))}));
  k.report("runners_up", k.getArrayAttr(others));
}

static SmallVector<plan::LaunchOp> launchVariant(ProgramBuilder &program,
                                                 const MatmulKernel &kernel) {
  const Target &target = program.getTarget();
  const Tiling &tiling = kernel.tiling;
  Estimate estimate =
      estimateMatmul(target, kernel.route, kernel.problem, tiling);
  SmallVector<plan::LaunchOp> launches;
  TileOrder order(program, kernel);
  if (order.getListing())
    launches.push_back(order.getListing());
  Value partials =
      tiling.splitK > 1 ? createPartials(program, kernel) : Value();

  LaunchBuilder k(
      program, kernel.matmuls.front()->getLoc(),
      llvm::formatv("matmul_{0}x{1}x{2}", tiling.m, tiling.n, tiling.k),
      tiling.getWaves() * target.chip.waveSize);
  order.withTile(k, [&](const MatmulTile &tile) {
    emitEpilogue(k, kernel, tile, emitKLoop(k, kernel, tile), partials);
  });
  report(k, kernel, estimate);
  launches.push_back(k.launch(order.getGrid()));
  launches.back().setCost(
      estimate.microseconds - estimate.reductionMicroseconds,
      estimate.workgroups * tiling.getWaves(), estimate.fill);
  if (partials)
    launches.push_back(launchReduction(program, kernel, partials));
  return launches;
}

LogicalResult rocq::lowerMatmuls(ProgramBuilder &program, FusedOp fusion) {
  const Chip &chip = program.getTarget().chip;
  auto matmuls = to_vector(fusion->getRegion(0).getOps<MatmulOpInterface>());
  MatmulOpInterface first = matmuls.front();
  for (MatmulOpInterface matmul : matmuls) {
    if (!matmul.getTilingAttr())
      return matmul.emitError("has no tiling; run --rocq-select-tiling first");
    if (matmul.getLhs() != first.getLhs() ||
        matmul.getRowCounts() != first.getRowCounts() ||
        matmul.getRhs().getType() != first.getRhs().getType())
      return matmul.emitError("matmuls that share a kernel must share their "
                              "activations, and have weights of one type");
  }
  FailureOr<Route> route = getRoute(first, chip);
  if (failed(route))
    return failure();

  // With static rows, only one of the variants can run.
  AffineExpr rows = program.getRows(first.getLhs());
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

  SmallVector<PackedMatrix> weights;
  for (MatmulOpInterface matmul : matmuls) {
    if (!program.isPrepared(matmul.getRhs()))
      mlir::emitRemark(matmul.getLoc())
          << "the weights are packed again at every call; mark their argument "
             "{rocq.weight} to have that done once";
    weights.push_back(packWeights(program, matmul, *route, problem, tilings));
  }
  PackedMatrix activations = getPackedActivations(program, first, *route);
  int64_t coveredColumns =
      std::max(problem.n, getPaddedColumns(program, fusion));

  int64_t leastRows = 0;
  for (auto [index, tiling] : enumerate(tilings)) {
    int64_t mostRows =
        index + 1 < tilings.size() ? variants[index].getMaxRows() : 0;
    MatmulKernel kernel{
        fusion,        matmuls,
        *route,        activations,
        weights,       getProblem(first, mostRows),
        tiling,        mostRows ? program.getSize(mostRows) : rows,
        coveredColumns};
    for (plan::LaunchOp launch : launchVariant(program, kernel))
      if (tilings.size() > 1)
        launch.setWhen(rows, leastRows, mostRows ? mostRows : INT64_MAX);
    leastRows = mostRows + 1;
  }
  return success();
}
