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

static FloatAttr getTime(Builder &b, const Estimate &estimate) {
  return b.getF64FloatAttr(std::round(estimate.microseconds * 100) / 100);
}

static void report(LaunchBuilder &k, const MatmulKernel &kernel,
                   const Estimate &estimate) {
  constexpr size_t runnersUp = 3;
  k.report("instruction", k.getStringAttr(kernel.route.getMnemonic()));
  k.report("activations", k.getStringAttr(describe(kernel.route.lhs)));
  k.report("weights", k.getStringAttr(describe(kernel.route.rhs)));
  k.setTiling(kernel.tiling);
  k.report("estimated_registers",
           k.getI64IntegerAttr(estimate.footprint.registers));
  k.report("modelled_rows", k.getI64IntegerAttr(kernel.problem.m));
  k.report("modelled_microseconds", getTime(k, estimate));

  SmallVector<Attribute> others;
  for (const Estimate &other :
       rankTilings(k.getTarget(), kernel.route, kernel.problem))
    if (others.size() < runnersUp && other.tiling != kernel.tiling)
      others.push_back(k.getDictionaryAttr(
          {k.getNamedAttr("tiling", k.getStringAttr(other.tiling.str())),
           k.getNamedAttr("modelled_microseconds", getTime(k, other))}));
  k.report("runners_up", k.getArrayAttr(others));
}

static void price(plan::LaunchOp launch, const Estimate &estimate) {
  launch.setCost(estimate.microseconds - estimate.reductionMicroseconds,
                 estimate.workgroups * estimate.tiling.getWaves(),
                 estimate.fill);
}

SmallVector<plan::LaunchOp> rocq::launchVariant(ProgramBuilder &program,
                                                const MatmulKernel &kernel) {
  const Target &target = program.getTarget();
  const Tiling &tiling = kernel.tiling;
  Estimate estimate =
      estimateMatmul(target, kernel.route, kernel.problem, tiling);
  SmallVector<plan::LaunchOp> launches;
  TileOrder order(program, kernel);
  SplitBuffers splits(program, kernel, order.getMostTiles());

  LaunchBuilder k(
      program, kernel.matmuls.front()->getLoc(),
      llvm::formatv("matmul_{0}x{1}x{2}", tiling.m, tiling.n, tiling.k),
      tiling.getWaves() * target.chip.waveSize);
  order.forEachTile(k, [&](const MatmulTile &tile) {
    emitEpilogue(k, kernel, tile, emitKLoop(k, kernel, tile), splits);
  });
  report(k, kernel, estimate);
  launches.push_back(k.launch(order.getGrid()));
  price(launches.back(), estimate);
  if (splits.partials && !splits.counters)
    launches.push_back(launchReduction(program, kernel, splits));
  return launches;
}

void rocq::relaunchVariant(ProgramBuilder &program, const MatmulKernel &kernel,
                           MutableArrayRef<plan::LaunchOp> launches) {
  OpBuilder &b = program.getBuilder();
  Estimate estimate = estimateMatmul(program.getTarget(), kernel.route,
                                     kernel.problem, kernel.tiling);
  for (plan::LaunchOp &launch : launches) {
    launch = cast<plan::LaunchOp>(b.clone(*launch));
    // Only the matmul itself has a report.
    if (!launch.getReportAttr())
      continue;
    NamedAttrList report(launch.getReportAttr());
    report.set("modelled_rows", b.getI64IntegerAttr(kernel.problem.m));
    report.set("modelled_microseconds", getTime(b, estimate));
    report.erase("runners_up");
    launch.setReportAttr(report.getDictionary(b.getContext()));
    price(launch, estimate);
  }
}
