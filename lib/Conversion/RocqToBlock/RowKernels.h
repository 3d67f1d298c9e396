//===- RowKernels.h - Kernels that are not matrix products ------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_CONVERSION_ROCQTOBLOCK_ROWKERNELS_H
#define ROCQ_CONVERSION_ROCQTOBLOCK_ROWKERNELS_H

#include "Conversion/RocqToPlan/LaunchBuilder.h"

namespace rocq {

/// Emits the launches of a group without products.
void lowerRows(ProgramBuilder &program, FusedOp group);

/// Emits the launches that find what no one workgroup of a quantize kernel can:
/// the factor, and the scales of large blocks. They write the parts of `op`'s
/// result.
void findScales(ProgramBuilder &program, QuantizeOp op);

void copyBuffer(ProgramBuilder &program, mlir::Location location,
                mlir::Value from, mlir::Value to, mlir::AffineExpr bytes);

} // namespace rocq

#endif // ROCQ_CONVERSION_ROCQTOBLOCK_ROWKERNELS_H
