//===- Kernels.h - The kernels that block passes work on --------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_DIALECT_BLOCK_UTILS_KERNELS_H
#define ROCQ_DIALECT_BLOCK_UTILS_KERNELS_H

#include "rocq/Target/Target.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"

namespace rocq::block {

/// Calls `transform` on each kernel that has ops of `rocq_block`, until one
/// fails. Such a kernel has one block, and a power of two of whole waves.
mlir::LogicalResult
forEachKernel(mlir::ModuleOp module,
              llvm::function_ref<mlir::LogicalResult(mlir::gpu::GPUFuncOp,
                                                     const Target &)>
                  transform);

/// Reports a tensor that `op` gives, unless it is a tile with a layout.
mlir::LogicalResult verifyHasLayouts(mlir::Operation *op);

inline int countWaves(mlir::gpu::GPUFuncOp kernel, const Chip &chip) {
  return kernel.getKnownBlockSizeAttr()[0] / chip.waveSize;
}

} // namespace rocq::block

#endif // ROCQ_DIALECT_BLOCK_UTILS_KERNELS_H
