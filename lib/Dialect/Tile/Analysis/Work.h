//===- Work.h - The work that a wave of a kernel does -----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_DIALECT_TILE_ANALYSIS_WORK_H
#define ROCQ_DIALECT_TILE_ANALYSIS_WORK_H

#include "rocq/Planning/KernelCost.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"

namespace rocq::tile {

struct CountedWave {
  WaveWork work;
  /// The lines that it moves, for each pointer among the kernel's arguments.
  llvm::SmallVector<double> movedLines;
};

/// Counts the first wave of one workgroup. The kernel's arguments are pointers,
/// and then `scalars`.
CountedWave countWork(mlir::gpu::GPUFuncOp kernel, const Chip &chip,
                      llvm::ArrayRef<int64_t> scalars,
                      std::array<int64_t, 3> workgroup);

} // namespace rocq::tile

#endif // ROCQ_DIALECT_TILE_ANALYSIS_WORK_H
