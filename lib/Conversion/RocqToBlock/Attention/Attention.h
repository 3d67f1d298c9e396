//===- Attention.h - The launches of attention ------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_CONVERSION_ROCQTOBLOCK_ATTENTION_ATTENTION_H
#define ROCQ_CONVERSION_ROCQTOBLOCK_ATTENTION_ATTENTION_H

#include "Conversion/RocqToPlan/ProgramBuilder.h"

namespace rocq {

/// `fusion` holds one attention, and perhaps ops that follow it.
mlir::LogicalResult lowerAttention(ProgramBuilder &program, FusedOp fusion);

} // namespace rocq

#endif // ROCQ_CONVERSION_ROCQTOBLOCK_ATTENTION_ATTENTION_H
