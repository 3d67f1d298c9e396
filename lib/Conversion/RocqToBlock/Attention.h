//===- Attention.h - Flash attention ----------------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_CONVERSION_ROCQTOBLOCK_ATTENTION_H
#define ROCQ_CONVERSION_ROCQTOBLOCK_ATTENTION_H

#include "Conversion/RocqToPlan/ProgramBuilder.h"
#include "rocq/Dialect/Rocq/IR/AttentionOps.h"

namespace rocq {

/// Appends the one launch of `op`.
mlir::LogicalResult lowerAttention(ProgramBuilder &program, AttentionOp op);

} // namespace rocq

#endif // ROCQ_CONVERSION_ROCQTOBLOCK_ATTENTION_H
