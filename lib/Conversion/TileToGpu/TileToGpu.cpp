//===- TileToGpu.cpp - From rocq_tile to instructions ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/TileToGpu/Patterns.h"
#include "Dialect/Tile/Transforms/Tokens.h"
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
  return LLVM::CallIntrinsicOp::create(builder, location, result, callee,
                                       operands)
      .getResult(0);
}

void tile::waitForCounters(ImplicitLocOpBuilder &builder, Counters counters) {
  auto get = [&](std::optional<int> count) {
    return count ? builder.getI32IntegerAttr(*count) : IntegerAttr();
  };
  amdgpu::MemoryCounterWaitOp::create(builder, get(counters.loads),
                                      get(counters.stores), get(counters.lds),
                                      /*exp=*/nullptr, /*tensor=*/nullptr);
}

Value tile::placeIn(ImplicitLocOpBuilder &builder, const Twine &registers,
                    Value value) {
  return LLVM::InlineAsmOp::create(
             builder, value.getType(), value, /*asm_string=*/"",
             ("=" + registers + ",0").str(), /*has_side_effects=*/false,
             /*is_align_stack=*/false, LLVM::TailCallKind::None,
             LLVM::AsmDialectAttr(), ArrayAttr())
      .getResult(0);
}

static bool hasTokens(gpu::GPUFuncOp kernel) {
  return kernel
      .walk([](Operation *op) {
        return isa<AwaitOp>(op) || llvm::any_of(op->getResultTypes(),
                                                llvm::IsaPred<TokenType>)
                   ? WalkResult::interrupt()
                   : WalkResult::advance();
      })
      .wasInterrupted();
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
  populateAtomicPatterns(patterns, *target);
  populateMmaPatterns(patterns, *target);
  populateBufferPatterns(patterns, *target);
  populateLanePatterns(patterns, *target);
  populateEncodePatterns(patterns, *target);
  populateDecodePatterns(patterns, *target);
  populateSchedulingPatterns(patterns, *target);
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
        failed(createArena(kernel, target->chip)) ||
        (hasTokens(kernel) && failed(countWaits(kernel))))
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
