//===- Tiling.cpp - How a matmul is cut up --------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "rocq/Planning/Tiling.h"

#include "rocq/Planning/LoopShape.h"

#include "llvm/Support/FormatVariadic.h"

#include <numeric>

using namespace llvm;
using namespace rocq;

static constexpr int maxSplits = 64;
/// A row of a step's activations may not pass what one load of a wave covers.
static constexpr int maxStepRowBytes = 512;

std::string Tiling::str() const {
  std::string text =
      formatv("#rocq.tiling<block = [{0}, {1}, {2}], waves = [{3}, {4}], "
              "stages = {5}",
              m, n, k, wavesM, wavesN, stages);
  if (splitK != 1)
    text += formatv(", split_k = {0}", splitK);
  if (band != 0)
    text += formatv(", band = {0}", band);
  if (workgroups != 0)
    text += formatv(", workgroups = {0}", workgroups);
  return text + ">";
}

SmallVector<int, 2> rocq::getPlaneBits(const OperandRoute &lhs) {
  int bits = lhs.getPackedBits();
  if (bits == 6)
    return {highPlaneBits, lowPlaneBits};
  return {bits};
}

namespace {
/// A limit that a tiling breaks. Most tilings that are enumerated break one, so
/// the words are put together only on demand.
struct Violation {
  const char *format;
  int64_t value, limit;
};
} // namespace

static bool isSmallest(const Route &route, Tiling tiling,
                       const Problem &problem) {
  tiling.band = 0;
  return tiling == getSmallestTiling(route, problem, /*inFixedOrder=*/false) ||
         tiling == getSmallestTiling(route, problem, /*inFixedOrder=*/true);
}

static std::optional<Violation> findViolation(const Chip &chip,
                                              const Route &route,
                                              const Tiling &tiling,
                                              const Problem &problem) {
  constexpr int64_t largestExtent = 4096;
  if (tiling.m < 1 || tiling.m > largestExtent)
    return {{"has {0} rows, but may have 1 to {1}", tiling.m, largestExtent}};
  for (int64_t extent : {tiling.n, tiling.k, tiling.wavesM, tiling.wavesN})
    if (extent < 1 || extent > largestExtent || !isPowerOf2_64(extent))
      return {{"has an extent of {0}, but all except rows must be powers of "
               "two up to {1}",
               extent, largestExtent}};
  // A wave's scales must be a whole part of one panel, or whole panels.
  int64_t rowUnit = tiling.wavesM * fragmentRows;
  if (route.lhs.scaling == Scaling::Instruction && !isPowerOf2_64(tiling.m))
    rowUnit *= 4;
  if (tiling.m % rowUnit != 0)
    return {{"has {0} rows, but its waves need a multiple of {1}", tiling.m,
             rowUnit}};
  if (int64_t least = tiling.wavesN * fragmentRows; tiling.n < least)
    return {{"has {0} columns, but its waves need {1}", tiling.n, least}};
  if (tiling.n < problem.resultBlock)
    return {{"has {0} columns, but its epilogue quantizes blocks of {1}",
             tiling.n, problem.resultBlock}};
  if (int64_t threads = int64_t(tiling.getWaves()) * chip.waveSize;
      threads > 1024)
    return {{"has {0} threads, but a workgroup may have {1}", threads, 1024}};
  if (int least = route.getLeastK(); tiling.k < least)
    return {{"has a K of {0}, but these formats need at least {1}", tiling.k,
             least}};
  if (tiling.stages < 2 || tiling.stages > Schedule::maxStages)
    return {{"has {0} stages, but must have 2 to {1}", tiling.stages,
             Schedule::maxStages}};
  if (tiling.splitK < 1 || tiling.splitK > maxSplits)
    return {{"splits K {0} ways, but may split it 1 to {1} ways", tiling.splitK,
             maxSplits}};
  if (tiling.band < 0 || tiling.band > largestExtent)
    return {{"has a band of {0}, but may have 0 to {1}", tiling.band,
             largestExtent}};

  LoopShape shape(chip, route, tiling, problem.matmuls);
  if (tiling.workgroups != 0) {
    if (tiling.splitK != 1)
      return {{"has persistent workgroups, and splits K {0} ways, not {1}",
               tiling.splitK, 1}};
    if (problem.isGrouped || problem.batches != 1)
      return {{"has persistent workgroups, which take no batches or experts", 0,
               0}};
    if (int64_t steps = tiling.getSteps(problem.k);
        steps % shape.schedule.unrolledSteps != 0)
      return {{"has persistent workgroups and {0} steps along K, but needs a "
               "multiple of {1}",
               steps, shape.schedule.unrolledSteps}};
  }
  if (shape.ldsBytes > chip.ldsBytesPerWorkgroup)
    return {{"needs {0} bytes of LDS, but {2} has {1}", shape.ldsBytes,
             chip.ldsBytesPerWorkgroup}};
  if (int most = maxStepRowBytes * 8 / getPlaneBits(route.lhs).front();
      tiling.k > most)
    return {{"has a K of {0}, but these formats allow at most {1}", tiling.k,
             most}};
  if (shape.accumulatorRegisters > Chip::addressableRegisters)
    return {{"needs {0} registers a lane for its accumulators, but {2} has {1}",
             shape.accumulatorRegisters, Chip::addressableRegisters}};
  if (isSmallest(route, tiling, problem))
    return std::nullopt;
  if (shape.vectorRegisters > Chip::addressableRegisters)
    return {{"needs about {0} vector registers a lane, but {2} has {1}",
             shape.vectorRegisters, Chip::addressableRegisters}};
  int wavesPerSimd = divideCeil(tiling.getWaves(), Chip::simdsPerUnit);
  if (int registers = shape.getFootprint(tiling).registers;
      registers > chip.registersPerSimd / wavesPerSimd)
    return {{"needs about {0} registers a lane, but {2} has {1} for each of so "
             "many waves",
             registers, chip.registersPerSimd / wavesPerSimd}};
  return std::nullopt;
}

bool rocq::isBuildable(const Chip &chip, const Route &route,
                       const Tiling &tiling, const Problem &problem) {
  return !findViolation(chip, route, tiling, problem);
}

Error rocq::checkTiling(const Chip &chip, const Route &route,
                        const Tiling &tiling, const Problem &problem) {
  std::optional<Violation> violation =
      findViolation(chip, route, tiling, problem);
  if (!violation)
    return Error::success();
  return createStringError(
      formatv("tile {0}x{1}x{2} ", tiling.m, tiling.n, tiling.k) +
      formatv(/*Validate=*/false, violation->format, violation->value,
              violation->limit, chip.name));
}

bool rocq::addsInFixedOrder(const Route &route, const Tiling &tiling,
                            int64_t k) {
  // A step that is shorter than a partial sum would scale it in pieces.
  return tiling.splitK == 1 &&
         tiling.k >= std::min<int64_t>(
                         {route.getPartialK(), Phase::getDeepestSum(route), k});
}

Tiling rocq::getSmallestTiling(const Route &route, const Problem &problem,
                               bool inFixedOrder) {
  int waves = std::max(problem.resultBlock / fragmentRows, Chip::simdsPerUnit);
  Tiling tiling{.m = fragmentRows,
                .n = int64_t(waves) * fragmentRows,
                .k = route.getLeastK(),
                .wavesN = waves};
  while (inFixedOrder && !addsInFixedOrder(route, tiling, problem.k))
    tiling.k *= 2;
  return tiling;
}

Tiling rocq::getPlainTiling(const Route &route, int64_t m, int64_t n) {
  int64_t k = bit_floor(8u * Chip::cacheLineBytes / route.rhs.getPackedBits());
  return {.m = m,
          .n = n,
          .k = std::max<int64_t>(k, route.getLeastK()),
          .wavesN = std::gcd<int64_t>(n / fragmentRows, 4),
          .stages = 3};
}
