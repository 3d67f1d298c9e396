//===- Passes.td - Passes on tiles -------------------------*- tablegen -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_DIALECT_BLOCK_TRANSFORMS_PASSES_TD
#define ROCQ_DIALECT_BLOCK_TRANSFORMS_PASSES_TD

include "mlir/Pass/PassBase.td"

class Block_Pass<string name> : Pass<"rocq-block-" # name, "::mlir::ModuleOp"> {
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::scf::SCFDialect",
    "::rocq::block::BlockDialect", "::rocq::tile::TileDialect"];
}

def AssignLayoutsPass : Block_Pass<"assign-layouts"> {
  let summary = "Give every tile a layout";
  let description = [{
    A `rocq_block.mma` decides the layouts of its result and its operands, and
    a layout that a type has already is kept. These spread through the ops that
    work lane by lane. The largest tile that is left then gets a layout in which
    accesses to memory are contiguous, and so on. Where two layouts meet, the
    pass inserts a `rocq_block.convert_layout`.
  }];
}

def StageInLdsPass : Block_Pass<"stage-in-lds"> {
  let summary = "Pass through LDS whatever moves between lanes";
  let description = [{
    That is an operand which a loop loads and several waves need, a
    `rocq_block.convert_layout` that is not free, and a tile that a loop takes
    slices of. Each buffer is swizzled so that its reads have no bank conflicts.
  }];
}

def SplitPhasesPass : Block_Pass<"split-phases"> {
  let summary = "Cut each mma into the phases that its method names";
  let description = [{
    A phase multiplies a part of the operands, and ends with a
    `rocq_tile.sched_barrier`. It reads from LDS and widens only that part, so
    that no operand is ever in registers whole.
  }];
}

def PipelinePass : Block_Pass<"pipeline"> {
  let summary = "Overlap the steps of each loop that has `rocq_block.stages`";
  let description = [{
    Loads run whole steps ahead of their use, reads of LDS one phase, and
    widening one slice. LDS buffers get several slots, and a step keeps one
    barrier. The loop is unrolled until every slot and register is back in its
    first role. Its trip count may be known only at run time.
    [Design](design.md#the-pipelined-loop) draws the result.
  }];
}

def AllocateLdsPass : Block_Pass<"allocate-lds"> {
  let summary = "Give each LDS buffer its offset";
  let description = [{
    Buffers that are never in use together share their bytes. A use in a loop
    lasts the whole loop, and a copy lasts until the barrier that names its
    token. Where bytes are used again with no barrier between, the pass inserts
    one. It leaves the room that lane-level code has taken and the buffers that
    have an offset, and sets the kernel's `rocq_tile.lds_bytes`. A reduction
    across waves takes a few more bytes when it is distributed.
  }];
}

#endif // ROCQ_DIALECT_BLOCK_TRANSFORMS_PASSES_TD
