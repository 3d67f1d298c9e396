//===- Phases.h - The ops between scheduling barriers -----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_DIALECT_TILE_TRANSFORMS_PHASES_H
#define ROCQ_DIALECT_TILE_TRANSFORMS_PHASES_H

#include "rocq/Dialect/Tile/IR/TileOps.h"

namespace rocq::tile {

/// The ops before a `sched_barrier`, back to the last one, to the last op with
/// regions, or to the start of the block.
struct Phase {
  explicit Phase(mlir::Operation *end) : end(end) {
    for (mlir::Operation *op = end->getPrevNode();
         op && !llvm::isa<SchedBarrierOp>(op) && op->getNumRegions() == 0;
         op = op->getPrevNode())
      ops.push_back(op);
    std::reverse(ops.begin(), ops.end());
  }

  llvm::SmallVector<mlir::Operation *, 0> ops;
  mlir::Operation *end;
};

inline llvm::SmallVector<Phase> getPhases(mlir::Operation *root) {
  llvm::SmallVector<Phase> phases;
  root->walk([&](SchedBarrierOp end) { phases.emplace_back(end); });
  return phases;
}

/// Calls `visit` for each run of several phases that follow each other, and all
/// have an mma.
inline void forEachRun(llvm::SmallVector<Phase> phases,
                       llvm::function_ref<void(llvm::ArrayRef<Phase>)> visit) {
  llvm::erase_if(phases, [](const Phase &phase) {
    return llvm::none_of(phase.ops, llvm::IsaPred<MmaOp>);
  });
  for (llvm::ArrayRef<Phase> rest = phases; !rest.empty();) {
    size_t count = 1;
    while (count < rest.size() &&
           rest[count].ops.front()->getPrevNode() == rest[count - 1].end)
      ++count;
    if (count > 1)
      visit(rest.take_front(count));
    rest = rest.drop_front(count);
  }
}

} // namespace rocq::tile

#endif // ROCQ_DIALECT_TILE_TRANSFORMS_PHASES_H
