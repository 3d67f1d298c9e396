//===- Stages.h - The parts of the stages -----------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_PIPELINES_STAGES_H
#define ROCQ_PIPELINES_STAGES_H

#include "rocq/Pipelines/Pipelines.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"

namespace rocq {

/// `buildSourceToRocq`, up to the choice of tilings.
void buildSourceToFused(mlir::OpPassManager &pm, const CompileOptions &options);

/// The end of `buildRocqToTile`: prices, streams and buffers.
void buildSchedule(mlir::OpPassManager &pm, const CompileOptions &options);

inline void extend(mlir::OpPassManager &pm, const Extension &extension) {
  if (extension)
    extension(pm);
}

/// What `buildGpuToHsaco` has just left in `module`.
inline mlir::gpu::BinaryOp getEmittedBinary(mlir::ModuleOp module) {
  return llvm::cast<mlir::gpu::BinaryOp>(module.getBody()->back());
}

} // namespace rocq

#endif // ROCQ_PIPELINES_STAGES_H
