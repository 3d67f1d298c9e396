//===- TilingPasses.td - Choosing how matmuls run ----------*- tablegen -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_DIALECT_ROCQ_TRANSFORMS_TILINGPASSES_TD
#define ROCQ_DIALECT_ROCQ_TRANSFORMS_TILINGPASSES_TD

include "mlir/Pass/PassBase.td"

def SelectTilingPass : Pass<"rocq-select-tiling", "::mlir::ModuleOp"> {
  let summary = "Choose the matrix instruction and tiling of matmuls and attention";
  let description = [{
    Writes `instruction` and `tiling` on every matmul that lacks them, from the
    cost model of the module's target. A matmul with dynamic rows gets up to 14
    tilings, each for some ranges of rows, and the plan picks one at launch.
    What is there already is kept: a tiling that cannot be built is an error
    that names one that can. A remark says when the instruction does not read
    the operands as stored.
    A `rocq.attention` gets a `tiling`, from which its instruction follows.

    `batch-invariant` marks the module `rocq.batch_invariant`. In such a module
    all tilings of a matmul add in one order, and an op that mixes rows by its
    format, such as a quantize with one scale for the tensor, is an error.

    The tilings in the module's `rocq.spilled_tilings` are passed over:
    `--rocq-to-hsaco` lists there those whose machine code spilled.
  }];
  let options = [
    ListOption<"preferredTiles", "preferred-tiles", "int64_t",
               "Sides of the square tiles for FP8 matmuls, in place of the "
               "device's policy; 0 allows any tile">,
    Option<"batchInvariant", "batch-invariant", "bool", "false",
           "Keep each row's bits independent of the rest of its batch">,
  ];
}

#endif // ROCQ_DIALECT_ROCQ_TRANSFORMS_TILINGPASSES_TD
