//===- CostModel.h - The modelled time of a matmul --------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A matmul's time is a weighted sum of four terms, in microseconds. The weights
// were fitted to times measured on an MI355X; docs/cost-model.md has the method
// and the error.
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_PLANNING_COSTMODEL_H
#define ROCQ_PLANNING_COSTMODEL_H

#include "rocq/Planning/LoopShape.h"

namespace rocq {

struct CostTerms {
  /// Launches, and the latencies before and after a loop, which nothing hides.
  double fixed;
  /// The K loops, at the pace of whatever holds them back.
  double loop;
  /// What a unit pulls through its L1, which also slows a loop that it does not
  /// hold back.
  double feed;
  /// The epilogues, and the traffic of any partial sums.
  double write;
};

struct Estimate {
  Tiling tiling;
  /// The weighted sum of the terms, which tilings are ranked by.
  double fitted;
  /// The same, but no less than memory allows: the measured operands partly
  /// stayed in cache.
  double microseconds;
  /// What choosing adds to the sum for the instructions beside the matrix ones.
  /// The model lets them hide and draw no power, so of two tilings that it
  /// finds about equal, the one that issues less is the safer.
  double penalty;
  /// The share of the microseconds that the kernel which adds up a split K
  /// takes.
  double reductionMicroseconds;
  CostTerms terms;
  int64_t workgroups;
  /// The share of the SIMDs that it keeps busy, or of the memory if that is
  /// more.
  double fill;
  Footprint footprint;
  Occupancy occupancy;

  double getScore() const { return fitted + penalty; }
};

/// What each term is multiplied by.
CostTerms getFittedWeights();

/// Takes any tiling whose waves have whole fragments, even one that cannot be
/// built.
Estimate estimateMatmul(const Target &target, const Route &route,
                        const Problem &problem, const Tiling &tiling,
                        const CostTerms &weights = getFittedWeights());

/// What a step of a tiling asks of a compute unit. It holds for any rows and
/// any split.
struct StepCost {
  StepCost(const Chip &chip, const Route &route, const Tiling &tiling,
           int matmuls);

  Footprint footprint;
  Occupancy occupancy;
  /// The cycles of one wave: on the matrix core, on all that it shares with its
  /// SIMD's other waves, and if it has the SIMD to itself.
  double matrixCycles, sharedCycles, aloneCycles;
  /// Of the workgroup: in LDS, and at a barrier that no other one hides.
  double ldsCycles, barrierCycles;
  /// Of each position of the activations, and of the weights.
  double lhsBytes, rhsBytes;
  /// What the workgroup takes through L1, for each row of its tile and for its
  /// weights.
  double rowFeedBytes, weightFeedBytes;
  /// And more for each row that is gathered.
  double gatherFeedBytes = 0;
  /// The steps for which a load is in flight.
  double lead;
  /// Of the unrolled loop.
  double instructions;
  /// The cycles that a wave takes to issue all but matrix instructions.
  double issueCycles;
  /// By how many cycles issuing alone outlasts the matrix core, with one wave
  /// on a SIMD and with more.
  double aloneExcess, sharedExcess;
};

Estimate estimateMatmul(const Target &target, const StepCost &step,
                        const Problem &problem, const Tiling &tiling,
                        const CostTerms &weights = getFittedWeights());

/// The band for which the tiles that an XCD runs at once take least of its L2.
int64_t chooseBand(const Target &target, const StepCost &step,
                   const Problem &problem, const Tiling &tiling);

/// Puts first, by their scores, the estimates that are within the model's error
/// of the fastest, and then the others by their times.
class EstimateOrder {
public:
  explicit EstimateOrder(llvm::ArrayRef<Estimate> estimates);
  bool operator()(const Estimate &a, const Estimate &b) const;

private:
  /// The longest time that is within the model's error of the fastest.
  double closeLimit = std::numeric_limits<double>::infinity();
};

/// Every tiling worth trying, in that order. Never empty.
llvm::SmallVector<Estimate, 0>
rankTilings(const Target &target, const Route &route, const Problem &problem);

/// What a launch takes that loads a little and stores it.
constexpr double leastKernelMicroseconds = 3.438;

/// The time of a kernel that would do little but move so many bytes, for a
/// choice that is made before that kernel exists.
double estimateStreaming(const Target &target, double bytes);

} // namespace rocq

#endif // ROCQ_PLANNING_COSTMODEL_H
