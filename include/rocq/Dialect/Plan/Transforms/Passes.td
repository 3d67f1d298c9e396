//===- Passes.td - Passes on launch plans ------------------*- tablegen -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_DIALECT_PLAN_TRANSFORMS_PASSES_TD
#define ROCQ_DIALECT_PLAN_TRANSFORMS_PASSES_TD

include "mlir/Pass/PassBase.td"

def PriceLaunchesPass : Pass<"rocq-price-launches", "::mlir::ModuleOp"> {
  let summary = "Model the time of each launch from its kernel's work";
  let description = [{
    Counts the instructions, cache lines and waits of a wave in the kernel's IR,
    and sets the launch's `microseconds`, `wavefronts` and `fill`. A launch that
    has a time already keeps it. [The cost model](cost-model.md) has the terms.
  }];
}

def JoinLaunchesPass : Pass<"rocq-join-launches", "::mlir::ModuleOp"> {
  let summary = "Make short independent launches one";
  let description = [{
    Up to four launches become one, whose kernel picks a part by the workgroup's
    number. They must need nothing of each other, have static grids and equal
    blocks, and each take at most 50 modelled microseconds. Either all of them
    use matrix instructions or none does. So the projections to Q, K and V of a
    decoding step are one launch.

    Run it on the tile level, after `--rocq-price-launches`.
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect",
                           "::mlir::scf::SCFDialect"];
}

def ScheduleStreamsPass : Pass<"rocq-schedule-streams", "::mlir::ModuleOp"> {
  let summary = "Spread independent launches over streams";
  let description = [{
    List-schedules each program's launches, those on the critical path first.
    A launch goes beside others only while their modelled fill and wavefronts
    together stay within the limits. Launches are reordered by their modelled
    start, and wait only for what their stream and their other events do not
    imply. An earlier schedule is replaced.

    An option that is not given takes its value from the policy of the
    program's device.
  }];
  let options = [
    Option<"maxStreams", "max-streams", "int", "-1", "The most streams to use">,
    Option<"maxWavefronts", "max-wavefronts", "int64_t", "-1",
           "The most wavefronts in flight; 0 for no limit">,
    Option<"occupancyCeiling", "occupancy-ceiling", "double", "-1",
           "The share of the device, up to 1, that launches may fill together">,
    Option<"stagger", "stagger", "double", "-1",
           "The least microseconds between the starts of concurrent launches">,
  ];
}

def AssignBuffersPass : Pass<"rocq-assign-buffers", "::mlir::ModuleOp"> {
  let summary = "Let workspaces share memory where the schedule orders them";
  let description = [{
    Gives each workspace a slot. It takes over another's only if every launch
    that uses the other is known to end before any that uses it starts, so
    sharing never costs an event. Buffers that no launch uses are dropped.
  }];
}

def VerifySchedulePass : Pass<"rocq-verify-schedule", "::mlir::ModuleOp"> {
  let summary = "Prove that every conflicting pair of accesses is ordered";
  let description = [{
    Fails if two launches use the same memory, one of them writes it, and no
    chain of streams and events leads from one to the other. It also fails if
    two workspaces in one slot are in use at once, or if a workspace is read
    before any launch writes it.
  }];
}

#endif // ROCQ_DIALECT_PLAN_TRANSFORMS_PASSES_TD
