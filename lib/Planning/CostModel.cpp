//===- CostModel.cpp - The modelled time of a matmul ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "rocq/Planning/CostModel.h"

#include "rocq/Planning/LoopShape.h"

#include "llvm/ADT/STLExtras.h"

#include <cmath>

using namespace llvm;
using namespace rocq;

CostTerms rocq::getFittedWeights() {
  // What `bench/calibrate.py` prints.
  return {.launches = 3.438,
          .compute = 0.983,
          .feed = 1.164,
          .read = 0.494,
          .write = 1.908,
          .latency = 0.181};
}

static constexpr double l1BytesPerCycle = 64;
/// The share of other instructions that is taken not to hide behind matrix
/// instructions, where the two can overlap at all.
static constexpr double exposedIssue = 0.25;

/// Cycles for which one step of a workgroup holds its compute unit.
static double getStepCycles(const Chip &chip, const Route &route,
                            const Tiling &tiling, const LoopShape &loop) {
  double mmas = 0, others = 0, ldsAccesses = 0;
  for (const Activity &activity : loop.activities) {
    (activity.kind == Activity::Kind::Mma ? mmas : others) +=
        activity.instructions + activity.waits;
    if (activity.usesLds())
      ldsAccesses += activity.instructions;
  }

  double matrix = mmas * route.getCycles();
  // WMMA runs on the vector unit. An MFMA has a unit of its own, beside which
  // a SIMD issues one instruction every four cycles.
  double wave =
      chip.has(Feature::Wmma)
          ? matrix + others
          : std::max(matrix, 4 * (mmas + others)) + exposedIssue * 4 * others;
  double ldsCycles = ldsAccesses * 16 * chip.waveSize * tiling.getWaves() /
                     chip.banks.getLineBytes();
  return std::max(wave * divideCeil(tiling.getWaves(), Chip::simdsPerUnit),
                  ldsCycles);
}

static double getMemoryMicroseconds(const Target &target, double bytes) {
  return bytes / (target.device.terabytesPerSecond * 1e6);
}

double rocq::estimateStreaming(const Target &target, double bytes) {
  return getFittedWeights().launches + getMemoryMicroseconds(target, bytes);
}

static Estimate estimateWith(const LoopShape &loop, const Target &target,
                             const Route &route, const Problem &problem,
                             const Tiling &tiling, const CostTerms &weights) {
  const Device &device = target.device;
  Estimate estimate{.tiling = tiling, .footprint = loop.getFootprint(tiling)};
  estimate.occupancy = computeOccupancy(target.chip, estimate.footprint);

  // Rows are taken to be spread evenly over the batches.
  int64_t batches = std::clamp<int64_t>(problem.m, 1, problem.batches);
  estimate.workgroups = batches *
                        divideCeil(divideCeil(problem.m, batches), tiling.m) *
                        divideCeil(problem.n, tiling.n) * tiling.splitK;
  estimate.fill =
      std::min(1.0, 1.0 * estimate.workgroups / device.computeUnits);
  // The last round takes as long when it is nearly empty.
  double rounds = divideCeil(estimate.workgroups, device.computeUnits);
  double residentRounds =
      std::ceil(rounds / std::max(estimate.occupancy.workgroupsPerUnit, 1));
  double steps = tiling.getSteps(problem.k);
  double cyclesPerMicrosecond = device.gigahertz * 1000;

  double lhsBytes = route.lhs.getPackedBytes();
  double rhsBytes =
      route.rhs.getPackedBytes(route.isSparse()) * problem.matmuls;
  double stepBytes =
      tiling.k * (tiling.m * lhsBytes + tiling.n * tiling.wavesM * rhsBytes);
  double readBytes = tiling.getPaddedK(problem.k) *
                     (problem.m * lhsBytes + batches * problem.n * rhsBytes);
  double results = 1.0 * problem.m * problem.n;
  double partialBytes =
      tiling.splitK > 1 ? results * problem.matmuls * tiling.splitK * 4 : 0;

  CostTerms &terms = estimate.terms;
  terms.launches = tiling.splitK > 1 ? 2 : 1;
  terms.compute = rounds * steps *
                  getStepCycles(target.chip, route, tiling, loop) /
                  cyclesPerMicrosecond;
  terms.feed =
      rounds * steps * stepBytes / l1BytesPerCycle / cyclesPerMicrosecond;
  terms.read = getMemoryMicroseconds(target, readBytes + partialBytes);
  terms.write = getMemoryMicroseconds(target, results * problem.resultBits / 8 +
                                                  partialBytes);
  // Loads run ahead by a few steps, and the work of those steps hides them.
  terms.latency =
      std::max(residentRounds * steps / loop.schedule.loadLead - terms.compute,
               residentRounds);

  double fitted = weights.launches * terms.launches +
                  weights.compute * terms.compute + weights.feed * terms.feed +
                  weights.read * terms.read + weights.write * terms.write +
                  weights.latency * terms.latency;
  // The measured operands partly stayed in cache, which is why the weight of
  // reads is below 1. No matmul may beat its device's memory because of that.
  double floor = weights.launches * terms.launches + terms.read +
                 weights.feed * terms.feed / 8;
  estimate.microseconds = std::max(fitted, floor);
  estimate.reductionMicroseconds =
      tiling.splitK > 1 ? estimateStreaming(target, partialBytes) : 0;
  return estimate;
}

Estimate rocq::estimateMatmul(const Target &target, const Route &route,
                              const Problem &problem, const Tiling &tiling,
                              const CostTerms &weights) {
  return estimateWith(LoopShape(target.chip, route, tiling, problem.matmuls),
                      target, route, problem, tiling, weights);
}

/// The tiles that an XCD runs at once cover `band` rows of tiles. This is the
/// band for which their operands take the least of its L2.
static int64_t chooseBand(const Target &target, const Route &route,
                          const Problem &problem, const Tiling &tiling) {
  double together = 1.0 * target.device.computeUnits / target.device.xcds;
  double rowBytes = tiling.m * route.lhs.getPackedBytes();
  double columnBytes =
      tiling.n * problem.matmuls * route.rhs.getPackedBytes(route.isSparse());
  auto getBytes = [&](int64_t band) {
    return band * rowBytes + together / band * columnBytes;
  };
  int64_t band = 1;
  while (band * tiling.m < problem.m && getBytes(2 * band) < getBytes(band))
    band *= 2;
  return band > 1 ? band : 0;
}

SmallVector<Estimate, 0> rocq::rankTilings(const Target &target,
                                           const Route &route,
                                           const Problem &problem) {
  SmallVector<Estimate, 0> ranking;
  std::optional<LoopShape> loop;
  for (Tiling tiling : enumerateTilings(target.chip, route, problem)) {
    if (tiling.splitK == 1)
      loop.emplace(target.chip, route, tiling, problem.matmuls);
    tiling.band = chooseBand(target, route, problem, tiling);
    ranking.push_back(estimateWith(*loop, target, route, problem, tiling,
                                   getFittedWeights()));
  }
  // Decoding needs every unit's loads in flight. It leaves some idle only for
  // a gain that is larger than the model's error.
  constexpr double modelError = 0.15;
  auto rank = [&](const Estimate &estimate) {
    bool idles = problem.m <= 2 * fragmentRows && estimate.fill < 1;
    return std::pair(estimate.microseconds * (1 + idles * modelError),
                     estimate.tiling);
  };
  sort(ranking,
       [&](const Estimate &a, const Estimate &b) { return rank(a) < rank(b); });
  return ranking;
}
