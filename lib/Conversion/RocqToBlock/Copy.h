//===- Copy.h - The kernel that copies a buffer -----------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_CONVERSION_ROCQTOBLOCK_COPY_H
#define ROCQ_CONVERSION_ROCQTOBLOCK_COPY_H

#include "Conversion/RocqToPlan/ProgramBuilder.h"

namespace rocq {

void copyBuffer(ProgramBuilder &program, mlir::Location location,
                mlir::Value from, mlir::Value to, mlir::AffineExpr bytes);

} // namespace rocq

#endif // ROCQ_CONVERSION_ROCQTOBLOCK_COPY_H
