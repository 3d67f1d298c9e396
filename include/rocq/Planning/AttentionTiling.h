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

#include "rocq/Planning/Tiling.h"

namespace rocq {

struct AttentionProblem {
  /// Head sizes are padded to a multiple of this.
  static constexpr int padding = 32;

  MatrixType type;
  int keySize, valueSize;

  int getPaddedKeySize() const { return llvm::alignTo(keySize, padding); }
};

/// The deepest instruction whose fragment is a wave's queries; or else why
/// `tiling` cannot be built.
llvm::Expected<const MatrixInstruction *>
findAttentionInstruction(const Chip &chip, const AttentionProblem &problem,
                         const Tiling &tiling);

/// The N and K of each phase of a multiplication with these.
std::pair<int, int> getAttentionPhase(const MatrixInstruction &instruction,
                                      int n, int k);

/// The most columns, then the widest instruction, and then the longest step.
/// Those that leave a SIMD room for two waves come first: one can then multiply
/// while the other computes a softmax.
llvm::SmallVector<Tiling> rankAttentionTilings(const Chip &chip,
                                               const AttentionProblem &problem);

} // namespace rocq

#endif // ROCQ_PLANNING_ATTENTIONTILING_H
