//===- Tiling.h - How a matmul is cut up ------------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_PLANNING_TILING_H
#define ROCQ_PLANNING_TILING_H

#include "rocq/Planning/Route.h"

#include "llvm/Support/MathExtras.h"

namespace rocq {

/// [m, k] times [n, k].
struct Problem {
  /// Of all batches together.
  int64_t m;
  int64_t n;
  int64_t k;
  /// Batches or experts, each with weights of its own.
  int64_t batches = 1;
  /// Weights that multiply the same activations in one kernel.
  int matmuls = 1;
  int resultBits = 16;
  /// Columns that the epilogue must see together, to quantize them.
  int resultBlock = 1;
};

/// The fields of `#rocq.tiling`.
struct Tiling {
  /// A workgroup's tile, and one step of its K loop.
  int64_t m, n, k;
  int64_t wavesM = 1, wavesN = 4;
  /// One more than the steps by which loads run ahead of their use.
  int64_t stages = 2;
  int64_t splitK = 1;
  /// Rows of tiles that the workgroup order walks together; 0 is as 1.
  int64_t band = 0;

  auto operator<=>(const Tiling &) const = default;

  int getWaves() const { return wavesM * wavesN; }
  /// The fragments of one wave.
  int getRowFragments() const { return m / wavesM / fragmentRows; }
  int getColumnFragments() const { return n / wavesN / fragmentRows; }
  /// Steps of the K loop in each split.
  int64_t getSteps(int64_t problemK) const {
    return llvm::divideCeil(std::max<int64_t>(problemK, 1), k * splitK);
  }
  int64_t getPaddedK(int64_t problemK) const {
    return getSteps(problemK) * k * splitK;
  }
  std::string str() const;
};

/// Bits per element in each of the arrays that packed activations are kept in.
llvm::SmallVector<int, 2> getPlaneBits(const OperandRoute &lhs);

bool isBuildable(const Chip &chip, const Route &route, const Tiling &tiling,
                 const Problem &problem);
/// Says why this tiling cannot be built, with the value and limit.
llvm::Error checkTiling(const Chip &chip, const Route &route,
                        const Tiling &tiling, const Problem &problem);

/// The usual way to compute a tile whose sides are multiples of 16: up to four
/// waves side by side, steps of one cache line of weights, and no split.
Tiling getPlainTiling(const Route &route, int64_t m, int64_t n);

/// The tilings worth ranking. All of them pass `checkTiling`.
llvm::SmallVector<Tiling> enumerateTilings(const Chip &chip, const Route &route,
                                           const Problem &problem);

} // namespace rocq

#endif // ROCQ_PLANNING_TILING_H
