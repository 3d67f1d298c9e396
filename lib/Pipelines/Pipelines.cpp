//===- Pipelines.cpp - The stages of the compiler -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Pipelines/Stages.h"
#include "rocq/Conversion/HsacoPasses.h"
#include "rocq/Conversion/KernelPasses.h"
#include "rocq/Conversion/LinalgPasses.h"
#include "rocq/Dialect/Block/Transforms/Passes.h"
#include "rocq/Dialect/Plan/Transforms/Passes.h"
#include "rocq/Dialect/Rocq/Transforms/Passes.h"
#include "rocq/Dialect/Rocq/Transforms/TilingPasses.h"
#include "rocq/Dialect/Tile/Transforms/Passes.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Transforms/Passes.h"

using namespace mlir;

void rocq::buildSourceToFused(OpPassManager &pm,
                              const CompileOptions &options) {
  pm.addPass(createSelectEntryPass({options.entry}));
  pm.addPass(createCheckAttributesPass());
  pm.addPass(createUnrollLoopsPass());
  pm.addPass(createDecomposePass());
  pm.addPass(createInsertChecksPass({.early = true}));
  pm.addPass(createNormalizePass());
  pm.addPass(createConvertLinalgToRocqPass(
      {.packArguments = true, .roundActivations = options.roundActivations}));
  pm.addPass(createCanonicalizerPass());
  pm.addPass(createCSEPass());
  pm.addPass(createSetTargetPass({options.target, options.batchInvariant}));
  extend(pm, options.rocqPasses);
  pm.addPass(createFormScattersPass());
  pm.addPass(createChooseSparsityPass({options.allowPruning}));
  pm.addPass(createInsertChecksPass());
  pm.addPass(createFormGathersPass());
  pm.addPass(createSplitReductionsPass());
  pm.addPass(createFusePass());
}

void rocq::buildSourceToRocq(OpPassManager &pm, const CompileOptions &options) {
  buildSourceToFused(pm, options);
  pm.addPass(createSelectTilingPass());
}

void rocq::buildRocqToBlock(OpPassManager &pm) {
  pm.addPass(createConvertRocqToBlockPass());
  pm.addNestedPass<gpu::GPUModuleOp>(createCSEPass());
}

void rocq::buildBlockToTile(OpPassManager &pm) {
  pm.addPass(block::createAssignLayoutsPass());
  pm.addPass(block::createStageInLdsPass());
  pm.addPass(block::createSplitPhasesPass());
  pm.addPass(block::createPipelinePass());
  pm.addPass(block::createAllocateLdsPass());
  pm.addPass(createDistributePass());
  pm.addNestedPass<gpu::GPUModuleOp>(createCSEPass());
  pm.addNestedPass<gpu::GPUModuleOp>(createLoopInvariantCodeMotionPass());
  pm.addNestedPass<gpu::GPUModuleOp>(createCSEPass());
}

void rocq::buildSchedule(OpPassManager &pm, const CompileOptions &options) {
  pm.addPass(plan::createPriceLaunchesPass());
  if (options.joinLaunches)
    pm.addPass(plan::createJoinLaunchesPass());
  pm.addPass(plan::createScheduleStreamsPass(
      {options.maxStreams, options.maxWavefronts, options.occupancyCeiling,
       options.stagger}));
  pm.addPass(plan::createAssignBuffersPass());
}

void rocq::buildRocqToTile(OpPassManager &pm, const CompileOptions &options) {
  buildRocqToBlock(pm);
  extend(pm, options.blockPasses);
  buildBlockToTile(pm);
  extend(pm, options.tilePasses);
  buildSchedule(pm, options);
}

void rocq::buildTileToGpu(OpPassManager &pm) {
  pm.addPass(plan::createVerifySchedulePass());
  pm.addPass(createCSEPass());
  pm.addPass(tile::createPinAccumulatorsPass());
  pm.addPass(tile::createDeferScalingPass());
  pm.addPass(tile::createSpreadPass());
  pm.addPass(tile::createInterleavePass());
  pm.addPass(tile::createTakeTurnsPass());
  pm.addPass(tile::createCountWaitsPass());
  pm.addPass(createConvertTileToGpuPass());
}

void rocq::buildGpuToHsaco(OpPassManager &pm, const CompileOptions &options) {
  pm.addPass(createLowerKernelsPass());
  CodeForm form = options.emit == Stage::Llvm  ? CodeForm::Llvm
                  : options.emit == Stage::Asm ? CodeForm::Asm
                                               : CodeForm::Hsaco;
  pm.addPass(createEmitHsacoPass({form, options.deviceLibs}));
}
