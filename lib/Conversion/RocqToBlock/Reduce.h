//===- Reduce.h - Reductions within a run and across lanes ------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_CONVERSION_ROCQTOBLOCK_REDUCE_H
#define ROCQ_CONVERSION_ROCQTOBLOCK_REDUCE_H

#include "Dialect/Tile/Utils/KernelBuilder.h"

namespace rocq {

/// An associative and commutative operation on tuples of numbers.
struct Reduction {
  using Values = KernelBuilder::Values;

  /// Scalars that change nothing.
  Values neutral;
  /// Takes scalars, or vectors element by element.
  std::function<Values(mlir::ValueRange, mlir::ValueRange)> combine;

  /// Reduces vectors, whose length is a power of two, to scalars.
  Values acrossRun(KernelBuilder &k, Values runs) const;

  /// Reduces scalars over each `lanes` neighbouring threads, a power of two.
  /// All of them get the same bits. Past a wave, this takes a barrier.
  Values acrossLanes(KernelBuilder &k, Values values, int lanes) const;
};

} // namespace rocq

#endif // ROCQ_CONVERSION_ROCQTOBLOCK_REDUCE_H
