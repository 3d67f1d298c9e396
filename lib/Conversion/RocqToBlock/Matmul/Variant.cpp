//===- Variant.cpp - The launches of one tiling of a matmul ---------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/RocqToBlock/Matmul/MatmulKernel.h"
#include "rocq/Planning/CostModel.h"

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

SmallVector<plan::LaunchOp> rocq::launchVariant(ProgramBuilder &program,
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
