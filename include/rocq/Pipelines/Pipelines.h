//===- Pipelines.h - The stages of the compiler -----------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_PIPELINES_PIPELINES_H
#define ROCQ_PIPELINES_PIPELINES_H

#include "rocq/Pipelines/Compile.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"
#include "mlir/Pass/PassManager.h"

namespace rocq {

/// Each stage adds its passes to a pass manager on a module. A pipeline that is
/// put together from these does not try another tiling after a spill.
void buildSourceToRocq(mlir::OpPassManager &pm, const CompileOptions &options);
void buildRocqToTile(mlir::OpPassManager &pm, const CompileOptions &options);
void buildTileToGpu(mlir::OpPassManager &pm);
void buildGpuToHsaco(mlir::OpPassManager &pm, const CompileOptions &options);

/// The two halves of `--convert-rocq-to-tile`, with which `buildRocqToTile`
/// starts.
void buildRocqToBlock(mlir::OpPassManager &pm);
void buildBlockToTile(mlir::OpPassManager &pm);

/// The stages up to `options.emit` as one pass, `--rocq-to-hsaco`, which tries
/// another tiling after a spill. The options' extensions add passes to it.
std::unique_ptr<mlir::Pass> createToHsacoPass(const CompileOptions &options);

/// Adds rocq's dialects, and the upstream ones that its stages read and write.
void registerDialects(mlir::DialectRegistry &registry);

/// Makes all of rocq's passes known by name.
void registerPasses();

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "rocq/Pipelines/Passes.h.inc"

} // namespace rocq

#endif // ROCQ_PIPELINES_PIPELINES_H
