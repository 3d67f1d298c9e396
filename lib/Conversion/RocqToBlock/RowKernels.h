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
void lowerPackedRows(ProgramBuilder &program, FusedOp group);

} // namespace rocq

#endif // ROCQ_CONVERSION_ROCQTOBLOCK_ROWKERNELS_H
