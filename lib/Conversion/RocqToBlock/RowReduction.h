//===- RowReduction.h - Reductions that a loop carries ----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_CONVERSION_ROCQTOBLOCK_ROWREDUCTION_H
#define ROCQ_CONVERSION_ROCQTOBLOCK_ROWREDUCTION_H

#include "Conversion/RocqToPlan/LaunchBuilder.h"
#include "Dialect/Block/Utils/Build.h"

namespace rocq {

/// How one number is reduced.
struct RowReduction {
  mlir::vector::CombiningKind kind;
  mlir::TypedAttr neutral;

  mlir::Value reduce(LaunchBuilder &k, mlir::Value tile, int rows,
                     int columns) const;
};

/// Those of the one or two numbers of a range; see `rocq_block.measure`.
llvm::SmallVector<RowReduction> getRangeReductions(mlir::MLIRContext *context,
                                                   bool hasSides);

/// The ranges of the rows of `tile`, each cut into so many `columns`.
KernelBuilder::Values measure(LaunchBuilder &k, mlir::Value tile, int columns,
                              bool hasSides, bool isFinite = false);

/// Loops as `k.loop` does, and joins the tiles of `rows` x `columns` that
/// `getShare` gives, one for each of `reductions`.
KernelBuilder::Values
sweep(LaunchBuilder &k, Int begin, Int end, Int step,
      llvm::ArrayRef<RowReduction> reductions, int rows, int columns,
      llvm::function_ref<KernelBuilder::Values(Int)> getShare);

} // namespace rocq

#endif // ROCQ_CONVERSION_ROCQTOBLOCK_ROWREDUCTION_H
