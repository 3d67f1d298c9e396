//===- Rows.h - Kernels without a matrix instruction ------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_CONVERSION_ROCQTOBLOCK_ROWS_H
#define ROCQ_CONVERSION_ROCQTOBLOCK_ROWS_H

#include "Conversion/RocqToPlan/ProgramBuilder.h"
#include "rocq/Dialect/Rocq/IR/RoutingOps.h"

namespace rocq {

/// Emits the launches of a fusion that has no matmul and no collective.
/// A `sort` that is independent of it shares its last launch.
llvm::SmallVector<plan::LaunchOp> lowerRows(ProgramBuilder &program,
                                            FusedOp fusion,
                                            SortByExpertOp sort = nullptr);

} // namespace rocq

#endif // ROCQ_CONVERSION_ROCQTOBLOCK_ROWS_H
