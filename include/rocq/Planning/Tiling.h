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
  /// Whether each expert's rows are known only on the device.
  bool isGrouped = false;
  /// Whether a list names the rows of the activations.
  bool isGathered = false;

  auto operator<=>(const Problem &) const = default;
};

/// The largest K of a step that the compiler tries.
constexpr int deepestStep = 512;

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
  /// The persistent workgroups that take the tiles in turn; 0 for one each.
  int64_t workgroups = 0;

  auto operator<=>(const Tiling &) const = default;

  /// Whether weights are widened once on their way to LDS, for all the waves
  /// that share them. That spares those the exchange of `repeatsOperands`.
  bool stagesWeights(const Route &route) const {
    return route.instruction->repeatsOperands() && wavesM > 1 &&
           !route.isSparse();
  }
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
  /// Whether the last workgroup to finish a tile adds its splits up. One
  /// workgroup would be slow to read many sums, so a second launch does that.
  bool addsSplitsItself(int matmuls) const {
    constexpr int64_t mostSums = 1 << 14;
    return m <= fragmentRows || m * n * splitK * matmuls <= mostSums;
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

/// Whether a tiling adds a row's products in the order that all tilings for
/// which this holds do.
bool addsInFixedOrder(const Route &route, const Tiling &tiling, int64_t k);

/// The usual way to compute a tile whose sides are multiples of 16: up to four
/// waves side by side, steps of one cache line of weights, and no split.
Tiling getPlainTiling(const Route &route, int64_t m, int64_t n);

/// The last resort, with one fragment a wave. It passes `checkTiling` even if
/// it is going to spill.
Tiling getSmallestTiling(const Route &route, const Problem &problem,
                         bool inFixedOrder);

/// The tilings worth ranking, or else the smallest. All pass `checkTiling`.
/// Those that differ only in their split or their workgroups stand together,
/// the plain one first.
llvm::SmallVector<Tiling> enumerateTilings(const Target &target,
                                           const Route &route,
                                           const Problem &problem);

} // namespace rocq

#endif // ROCQ_PLANNING_TILING_H
