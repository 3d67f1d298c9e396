//===- Matmul.h - Lowers a fusion that has matmuls --------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_CONVERSION_ROCQTOBLOCK_MATMUL_MATMUL_H
#define ROCQ_CONVERSION_ROCQTOBLOCK_MATMUL_MATMUL_H

#include "Conversion/RocqToPlan/ProgramBuilder.h"

namespace rocq {

/// Appends the launches of `fusion`, whose results have their storage already.
/// It also lowers `combining`, a later fusion that `Combine::follows` this one.
mlir::LogicalResult lowerMatmuls(ProgramBuilder &program, FusedOp fusion,
                                 FusedOp combining = nullptr);

} // namespace rocq

#endif // ROCQ_CONVERSION_ROCQTOBLOCK_MATMUL_MATMUL_H
