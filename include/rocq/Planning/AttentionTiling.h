//===- AttentionTiling.h - How a workgroup runs attention -------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_PLANNING_ATTENTIONTILING_H
#define ROCQ_PLANNING_ATTENTIONTILING_H

#include "rocq/Target/MatrixInstruction.h"

namespace rocq {

/// A workgroup has a tile of one head's queries, and walks through the keys.
/// Each wave has one fragment of the queries, and keeps them and their results
/// in registers. Keys and values pass through LDS.
struct AttentionTiling {
  static constexpr int queries = 128, stages = 2;

  const MatrixInstruction *instruction;
  MatrixType type;
  /// Of one step.
  int keys;
  /// The head size of the keys, padded.
  int keySize;
  /// The columns of the values that one workgroup takes. Where that is not all,
  /// several compute the same scores.
  int valueSize;

  std::string getMnemonic() const {
    return instruction->getMnemonic(type, type);
  }
  int getWaves() const { return queries / instruction->n; }
  /// The N and K of each phase of a multiplication with these.
  std::pair<int, int> getPhase(int n, int k) const;
};

/// The widest instruction, and then the longest step, that leave a SIMD room
/// for two waves. One can then multiply while the other computes a softmax.
AttentionTiling planAttention(const Chip &chip, MatrixType type, int keySize,
                              int valueSize);

} // namespace rocq

#endif // ROCQ_PLANNING_ATTENTIONTILING_H
