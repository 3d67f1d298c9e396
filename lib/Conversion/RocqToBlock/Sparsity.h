//===- Sparsity.h - Between dense runs and 2:4 runs -------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_CONVERSION_ROCQTOBLOCK_SPARSITY_H
#define ROCQ_CONVERSION_ROCQTOBLOCK_SPARSITY_H

#include "Conversion/RocqToBlock/Runs.h"

namespace rocq {

/// Keeps two of every four codes of a run of 16 or 32. `mask`, if not null, is
/// a vector of i1; of more than two marks in a group, the largest are kept.
QuantizedRun sparsifyRun(KernelBuilder &k, const Format &format,
                         const QuantizedRun &dense, mlir::Value mask,
                         mlir::AffineExpr columns, const RunPlace &place);

/// Puts a vector of kept f32 values at their columns, among zeros.
mlir::Value spreadRun(KernelBuilder &k, mlir::Value kept, Int indices);

} // namespace rocq

#endif // ROCQ_CONVERSION_ROCQTOBLOCK_SPARSITY_H
