//===- Candidates.cpp - The tilings that are worth ranking ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "rocq/Planning/LoopShape.h"

using namespace llvm;
using namespace rocq;

SmallVector<Tiling> rocq::enumerateTilings(const Target &target,
                                           const Route &route,
                                           const Problem &problem) {
  const Chip &chip = target.chip;
  // The loop is unrolled by its stages. Past this it only slows compilation.
  constexpr int64_t mostUnrolledInstructions = 512;
  // A tiling that is estimated closer to the limit nearly always spills.
  constexpr int mostEstimatedRegisters = Chip::addressableRegisters - 8;
  // With fewer accumulators, a unit holds several workgroups, which hide each
  // other's epilogues.
  constexpr int leastPersistentAccumulators = 192 * 256;
  // Weights skip LDS, so waves that share them would each load them: most of
  // these put the waves side by side.
  SmallVector<std::pair<int, int>> waveGrids{
      {1, 4}, {1, 8}, {2, 2}, {1, 2}, {1, 1}};
  if (Tiling{.wavesM = 2}.stagesWeights(route))
    waveGrids.insert(waveGrids.begin(), {{2, 4}, {4, 2}});
  static constexpr int splitChoices[] = {1, 2, 3, 4, 5, 6, 7, 8, 12, 16};
  auto cover = [](int64_t extent, int64_t least) {
    return std::max<int64_t>(PowerOf2Ceil(extent), least);
  };
  int64_t mostM = std::min<int64_t>(cover(problem.m, fragmentRows), 256);
  int64_t mostN = std::min<int64_t>(
      cover(problem.n, std::max(problem.resultBlock, 64)), 256);
  int64_t mostK =
      std::min<int64_t>(cover(problem.k, route.getLeastK()), deepestStep);

  auto fits = [&](const Tiling &tiling) {
    return isBuildable(chip, route, tiling, problem) &&
           LoopShape(chip, route, tiling, problem.matmuls).vectorRegisters <=
               mostEstimatedRegisters;
  };
  SmallVector<Tiling> tilings;
  auto addVariations = [&](Tiling tiling) {
    int64_t instructions = tiling.getRowFragments() *
                           tiling.getColumnFragments() * problem.matmuls *
                           tiling.k / route.instruction->k;
    // With two stages, loads straight to LDS are awaited in the step that
    // issues them. Without such loads, odd stages double the unrolling.
    for (tiling.stages = chip.has(Feature::WideLdsLoads) ? 3 : 2;
         tiling.stages <= 4 &&
         instructions * tiling.stages <= mostUnrolledInstructions;
         tiling.stages += chip.has(Feature::WideLdsLoads) ? 1 : 2) {
      tiling.splitK = 1;
      if (!fits(tiling))
        return;
      for (int splits : splitChoices) {
        tiling.splitK = splits;
        // The last split must have most of a share.
        int64_t padding = tiling.getPaddedK(problem.k) - problem.k;
        if (splits == 1 ||
            (splits * tiling.k * 2 <= problem.k &&
             4 * padding <= tiling.getSteps(problem.k) * tiling.k &&
             isBuildable(chip, route, tiling, problem)))
          tilings.push_back(tiling);
      }
      Tiling persistent = tiling;
      persistent.splitK = 1;
      persistent.workgroups = target.device.computeUnits;
      // With two stages, too little of the next tile is loaded ahead. With few
      // steps no K loop is left, and LLVM runs short of registers.
      if (tiling.stages > 2 &&
          persistent.getSteps(problem.k) > 2 * tiling.stages &&
          tiling.m * tiling.n * problem.matmuls >=
              leastPersistentAccumulators &&
          divideCeil(problem.m, tiling.m) * divideCeil(problem.n, tiling.n) >
              uint64_t(persistent.workgroups) &&
          fits(persistent))
        tilings.push_back(persistent);
    }
  };
  // Fewer than four waves only serve to spread a decode over more units.
  for (auto [wavesM, wavesN] :
       ArrayRef(waveGrids).drop_back(mostM > 2 * fragmentRows ? 2 : 0))
    for (int64_t m = wavesM * fragmentRows; m <= mostM;
         m += std::min<int64_t>(m, 2 * wavesM * fragmentRows))
      for (int64_t n = wavesN * fragmentRows; n <= mostN; n *= 2)
        for (int64_t k = route.getLeastK(); k <= mostK; k *= 2)
          addVariations({m, n, k, wavesM, wavesN});
  if (tilings.empty())
    tilings.push_back(
        getSmallestTiling(route, problem, /*inFixedOrder=*/false));
  return tilings;
}
