//===- TileToGpu.cpp - From rocq_tile to instructions ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/TileToGpu/Patterns.h"
#include "rocq/Conversion/KernelPasses.h"
#include "rocq/Dialect/Rocq/IR/Interrupt.h"
#include "rocq/Dialect/Rocq/IR/RocqDialect.h"

#include "mlir/Dialect/AMDGPU/IR/AMDGPUDialect.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/ROCDLDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

namespace rocq {
#define GEN_PASS_DEF_CONVERTTILETOGPUPASS
#include "rocq/Conversion/KernelPasses.h.inc"
} // namespace rocq

using namespace mlir;
using namespace rocq;
using namespace rocq::tile;

Value tile::callIntrinsic(OpBuilder &builder, Location location,
                          const Twine &name, Type result, ValueRange operands) {
  StringAttr callee = builder.getStringAttr("llvm.amdgcn." + name);
  if (!result) {
    LLVM::CallIntrinsicOp::create(builder, location, callee, operands);
    return {};
  }
  return LLVM::CallIntrinsicOp::create(builder, location, result, callee,
                                       operands)
      .getResult(0);
}

namespace {

struct ConvertTileToGpuPass
    : rocq::impl::ConvertTileToGpuPassBase<ConvertTileToGpuPass> {
  void runOnOperation() override;
};

} // namespace

void ConvertTileToGpuPass::runOnOperation() {
  const Target *target = getTarget(getOperation());
  if (!target)
    return signalPassFailure();

  RewritePatternSet patterns(&getContext());
  populateWindowPatterns(patterns, *target);
  populateLanePatterns(patterns, *target);
  populateEncodePatterns(patterns, *target);
  populateDecodePatterns(patterns, *target);
  populateMatrixPatterns(patterns, *target);
  FrozenRewritePatternSet frozen(std::move(patterns));

  // Only the tile ops and what they become are visited, in program order.
  GreedyRewriteConfig config;
  config.setStrictness(GreedyRewriteStrictness::ExistingAndNewOps)
      .enableFolding(false)
      .enableConstantCSE(false);
  auto isTileOp = [](Operation *op) {
    return isa_and_nonnull<TileDialect>(op->getDialect());
  };
  SmallVector<gpu::GPUFuncOp> kernels;
  getOperation().walk([&](gpu::GPUFuncOp op) { kernels.push_back(op); });
  for (gpu::GPUFuncOp kernel : kernels) {
    if (isInterrupted(&getContext()) ||
        failed(createArena(kernel, target->chip)))
      return signalPassFailure();
    SmallVector<Operation *> ops;
    kernel.walk([&](Operation *op) {
      if (isTileOp(op))
        ops.push_back(op);
    });
    std::reverse(ops.begin(), ops.end());
    (void)applyOpPatternsGreedily(ops, frozen, config);
  }

  WalkResult left = getOperation().walk([&](Operation *op) -> WalkResult {
    if (!isTileOp(op))
      return WalkResult::advance();
    return op->emitOpError("cannot be lowered here for ") << target->chip.name;
  });
  if (left.wasInterrupted())
    signalPassFailure();
}
