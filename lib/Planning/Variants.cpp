//===- Variants.cpp - The tilings of a matmul with dynamic rows -----------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "rocq/Planning/Variants.h"

#include "llvm/ADT/Sequence.h"
#include "llvm/ADT/SmallVectorExtras.h"

#include <cmath>
#include <set>

using namespace llvm;
using namespace rocq;

/// Compiling takes time with the instructions of all kernels: for so many,
/// about two seconds.
static constexpr double mostInstructions = 22000;
/// A kernel's prologue and epilogue, and the passes' work on any kernel.
static constexpr double instructionsAroundLoop = 800;
/// A time this close to the best is not worth another kernel, or another
/// range.
static constexpr double kernelSlack = 1.04, rangeSlack = 1.015;
static constexpr int64_t mostPartialBytes = 64 << 20;

/// The ends of spans of rows in which no tiling gains a tile. Past the last,
/// there are so many tiles that their number hardly matters.
static SmallVector<int64_t> listSpans(int64_t batches) {
  constexpr int64_t mostRows = 16384;
  SmallVector<int64_t> ends;
  for (int64_t rows = 1; rows < fragmentRows * batches;
       rows *= batches > 1 ? 2 : 4)
    ends.push_back(rows);
  int64_t last = std::max<int64_t>(mostRows / batches, 512);
  for (int64_t rows = fragmentRows; rows <= last && isInt<32>(rows * batches);
       rows += (rows < 128 ? 1 : 2) * fragmentRows)
    ends.push_back(rows * batches);
  return ends;
}

namespace {
/// The time of some tilings in each span, over that of the tiling which a
/// static compile would take. A worse score counts too, for half as much.
class SlowdownTable {
public:
  SlowdownTable(const Target &target, const Route &route, Problem problem,
                Ranker rank);

  /// A few tilings, of which one is close to the best in every span.
  SmallVector<size_t> chooseKernels() const;
  SmallVector<Variant> cutRanges(ArrayRef<size_t> kernels) const;

private:
  using Slowdowns = std::vector<double>;

  Slowdowns getLeast(ArrayRef<size_t> kernels) const;
  /// The tiling that does most, for its size, for the spans in which `kernels`
  /// are slow, if any fits beside them.
  std::optional<size_t> findComplement(ArrayRef<size_t> kernels) const;

  SmallVector<int64_t> ends;
  std::vector<Tiling> tilings;
  /// The instructions of each one's kernel.
  std::vector<double> sizes;
  /// By tiling, and then by span.
  std::vector<Slowdowns> slowdowns;
};
} // namespace

SlowdownTable::SlowdownTable(const Target &target, const Route &route,
                             Problem problem, Ranker rank)
    : ends(listSpans(problem.batches)) {
  auto mayRun = [&](const Tiling &tiling, int64_t rows) {
    // Only the lowest tile always adds its splits up in the same launch.
    if (rows <= fragmentRows && tiling.m > fragmentRows)
      return false;
    // Rows that no expert fills would only crowd other workgroups out.
    if (problem.isGrouped &&
        tiling.m > std::max<int64_t>(fragmentRows, 4 * rows / problem.batches))
      return false;
    return tiling.splitK == 1 ||
           (rows != ends.back() &&
            1.0 * rows * problem.n * problem.matmuls * tiling.splitK <=
                double(mostPartialBytes) / sizeof(float));
  };
  // Ranking all tilings in every span would take seconds.
  constexpr size_t leaders = 4;
  std::set<Tiling> contenders;
  auto addLeaders = [&](ArrayRef<Estimate> ranking) {
    for (Estimate each : ranking.take_front(leaders)) {
      each.tiling.band = 0;
      contenders.insert(each.tiling);
    }
  };
  problem.m = 0;
  for (int64_t rows : ends) {
    // Skips a span that is within a tenth of the one that was ranked last.
    if (rows * 10 < problem.m * 11 && rows != ends.back())
      continue;
    problem.m = rows;
    SmallVector<Estimate, 0> ranking = rank(problem);
    erase_if(ranking,
             [&](const Estimate &each) { return !mayRun(each.tiling, rows); });
    // The leaders by score, and those by time alone.
    addLeaders(ranking);
    sort(ranking, [](const Estimate &a, const Estimate &b) {
      return std::tie(a.fitted, a.tiling) < std::tie(b.fitted, b.tiling);
    });
    addLeaders(ranking);
  }

  std::vector<std::vector<Estimate>> estimates(ends.size());
  for (Tiling tiling : contenders) {
    StepCost step(target.chip, route, tiling, problem.matmuls);
    problem.m = ends.back();
    tiling.band = chooseBand(target, step, problem, tiling);
    tilings.push_back(tiling);
    // The last steps of these are unrolled again.
    bool isPeeled =
        tiling.workgroups || tiling.splitK > 1 || tiling.m <= 2 * fragmentRows;
    sizes.push_back(step.instructions * (1 + isPeeled) +
                    instructionsAroundLoop);
    for (auto [rows, ofSpan] : zip(ends, estimates)) {
      problem.m = rows;
      ofSpan.push_back(mayRun(tiling, rows)
                           ? estimateMatmul(target, step, problem, tiling)
                           : Estimate{.fitted = INFINITY});
    }
  }
  slowdowns.resize(tilings.size());
  for (ArrayRef<Estimate> ofSpan : estimates) {
    const Estimate &best = *min_element(ofSpan, EstimateOrder(ofSpan));
    for (auto [own, estimate] : zip(slowdowns, ofSpan))
      own.push_back(std::max(estimate.fitted / best.fitted,
                             std::sqrt(estimate.getScore() / best.getScore())));
  }
}

SlowdownTable::Slowdowns
SlowdownTable::getLeast(ArrayRef<size_t> kernels) const {
  Slowdowns least(ends.size(), INFINITY);
  for (size_t kernel : kernels)
    for (auto [soFar, slowdown] : zip(least, slowdowns[kernel]))
      soFar = std::min(soFar, slowdown);
  return least;
}

std::optional<size_t>
SlowdownTable::findComplement(ArrayRef<size_t> kernels) const {
  Slowdowns least = getLeast(kernels);
  double room = mostInstructions;
  for (size_t kernel : kernels)
    room -= sizes[kernel];
  // A high power lets the worst spans count most. Few rows are as common as
  // many, though they have fewer spans. Servers pad batches and cut prompts to
  // powers of two, so the loss at those counts as for all spans up to the next.
  auto getLoss = [&](size_t span, double slowdown) {
    double power = std::clamp(slowdown, 1.0, 1e3);
    for (int squarings = 0; squarings < 4; ++squarings)
      power *= power;
    return power * (1 / double(span + 2) + isPowerOf2_64(ends[span]) * 0.5);
  };
  std::optional<size_t> best;
  double bestLoss = 0, before = 0;
  for (auto [span, soFar] : enumerate(least))
    before += getLoss(span, soFar);
  for (auto [tiling, size] : enumerate(sizes)) {
    double after = 0;
    for (auto [span, soFar, own] : enumerate(least, slowdowns[tiling]))
      after += getLoss(span, std::min(soFar, own));
    double loss = after * (1 + size / mostInstructions);
    if (size <= room && after < before && (!best || loss < bestLoss)) {
      best = tiling;
      bestLoss = loss;
    }
  }
  return best;
}

SmallVector<size_t> SlowdownTable::chooseKernels() const {
  // One token always gets its best.
  auto forOne = map_to_vector(slowdowns, [](auto &spans) { return spans[0]; });
  SmallVector<size_t> kernels{size_t(min_element(forOne) - forOne.begin())};
  auto addComplement = [&] {
    std::optional<size_t> complement = findComplement(kernels);
    if (complement)
      kernels.push_back(*complement);
    return complement.has_value();
  };
  constexpr int mostKernels = 14;
  for (int round = 1;
       round < mostKernels && *max_element(getLeast(kernels)) > kernelSlack &&
       addComplement();
       ++round) {
    // An earlier choice was a compromise, which may no longer be needed.
    for (size_t turns = kernels.size() - 1; turns > 0; --turns) {
      kernels.erase(kernels.begin() + 1);
      addComplement();
    }
  }
  return kernels;
}

SmallVector<Variant> SlowdownTable::cutRanges(ArrayRef<size_t> kernels) const {
  Slowdowns least = getLeast(kernels);
  SmallVector<Variant> variants;
  for (size_t first = 0; first < ends.size();) {
    auto findEnd = [&](size_t kernel) {
      size_t span = first;
      while (span < ends.size() &&
             slowdowns[kernel][span] <= least[span] * (span ? rangeSlack : 1))
        ++span;
      return span;
    };
    size_t longest = *max_element(
        kernels, [&](size_t a, size_t b) { return findEnd(a) < findEnd(b); });
    first = findEnd(longest);
    variants.push_back({tilings[longest], ends[first - 1]});
  }
  variants.back().mostRows = 0;
  return variants;
}

SmallVector<Variant> rocq::chooseVariants(const Target &target,
                                          const Route &route,
                                          const Problem &problem, Ranker rank) {
  SlowdownTable table(target, route, problem, rank);
  return table.cutRanges(table.chooseKernels());
}
