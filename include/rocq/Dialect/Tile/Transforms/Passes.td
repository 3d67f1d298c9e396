//===- Passes.td - Passes on kernels -----------------------*- tablegen -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_DIALECT_TILE_TRANSFORMS_PASSES_TD
#define ROCQ_DIALECT_TILE_TRANSFORMS_PASSES_TD

include "mlir/Pass/PassBase.td"

def PinAccumulatorsPass : Pass<"rocq-tile-pin-accumulators"> {
  let summary = "Give each chain of matrix instructions its own AGPRs";
  let description = [{
    A chain is the `rocq_tile.mma`s that add to the same accumulators, also
    through loops and branches. An MFMA need not write where it reads, and left
    to itself LLVM copies accumulators between VGPRs and AGPRs.

    The chains get registers in the order of their first instructions, if the
    chip has AGPRs, the chains take more than 16 and fit, and no other op reads a
    chain before the kernel's last matrix instruction. The kernel's LLVM
    attribute `amdgpu-agpr-alloc` then reserves those. A kernel with a matrix
    instruction also gets `amdgpu-waves-per-eu` for one workgroup, unless it has
    a value.
  }];
}

def DeferScalingPass : Pass<"rocq-tile-defer-scaling"> {
  let summary = "Scale each phase's partial sums during the next phase";
  let description = [{
    Arithmetic on the result of an MFMA must wait for it. So where all that a
    phase computes from its `rocq_tile.mma`s feeds no further one, that work
    moves to the start of the next phase, whose matrix instructions hide it.
    On a chip where nothing runs beside a matrix instruction, nothing moves.
  }];
}

def SpreadPass : Pass<"rocq-tile-spread"> {
  let summary = "Deal work out evenly over the phases before its first use";
  let description = [{
    A phase is the ops up to a `rocq_tile.sched_barrier`. Loads, copies to LDS,
    writes to LDS and whole chains of arithmetic that their own phase does not
    need are dealt out in order, over the phases from their own to the last one
    before their first use. Only phases with a `rocq_tile.mma` take part.

    Accesses keep their order, and stay before the phase of the next barrier,
    wait or store. A write to LDS passes no read that it may overlap, and goes
    together with the load that refills its registers. Reads of LDS stay, and so
    does what depends on a matrix instruction of its phase.
  }];
}

def InterleavePass : Pass<"rocq-tile-interleave"> {
  let summary = "Spread other instructions evenly between matrix instructions";
  let description = [{
    Takes each phase in which nothing else needs the results of its
    `rocq_tile.mma`s. It keeps the order of the matrix instructions and the
    order of the rest, zips the two together, and pins the result with more
    scheduling barriers. Reads of LDS go early, as the next phase waits for
    them. Other phases are left to LLVM's scheduler.
  }];
  let dependentDialects = ["::rocq::tile::TileDialect"];
}

def TakeTurnsPass : Pass<"rocq-tile-take-turns"> {
  let summary = "Let one wave of a SIMD multiply while the other does arithmetic";
  let description = [{
    Where nothing but arithmetic lies between an mma and a barrier, and that has
    a branch, the barrier may stand at either end of it. So half of the waves
    meet the barrier before the arithmetic, and half after it. The two waves of a
    SIMD then stay half a step apart, and the one that multiplies has priority.
    Only MFMAs run beside arithmetic, so other chips are left alone.
  }];
  let dependentDialects = ["::mlir::ROCDL::ROCDLDialect",
                           "::mlir::arith::ArithDialect"];
}

def CountWaitsPass : Pass<"rocq-tile-count-waits"> {
  let summary = "Replace tokens by counts of the loads that may stay in flight";
  let description = [{
    Each `rocq_tile.await` becomes a `rocq_tile.wait_count`, of the fewest loads
    that any path issues after an awaited copy, from the next copy on. It counts
    only what LLVM can neither drop, merge, nor move out from between the two.
    Then it removes the tokens. Nothing but the lowering may run after it.

    It is an error if the input has a `rocq_tile.wait_count`, if a token reaches
    no await, or if an access is sure to touch the bytes of a copy in flight.
  }];
  let dependentDialects = ["::rocq::tile::TileDialect"];
}

#endif // ROCQ_DIALECT_TILE_TRANSFORMS_PASSES_TD
