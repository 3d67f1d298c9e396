//===- AttentionTiling.h - How attention is divided -------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A workgroup has a tile of one head's queries, and walks through the keys.
// Each wave has one fragment of the queries, and keeps them and their results
// in registers. Keys and values pass through LDS.
//
// A `Tiling` is that of the second matmul: m queries, n columns of the values,
// and k keys in each step. Where n is not all columns, several workgroups
// compute the same scores.
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_PLANNING_ATTENTIONTILING_H
#define ROCQ_PLANNING_ATTENTIONTILING_H

#include "rocq/Numerics/Format.h"
#include "rocq/Planning/Tiling.h"

namespace rocq {

struct AttentionProblem {
  /// Head sizes are padded to a multiple of this.
  static constexpr int padding = 32;

  /// That of a plain tensor has no scale, even for FP8.
  Format query, key, value;
  /// The type of the result, and of operands that are decoded.
  MatrixType half;
  int keySize, valueSize;
  /// The heads that read one key head.
  int group = 1;
  /// Whether other ops follow in the kernel, and their widest block.
  bool hasEpilogue = false;
  int resultBlock = 1;
};

/// One of attention's two matmuls.
struct AttentionProduct {
  const MatrixInstruction *instruction;
  /// What it reads the queries or the weights as, and the keys or the values.
  MatrixType lhs, rhs;
  /// Whether the instruction applies MX scales.
  bool isScaled = false;

  /// Whether it reads codes as they are stored, which are not of 16 bits.
  bool readsCodes() const { return getBits(rhs) < 16; }
  /// The N and the K of a phase, which holds a few registers of its `rhs`.
  std::pair<int, int> getPhase(int n, int k) const;
};

struct AttentionRoute {
  AttentionProduct scores, sums;
  /// The head size, as the first matmul pads it.
  int keySize;
};

/// Says why if the tiling cannot be built.
llvm::Expected<AttentionRoute> routeAttention(const Chip &chip,
                                              const AttentionProblem &problem,
                                              const Tiling &tiling);

/// For many queries, the best first. Never empty.
llvm::SmallVector<Tiling> rankAttentionTilings(const Chip &chip,
                                               const AttentionProblem &problem);

/// For few queries, whose M counts all the heads of a group. If it has one
/// wave, that loads the keys and values straight to its registers.
Tiling chooseDecodeTiling(const Chip &chip, const AttentionProblem &problem);

} // namespace rocq

#endif // ROCQ_PLANNING_ATTENTIONTILING_H
