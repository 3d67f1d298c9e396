//===- StreamWeights.cpp - A pass on the block level ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// When one tile covers all rows of a matmul, as in decoding, each weight is
// read by one workgroup, once. Keeping it in the cache only evicts the
// activations, which every workgroup reads. This pass marks those loads
// `nontemporal`.

#include "Passes.h"
#include "rocq/Dialect/Block/IR/BlockOps.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Pass/Pass.h"

using namespace mlir;
using namespace rocq;

/// The buffer that `launch` passes for the view of `load`; null if unknown.
static Value getBuffer(block::LoadOp load, plan::LaunchOp launch) {
  auto view = load.getView().getDefiningOp<block::ViewOp>();
  auto pointer = view ? dyn_cast<BlockArgument>(view.getPointer()) : nullptr;
  if (!pointer || !isa<gpu::GPUFuncOp>(pointer.getOwner()->getParentOp()))
    return {};
  return launch.getBuffers()[pointer.getArgNumber()];
}

/// Packed weights are in prepared buffers.
static bool readsWeights(block::LoadOp load, plan::LaunchOp launch) {
  Value buffer = getBuffer(load, launch);
  return buffer && buffer.getDefiningOp<plan::PreparedOp>();
}

/// A dynamic size is bounded if the launch is a variant for few rows.
static bool isAtMost(AffineExpr size, int64_t limit, plan::LaunchOp launch) {
  if (auto constant = dyn_cast<AffineConstantExpr>(size))
    return constant.getValue() <= limit;
  plan::RangeAttr when = launch.getWhenAttr();
  return when && when.getSize().getValue() == size && when.getMax() <= limit;
}

static void streamWeights(gpu::GPUFuncOp kernel, TilingAttr tiling,
                          ArrayRef<plan::LaunchOp> launches) {
  SmallVector<block::LoadOp> weights;
  bool hasOneRowOfTiles = true;
  kernel.walk([&](block::LoadOp load) {
    if (llvm::all_of(launches,
                     [&](auto launch) { return readsWeights(load, launch); }))
      return weights.push_back(load);
    AffineExpr rows = load.getView().getType().getRows();
    for (plan::LaunchOp launch : launches)
      hasOneRowOfTiles &= isAtMost(rows, tiling.getBlockM(), launch);
  });
  if (hasOneRowOfTiles)
    for (block::LoadOp load : weights)
      load.setNontemporal(true);
}

namespace {
struct StreamWeights : PassWrapper<StreamWeights, OperationPass<ModuleOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(StreamWeights)

  StringRef getArgument() const override { return "stream-weights"; }
  StringRef getDescription() const override {
    return "Keep the weights that a matmul reads once out of the cache";
  }

  void runOnOperation() override {
    // Equal kernels are emitted once, so one may have several launches.
    llvm::StringMap<SmallVector<plan::LaunchOp>> launches;
    getOperation().walk([&](plan::LaunchOp launch) {
      launches[launch.getKernel()].push_back(launch);
    });
    getOperation().walk([&](gpu::GPUFuncOp kernel) {
      auto tiling =
          kernel->getAttrOfType<TilingAttr>(RocqDialect::tilingAttrName);
      if (tiling && launches.contains(kernel.getName()))
        streamWeights(kernel, tiling, launches[kernel.getName()]);
    });
  }
};
} // namespace

void registerStreamWeights() { PassRegistration<StreamWeights>(); }
