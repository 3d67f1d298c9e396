//===- DeferScaling.cpp - Scale partial sums one phase later --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/Tile/Transforms/Phases.h"
#include "rocq/Dialect/Rocq/IR/RocqDialect.h"
#include "rocq/Dialect/Tile/Transforms/Passes.h"
#include "rocq/Target/Target.h"

namespace rocq::tile {
#define GEN_PASS_DEF_DEFERSCALINGPASS
#include "rocq/Dialect/Tile/Transforms/Passes.h.inc"
} // namespace rocq::tile

using namespace mlir;
using namespace rocq;
using namespace rocq::tile;

/// The ops of `phase`, other than mmas, that depend on its mmas.
static SmallVector<Operation *> findFollowers(const Phase &phase) {
  DenseSet<Operation *> sources;
  SmallVector<Operation *> followers;
  for (Operation *op : phase.ops) {
    if (!isa<MmaOp>(op)) {
      if (llvm::none_of(op->getOperands(), [&](Value operand) {
            return sources.contains(operand.getDefiningOp());
          }))
        continue;
      followers.push_back(op);
    }
    sources.insert(op);
  }
  return followers;
}

static void deferScaling(ArrayRef<Phase> run) {
  // The mmas and accesses, and all that they need.
  DenseSet<Operation *> urgent;
  for (const Phase &phase : llvm::reverse(run))
    for (Operation *op : llvm::reverse(phase.ops))
      if (isa<MmaOp>(op) || !isPure(op) || urgent.contains(op)) {
        urgent.insert(op);
        for (Value operand : op->getOperands())
          urgent.insert(operand.getDefiningOp());
      }

  // From the last, so that no op moves twice.
  for (size_t next = run.size() - 1; next > 0; --next) {
    SmallVector<Operation *> followers = findFollowers(run[next - 1]);
    if (llvm::any_of(followers,
                     [&](Operation *op) { return urgent.contains(op); }))
      continue;
    Operation *point = *llvm::find_if(run[next].ops, llvm::IsaPred<MmaOp>);
    for (Operation *op : followers)
      for (Operation *user : op->getUsers())
        if (user->getBlock() == point->getBlock() &&
            user->isBeforeInBlock(point) &&
            run[next - 1].end->isBeforeInBlock(user))
          point = user;
    for (Operation *op : followers)
      op->moveBefore(point);
  }
}

namespace {
struct DeferScaling : tile::impl::DeferScalingPassBase<DeferScaling> {
  void runOnOperation() override {
    forEachRun(getPhases(getOperation()), [&](ArrayRef<Phase> run) {
      const Target *target = getTarget(run.front().end);
      if (!target)
        return signalPassFailure();
      if (target->chip.has(Feature::Mfma))
        deferScaling(run);
    });
  }
};
} // namespace
