//===- CostModel.h - The modelled time of a matmul --------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A matmul's time is a weighted sum of six terms, each the microseconds that
// one resource would take at its nominal rate. The weights were fitted to times
// measured on an MI355X; docs/cost-model.md has the method and the error.
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_PLANNING_COSTMODEL_H
#define ROCQ_PLANNING_COSTMODEL_H

#include "rocq/Planning/Occupancy.h"
#include "rocq/Planning/Tiling.h"

namespace rocq {

struct CostTerms {
  /// A count: two if a second kernel adds up a split K.
  double launches;
  /// The fullest compute unit's matrix cores, LDS or issue slots.
  double compute;
  /// The tiles that the fullest compute unit pulls through its L1.
  double feed;
  /// Each operand once from memory.
  double read;
  /// The result, and any partial sums, to memory.
  double write;
  /// Memory latencies, of a microsecond each, that nothing overlaps.
  double latency;
};

struct Estimate {
  Tiling tiling;
  double microseconds;
  /// The share of those that the kernel which adds up a split K takes.
  double reductionMicroseconds;
  CostTerms terms;
  int64_t workgroups;
  /// The share of the compute units that the workgroups keep busy.
  double fill;
  Footprint footprint;
  Occupancy occupancy;
};

/// What each term is multiplied by.
CostTerms getFittedWeights();

/// Takes any tiling whose waves have whole fragments, even one that cannot be
/// built.
Estimate estimateMatmul(const Target &target, const Route &route,
                        const Problem &problem, const Tiling &tiling,
                        const CostTerms &weights = getFittedWeights());

/// Every tiling worth trying, the fastest first. Never empty.
llvm::SmallVector<Estimate, 0>
rankTilings(const Target &target, const Route &route, const Problem &problem);

/// The time of a kernel that would do little but move so many bytes, for a
/// choice that is made before that kernel exists.
double estimateStreaming(const Target &target, double bytes);

} // namespace rocq

#endif // ROCQ_PLANNING_COSTMODEL_H
