//===- TakeTurns.cpp - Keep the waves of a SIMD half a step apart ---------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Between two barriers of attention's loop, the waves of a SIMD then run
//
//     first wave      matrix phases    softmax
//     second wave     softmax          matrix phases
//
//===----------------------------------------------------------------------===//

#include "Dialect/Tile/Transforms/Phases.h"
#include "Dialect/Tile/Utils/KernelBuilder.h"
#include "rocq/Dialect/Rocq/IR/RocqDialect.h"
#include "rocq/Dialect/Tile/Transforms/Passes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/ROCDLDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace rocq::tile {
#define GEN_PASS_DEF_TAKETURNSPASS
#include "rocq/Dialect/Tile/Transforms/Passes.h.inc"
} // namespace rocq::tile

using namespace mlir;
using namespace rocq;
using namespace rocq::tile;

static bool isArithmetic(Operation *op) {
  return !op->walk([](Operation *inner) {
              bool isOwn = isa<scf::IfOp, ShuffleXorOp, ROCDL::BallotOp,
                               ROCDL::ReadfirstlaneOp, SchedBarrierOp>(inner) ||
                           (isMemoryEffectFree(inner) && !isa<MmaOp>(inner));
              return isOwn ? WalkResult::advance() : WalkResult::interrupt();
            }).wasInterrupted();
}

/// The end of the last matrix phase, if arithmetic with a branch leads from
/// there to `end`.
static Operation *findStart(Operation *end) {
  Operation *start = nullptr;
  bool branches = false;
  for (Operation *op = end->getPrevNode(); op && isArithmetic(op);
       op = op->getPrevNode()) {
    branches |= isa<scf::IfOp>(op);
    if (branches && isa<SchedBarrierOp>(op))
      start = op;
  }
  return start;
}

static void takeTurns(KernelBuilder &k, BarrierOp barrier) {
  auto await = dyn_cast_or_null<AwaitOp>(barrier->getPrevNode());
  Operation *start = findStart(await ? await : barrier.getOperation());
  if (!start || barrier.getSkip())
    return;
  auto setPriority = [&](int priority) {
    ROCDL::SetPrioOp::create(k, priority);
    SchedBarrierOp::create(k);
  };
  k.setInsertionPointAfter(start);
  setPriority(0);
  // Waves go to the SIMDs in turn.
  if (k.getThreads() == 2 * Chip::simdsPerUnit * k.getWaveSize()) {
    Int turn = k.wave() / Chip::simdsPerUnit;
    barrier.getSkipMutable().assign(k.i32(turn));
    Operation *early = BarrierOp::create(k, k.i32(turn ^ 1));
    SchedBarrierOp::create(k);
    if (await)
      await->moveBefore(early);
  }
  // Of two waves that do arithmetic, the one that is further on goes first.
  Operation *branch = barrier;
  while (!isa<scf::IfOp>(branch))
    branch = branch->getPrevNode();
  k.setInsertionPointAfter(branch);
  setPriority(1);
  k.setInsertionPointAfter(barrier);
  setPriority(2);
}

namespace {
struct TakeTurns : tile::impl::TakeTurnsPassBase<TakeTurns> {
  void runOnOperation() override {
    getOperation()->walk<WalkOrder::PreOrder>([&](gpu::GPUFuncOp kernel) {
      SmallVector<BarrierOp> barriers;
      kernel.walk([&](BarrierOp barrier) { barriers.push_back(barrier); });
      if (barriers.empty() || !kernel.getKnownBlockSize())
        return WalkResult::skip();
      const Target *target = getTarget(kernel);
      if (!target) {
        signalPassFailure();
      } else if (target->chip.has(Feature::Mfma)) {
        KernelBuilder k(kernel, *target);
        for (BarrierOp barrier : barriers)
          takeTurns(k, barrier);
      }
      return WalkResult::skip();
    });
  }
};
} // namespace
