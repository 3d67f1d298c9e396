//===- Variants.h - The tilings of a matmul with dynamic rows ---*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The best tiling changes every few rows, as the last round of workgroups fills
// and overflows. But a handful of tilings, each run for several ranges, comes
// close to the best everywhere, and only those few are compiled.
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_PLANNING_VARIANTS_H
#define ROCQ_PLANNING_VARIANTS_H

#include "rocq/Planning/CostModel.h"

namespace rocq {

struct Variant {
  Tiling tiling;
  /// It runs from the rows of the one before it up to these. 0 is no limit.
  int64_t mostRows;
};

/// Ranks the tilings that may be taken for some rows, the fastest first.
using Ranker =
    llvm::function_ref<llvm::SmallVector<Estimate, 0>(const Problem &)>;

/// For `problem` with any number of rows.
llvm::SmallVector<Variant> chooseVariants(const Target &target,
                                          const Route &route,
                                          const Problem &problem, Ranker rank);

} // namespace rocq

#endif // ROCQ_PLANNING_VARIANTS_H
