//===- CostModel.cpp - The modelled time of a matmul ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "rocq/Planning/CostModel.h"

#include "llvm/ADT/STLExtras.h"

#include <cmath>

using namespace llvm;
using namespace rocq;

CostTerms rocq::getFittedWeights() {
  // What `bench/calibrate.py` prints.
  return {.fixed = 0.523, .loop = 0.606, .feed = 0.383, .write = 1.283};
}

// The other constants of this file, but for facts of a chip, were fitted to
// the profiler's times of rocq's own kernels.

/// The microseconds of a load that misses L2, and what queues add to that while
/// memory is always busy.
static constexpr double idleLatency = 0.52, queueLatency = 0.14;
static constexpr double launchMicroseconds = 2;

/// The largest of some bounds, and more where others come close to it: their
/// norm of the power 2^squarings.
static double smoothMax(int squarings, std::initializer_list<double> bounds) {
  double sum = 0;
  for (double bound : bounds) {
    for (int i = 0; i < squarings; ++i)
      bound *= bound;
    sum += bound;
  }
  for (int i = 0; i < squarings; ++i)
    sum = std::sqrt(sum);
  return sum;
}

StepCost::StepCost(const Chip &chip, const Route &route, const Tiling &tiling,
                   int matmuls) {
  using enum Activity::Kind;
  LoopShape loop(chip, route, tiling, matmuls);
  footprint = loop.getFootprint(tiling);
  occupancy = computeOccupancy(chip, footprint);
  double mmas = 0, vector = 0, others = 0, ldsAccesses = 0;
  for (const Activity &activity : loop.activities) {
    if (activity.kind == Mma)
      mmas += activity.instructions;
    else if (activity.kind == Widen || activity.kind == ScalePartialSums)
      vector += activity.instructions;
    else
      others += activity.instructions;
    others += activity.waits;
    if (activity.usesLds())
      ldsAccesses += activity.instructions;
  }

  instructions = (mmas + vector + others) * loop.schedule.unrolledSteps;
  matrixCycles = mmas * route.getCycles();
  if (chip.has(Feature::Wmma)) {
    // WMMA runs on the vector unit, which takes some FMAs two at a time.
    double perVector = loop.route.getPartialK() ? 1.1 : 1.3;
    sharedCycles = matrixCycles + perVector * vector + 0.34 * others;
    issueCycles = vector + others;
    aloneExcess = sharedExcess = vector;
    aloneCycles = matrixCycles + vector + 1.5 * others;
  } else {
    // A SIMD issues a vector instruction every four cycles, but not while an
    // MFMA reads its operands.
    int reads = 1 + route.getLhsRegisters(route.instruction->k) / 4;
    double port = 5.2 * (mmas * reads + vector);
    issueCycles = 4 * (vector + others);
    sharedExcess = std::max(4 * (mmas * reads + vector) - matrixCycles, 0.0);
    // A lone wave also waits for partial sums before it can scale them.
    double slots =
        4 * mmas + issueCycles + (loop.route.getPartialK() ? 200 : 0);
    aloneExcess = std::max(sharedExcess,
                           smoothMax(2, {matrixCycles, slots}) - matrixCycles);
    sharedCycles = smoothMax(4, {matrixCycles, port}) + 2 * others + 28;
    aloneCycles = smoothMax(4, {matrixCycles, port + 0.61 * others});
  }
  barrierCycles = (chip.has(Feature::Wmma) ? 4 : 0.91) * (others + 20);
  aloneCycles += 22;
  ldsCycles = 1.2 * ldsAccesses * copyBytes * chip.waveSize *
              tiling.getWaves() / chip.banks.getLineBytes() /
              (chip.has(Feature::Wmma) ? 2 : 1);

  lhsBytes = route.lhs.getPackedBytes();
  rhsBytes = route.rhs.getPackedBytes(route.isSparse()) * matmuls;
  // The rest of a cache line is often gone before a later step asks for it.
  rowFeedBytes = tiling.k * lhsBytes;
  if (route.lhs.getPackedBits() >= 8)
    rowFeedBytes += 0.37 * std::max(Chip::cacheLineBytes - rowFeedBytes, 0.0);
  // Each wave reads the scales of a gathered row from a cache line of their
  // own.
  if (route.lhs.hasBlockScales())
    gatherFeedBytes = 0.25 * Chip::cacheLineBytes * double(tiling.wavesN);
  // Narrow codes lie in panels of several fragments, which are loaded whole.
  double columns = std::max<double>(tiling.n, std::min(16 / rhsBytes, 64.0));
  weightFeedBytes =
      tiling.k * columns * rhsBytes *
      (tiling.stagesWeights(route) ? 1 : 1 + 0.19 * (tiling.wavesM - 1));
  const Schedule &schedule = loop.schedule;
  lead =
      0.11 + std::min(schedule.loadLead - 0.5,
                      schedule.copiesToLds ? 8.0 : schedule.stagedLead - 1.0);
}

static double getMemoryMicroseconds(const Target &target, double bytes) {
  return bytes / (target.device.terabytesPerSecond * 1e6 *
                  target.chip.reachableBandwidth);
}

double rocq::estimateStreaming(const Target &target, double bytes) {
  return leastKernelMicroseconds + getMemoryMicroseconds(target, bytes);
}

/// The batches that have rows. For more than a few tokens, each row's expert is
/// taken to be drawn at random.
static double countFilledBatches(const Problem &problem) {
  double filled = double(std::clamp<int64_t>(problem.m, 1, problem.batches));
  if (!problem.isGrouped || problem.m <= fragmentRows)
    return filled;
  auto all = double(problem.batches);
  return std::ceil(all * (1 - std::exp(-double(problem.m) / all)));
}

namespace {
/// How a launch's tiles fall on the compute units, and what follows from that.
class LaunchModel {
public:
  LaunchModel(const Target &target, const StepCost &step,
              const Problem &problem, const Tiling &tiling);

  Estimate estimate(const CostTerms &weights) const;

private:
  /// The terms before and after the K loops. `reduction` gets the share of a
  /// launch that adds up a split K.
  CostTerms priceEnds(CostTerms &reduction) const;
  /// The time for which operands are read from beyond L2.
  double priceMisses() const;
  double penalize(double microseconds) const;
  double priceWrites() const {
    return 1.2 * getMemoryMicroseconds(target, problem.m * problem.n *
                                                   tiling.splitK * resultBytes);
  }

  const Target &target;
  const StepCost &step;
  const Problem &problem;
  const Tiling &tiling;
  /// The tiles along M and N, and in all splits.
  double down, across, tiles;
  /// The fullest unit takes `turns` tiles, `together` of them at once.
  double turns, together, rounds;
  /// Of one tile.
  double rows, steps, resultBytes;
  /// What a step loads, in latencies: a unit keeps only so much in flight.
  double stepFeed;
};
} // namespace

LaunchModel::LaunchModel(const Target &target, const StepCost &step,
                         const Problem &problem, const Tiling &tiling)
    : target(target), step(step), problem(problem), tiling(tiling) {
  double batches = countFilledBatches(problem);
  double batchRows =
      std::ceil(double(std::max<int64_t>(problem.m, 1)) / batches);
  down = std::ceil(batchRows / double(tiling.m));
  // Routing is uneven, so an expert's last tile is half full.
  if (problem.isGrouped)
    down = std::max(1.0, batchRows / double(tiling.m) + 0.5);
  across = batches * divideCeil(std::max<int64_t>(problem.n, 1), tiling.n);
  tiles = down * across * tiling.splitK;
  turns = std::ceil(tiles / target.device.computeUnits);
  // For the same reason, the last round is half full.
  if (problem.isGrouped && problem.m > fragmentRows)
    turns = std::max(1.0, tiles / target.device.computeUnits + 0.5);
  together =
      tiling.workgroups
          ? 1
          : std::clamp<double>(step.occupancy.workgroupsPerUnit, 1, turns);
  rounds = std::ceil(turns / together);
  rows = std::min<double>(tiling.m, batchRows);
  steps = tiling.getSteps(problem.k);
  double rowBytes =
      step.rowFeedBytes + problem.isGathered * step.gatherFeedBytes;
  stepFeed =
      (rows * rowBytes + step.weightFeedBytes) / target.chip.bytesInFlight;
  resultBytes =
      tiling.splitK > 1 ? 4.0 * problem.matmuls : problem.resultBits / 8.0;
}

CostTerms LaunchModel::priceEnds(CostTerms &reduction) const {
  const Chip &chip = target.chip;
  double cycle = 1e-3 / target.device.gigahertz;
  // The first tile's start and the last one's end are never hidden.
  double exposed = 1 + (rounds - 1) / (together > 1 ? 2 * together : 1);
  double starts = tiling.workgroups ? 1 : exposed;
  double latencies = 5.2 + 3.6 * starts;
  // The counts lead to the list of rows, and that to the rows.
  latencies += 1.5 * (problem.isGrouped + problem.isGathered) * starts;
  // Each stage's first loads are issued before the first step.
  latencies +=
      0.07 * std::min<double>(steps, tiling.stages) * stepFeed * starts;
  double setUpCycles = 140 * turns * tiling.getWaves() / Chip::simdsPerUnit;
  CostTerms terms{.fixed = launchMicroseconds + latencies * idleLatency +
                           setUpCycles * cycle};

  double transfer =
      rows * tiling.n * resultBytes / chip.bytesInFlight * idleLatency;
  double epilogueCycles = 0.53 * tiling.m * tiling.n * problem.matmuls / 16;
  terms.write =
      smoothMax(2, {priceWrites() / rounds, 0.61 * together * transfer,
                    together * epilogueCycles * cycle}) *
      (tiling.workgroups ? 1 + 0.48 * (rounds - 1) : exposed);
  if (tiling.splitK == 1)
    return terms;
  if (!tiling.addsSplitsItself(problem.matmuls)) {
    reduction = {.fixed = launchMicroseconds + 2.9 * idleLatency,
                 .write = priceWrites()};
    return terms;
  }
  // The last workgroup to arrive reads the sums, a slice of rows at a time.
  double slices = rows * tiling.n / (8 * tiling.getWaves() * chip.waveSize);
  terms.fixed += (4 + 1.8 * slices) * exposed * idleLatency +
                 6.1 * tiling.splitK * transfer + priceWrites();
  return terms;
}

double LaunchModel::priceMisses() const {
  const Device &device = target.device;
  // The tiles that an XCD runs at once form a rectangle, and share its L2.
  double atOnce = std::min(together * device.computeUnits, tiles) /
                  device.xcds / tiling.splitK;
  double width = std::clamp(atOnce / std::clamp<double>(tiling.band, 1, down),
                            1.0, across);
  double height = std::clamp(atOnce / width, 1.0, down);
  double bytes =
      down * across * problem.k *
      (rows * step.lhsBytes / width + tiling.n * step.rhsBytes / height);
  // RDNA's last cache is much faster than its memory.
  return getMemoryMicroseconds(target, bytes) /
         (target.chip.has(Feature::Wmma) ? 3.5 : 0.87);
}

double LaunchModel::penalize(double microseconds) const {
  double wavesPerSimd = 1.0 * tiling.getWaves() / Chip::simdsPerUnit;
  double perCycle =
      turns * wavesPerSimd * steps / (1000 * target.device.gigahertz);
  double excess =
      together * wavesPerSimd <= 1 ? step.aloneExcess : step.sharedExcess;
  double matrixUse = perCycle * step.matrixCycles / microseconds;
  double issue = 0.9 * perCycle * matrixUse * step.issueCycles;
  // With fewer rows, no tiling can keep the matrix cores busy.
  constexpr int64_t fewRows = 96;
  if (problem.m > fewRows * problem.batches)
    return issue + 0.9 * perCycle * excess;
  // One wave cannot keep as many loads in flight as its unit has room for.
  bool isLone = together * tiling.getWaves() == 1;
  return issue + 0.15 * isLone * microseconds;
}

static double weigh(const CostTerms &terms, const CostTerms &weights) {
  return weights.fixed * terms.fixed + weights.loop * terms.loop +
         weights.feed * terms.feed + weights.write * terms.write;
}

Estimate LaunchModel::estimate(const CostTerms &weights) const {
  const Chip &chip = target.chip;
  const Device &device = target.device;
  double wavesPerSimd = 1.0 * tiling.getWaves() / Chip::simdsPerUnit;
  auto countCycles = [&](double workgroups) {
    return smoothMax(3,
                     {std::ceil(workgroups * wavesPerSimd) * step.sharedCycles,
                      workgroups * step.ldsCycles, step.aloneCycles}) +
           step.barrierCycles / workgroups;
  };
  double cycles = steps * ((rounds - 1) * countCycles(together) +
                           countCycles(turns - (rounds - 1) * together));
  double meanMatrixCycles =
      steps * step.matrixCycles * wavesPerSimd * tiles / device.computeUnits;
  double waits = rounds * std::max(steps / step.lead - 1, 0.0) *
                 (1 + 0.09 * together * stepFeed);

  CostTerms reduction{}, terms = priceEnds(reduction);
  double batches = countFilledBatches(problem);
  double reads = getMemoryMicroseconds(
      target, problem.k * (problem.m * step.lhsBytes +
                           batches * problem.n * step.rhsBytes));
  double memory = std::max(reads + std::max(priceWrites() - terms.write, 0.0),
                           priceMisses());

  // The clock and the latency both follow from the time, and the time from
  // them.
  double peak = device.gigahertz * 1000, clock = peak, latency = idleLatency;
  for (int pass = 0; pass < 3; ++pass) {
    terms.feed = turns * steps * stepFeed * latency;
    terms.loop =
        smoothMax(2, {cycles / clock, memory, terms.feed, waits * latency});
    latency = idleLatency + queueLatency * reads / terms.loop;
    // Power goes with the matrix cores' use, and with the cube of the clock.
    double use =
        meanMatrixCycles / (clock * (terms.fixed + terms.loop + terms.write));
    clock = peak * std::min(1.0, chip.loadedClock / std::cbrt(use));
  }

  terms.fixed += reduction.fixed;
  terms.write += reduction.write;
  double fitted = weigh(terms, weights);
  double least = weights.fixed * terms.fixed + reads * chip.reachableBandwidth;
  double workgroups =
      tiling.workgroups ? std::min<double>(tiles, tiling.workgroups) : tiles;
  double simds = workgroups * std::min(wavesPerSimd, 1.0) / device.computeUnits;
  return {.tiling = tiling,
          .fitted = fitted,
          .microseconds = std::max(fitted, least),
          .penalty = penalize(fitted),
          .reductionMicroseconds = weigh(reduction, weights),
          .terms = terms,
          .workgroups = int64_t(workgroups),
          .fill = std::min(1.0, std::max(simds, reads / fitted)),
          .footprint = step.footprint,
          .occupancy = step.occupancy};
}

Estimate rocq::estimateMatmul(const Target &target, const StepCost &step,
                              const Problem &problem, const Tiling &tiling,
                              const CostTerms &weights) {
  return LaunchModel(target, step, problem, tiling).estimate(weights);
}

Estimate rocq::estimateMatmul(const Target &target, const Route &route,
                              const Problem &problem, const Tiling &tiling,
                              const CostTerms &weights) {
  return estimateMatmul(target,
                        StepCost(target.chip, route, tiling, problem.matmuls),
                        problem, tiling, weights);
}

int64_t rocq::chooseBand(const Target &target, const StepCost &step,
                         const Problem &problem, const Tiling &tiling) {
  double together = 1.0 * target.device.computeUnits / target.device.xcds;
  auto getBytes = [&](int64_t band) {
    return band * tiling.m * step.lhsBytes +
           together / band * tiling.n * step.rhsBytes;
  };
  int64_t band = 1;
  while (band * tiling.m < problem.m && getBytes(2 * band) < getBytes(band))
    band *= 2;
  return band > 1 ? band : 0;
}

EstimateOrder::EstimateOrder(ArrayRef<Estimate> estimates) {
  constexpr double modelError = 1.11;
  for (const Estimate &each : estimates)
    closeLimit = std::min(closeLimit, modelError * each.fitted);
}

bool EstimateOrder::operator()(const Estimate &a, const Estimate &b) const {
  auto getPlace = [&](const Estimate &each) {
    bool isClose = each.fitted <= closeLimit;
    return std::pair(!isClose, isClose ? each.getScore() : each.fitted);
  };
  return std::pair(getPlace(a), a.tiling) < std::pair(getPlace(b), b.tiling);
}

SmallVector<Estimate, 0> rocq::rankTilings(const Target &target,
                                           const Route &route,
                                           const Problem &problem) {
  SmallVector<Estimate, 0> ranking;
  std::optional<StepCost> step;
  for (Tiling tiling : enumerateTilings(target, route, problem)) {
    if (tiling.splitK == 1)
      step.emplace(target.chip, route, tiling, problem.matmuls);
    tiling.band = chooseBand(target, *step, problem, tiling);
    ranking.push_back(estimateMatmul(target, *step, problem, tiling));
  }
  sort(ranking, EstimateOrder(ranking));
  return ranking;
}
