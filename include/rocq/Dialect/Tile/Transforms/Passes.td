//===- Passes.td - Passes on kernels -----------------------*- tablegen -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_DIALECT_TILE_TRANSFORMS_PASSES_TD
#define ROCQ_DIALECT_TILE_TRANSFORMS_PASSES_TD

include "mlir/Pass/PassBase.td"

def InterleavePass : Pass<"rocq-tile-interleave"> {
  let summary = "Spread other instructions evenly between matrix instructions";
  let description = [{
    Takes each phase, the ops up to a `rocq_tile.sched_barrier`, in which nothing else
    needs the results of its `rocq_tile.mma`s. It keeps the order of the matrix
    instructions and the order of the rest, zips the two together, and pins the
    result with more fences. Reads of LDS go early, as the next phase waits for
    them. Other phases are left to LLVM's scheduler.
  }];
  let dependentDialects = ["::rocq::tile::TileDialect"];
}

#endif // ROCQ_DIALECT_TILE_TRANSFORMS_PASSES_TD
