//===- AttentionTiling.cpp - How attention is divided ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "rocq/Planning/AttentionTiling.h"

#include "rocq/Planning/Occupancy.h"
#include "rocq/Planning/Schedule.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/FormatVariadic.h"

#include <numeric>

using namespace llvm;
using namespace rocq;

/// What a phase reads from LDS. The next phase's are read meanwhile.
static constexpr int phaseRegisters = 16;

std::pair<int, int>
rocq::getAttentionPhase(const MatrixInstruction &instruction, int n, int k) {
  // A lane reads eight neighbours at once.
  int readK = 8 * instruction.getLaneGroups();
  int elements = 2 * phaseRegisters * instruction.getWaveSize();
  int columns = std::gcd(n, elements / readK);
  return {columns, std::gcd(k, elements / columns)};
}

/// An estimate. A tiling that spills all the same is replaced by the next.
static Footprint getFootprint(const Chip &chip, const AttentionProblem &problem,
                              const Tiling &tiling) {
  // Addresses, and the softmax's maximum and sum.
  constexpr int otherRegisters = 24;
  int64_t keySize = problem.getPaddedKeySize();
  int64_t stepBytes = 2 * tiling.k * (keySize + tiling.n);
  // Queries and weights are 16 bits wide, and results and scores 32.
  int64_t queryBytes = 2 * keySize + 4 * tiling.n + 6 * tiling.k;
  int64_t laneBytes =
      (tiling.m * queryBytes + stepBytes) / (tiling.wavesM * chip.waveSize);
  return {tiling.getWaves(),
          int(laneBytes / 4) + 2 * phaseRegisters + otherRegisters,
          Schedule(chip, int(tiling.stages)).ldsSlots * stepBytes};
}

Expected<const MatrixInstruction *> rocq::findAttentionInstruction(
    const Chip &chip, const AttentionProblem &problem, const Tiling &tiling) {
  constexpr int64_t largest = 256, mostWaves = 16;
  auto refuse = [&](const Twine &reason) {
    return createStringError(
        formatv("tile {0}x{1}x{2} ", tiling.m, tiling.n, tiling.k) + reason);
  };
  if (tiling.wavesN != 1 || tiling.splitK != 1 || tiling.band != 0 ||
      !isPowerOf2_64(tiling.wavesM) || uint64_t(tiling.wavesM) > mostWaves)
    return refuse(
        formatv("of attention needs a power of two of up to {0} waves "
                "along the queries alone, and no split_k or band",
                mostWaves));
  if (tiling.n < 1 || tiling.n > largest || tiling.n % problem.padding != 0)
    return refuse(
        formatv("has {0} columns, but needs a multiple of {1} up to {2}",
                tiling.n, problem.padding, largest));
  if (tiling.k < 1 || tiling.k > largest || !isPowerOf2_64(tiling.k))
    return refuse(formatv("has {0} keys, but needs a power of two up to {1}",
                          tiling.k, largest));
  if (tiling.stages < 2 || tiling.stages > Schedule::maxStages)
    return refuse(formatv("has {0} stages, but must have 2 to {1}",
                          tiling.stages, Schedule::maxStages));

  const MatrixInstruction *deepest = nullptr;
  for (const MatrixInstruction *each : getInstructions(chip))
    if (!each->isSparse() && each->takes(problem.type) &&
        each->n * tiling.wavesM == tiling.m &&
        std::max(each->m, each->k) <= tiling.k &&
        (!deepest || each->k > deepest->k))
      deepest = each;
  if (!deepest)
    return refuse(formatv("must give each wave the queries, and each step at "
                          "least the keys, of one instruction of {0}",
                          chip.name));
  if (int64_t bytes = getFootprint(chip, problem, tiling).ldsBytes;
      bytes > chip.ldsBytesPerWorkgroup)
    return refuse(formatv("needs {0} bytes of LDS, but {1} has {2}", bytes,
                          chip.name, chip.ldsBytesPerWorkgroup));
  return deepest;
}

SmallVector<Tiling>
rocq::rankAttentionTilings(const Chip &chip, const AttentionProblem &problem) {
  constexpr int64_t queries = 128;
  SmallVector<Tiling> roomy, tight;
  for (uint64_t columns = alignTo(problem.valueSize, problem.padding);
       columns >= problem.padding; columns = bit_floor(columns - 1))
    for (int64_t waveQueries : {32, 16})
      for (int64_t keys : {64, 32, 16}) {
        Tiling tiling{.m = queries,
                      .n = int64_t(columns),
                      .k = keys,
                      .wavesM = queries / waveQueries,
                      .wavesN = 1};
        if (errorToBool(
                findAttentionInstruction(chip, problem, tiling).takeError()))
          continue;
        Footprint footprint = getFootprint(chip, problem, tiling);
        bool leavesRoom = footprint.registers <= Chip::addressableRegisters &&
                          computeOccupancy(chip, footprint).wavesPerSimd >= 2;
        (leavesRoom ? roomy : tight).push_back(tiling);
      }
  append_range(roomy, reverse(tight));
  return roomy;
}
