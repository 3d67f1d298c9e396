//===- Passes.td - The whole compile as one pass -----------*- tablegen -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_PIPELINES_PASSES_TD
#define ROCQ_PIPELINES_PASSES_TD

include "mlir/Pass/PassBase.td"

def ToHsacoPass : Pass<"rocq-to-hsaco", "::mlir::ModuleOp"> {
  let summary = "Compile a function to a code object";
  let description = [{
    Runs every stage, as `rocq-compile` does, and leaves a `gpu.binary` beside
    the `rocq_plan.program` that is stored in it. A matmul whose kernel spills
    is compiled again with the next tiling.

    A module that holds a `gpu.module` already goes on from the level of its
    kernels. It keeps its schedule, unless it is marked `rocq.unscheduled`.

    The three options named `*-passes` [add passes](mlir.md#passes-of-your-own), in the
    syntax of `--pass-pipeline` inside `builtin.module(...)`.
  }];
  let options = [
    Option<"target", "target", "std::string", "", "A chip or a device">,
    Option<"entry", "entry", "std::string", "", "The function to compile">,
    Option<"emit", "emit", "std::string", "\"hsaco\"",
           "The last stage: rocq, block, tile, gpu, llvm, asm or hsaco">,
    Option<"deviceLibs", "device-libs", "std::string", "",
           "The folder of the ROCm device libs; by default it is searched for">,
    Option<"allowPruning", "allow-pruning", "bool", "false",
           "Prune weights that nearly comply with 2:4">,
    Option<"maxStreams", "max-streams", "int", "-1", "The most streams to use">,
    Option<"maxWavefronts", "max-wavefronts", "int64_t", "-1",
           "The most wavefronts in flight; 0 for no limit">,
    Option<"occupancyCeiling", "occupancy-ceiling", "double", "-1",
           "The share of the device, up to 1, that launches may fill together">,
    Option<"stagger", "stagger", "double", "-1",
           "The least microseconds between the starts of concurrent launches">,
    Option<"rocqPasses", "rocq-passes", "std::string", "",
           "Passes to run on tensors, before they are fused">,
    Option<"blockPasses", "block-passes", "std::string", "",
           "Passes to run on the block level, before layouts are assigned">,
    Option<"tilePasses", "tile-passes", "std::string", "",
           "Passes to run on the tile level, before launches are scheduled">,
    Option<"batchInvariant", "batch-invariant", "bool", "false",
           "Keep each row's bits independent of the rest of its batch">,
    Option<"joinLaunches", "join-launches", "bool", "false",
           "Make short independent launches one">,
    Option<"roundActivations", "round-activations", "std::string", "",
           "Round the f32 activations of an imported matmul to bf16 or f16">,
  ];
}

#endif // ROCQ_PIPELINES_PASSES_TD
