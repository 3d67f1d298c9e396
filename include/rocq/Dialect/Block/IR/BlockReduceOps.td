//===- BlockReduceOps.td - Reductions ----------------------*- tablegen -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_DIALECT_BLOCK_IR_BLOCKREDUCEOPS_TD
#define ROCQ_DIALECT_BLOCK_IR_BLOCKREDUCEOPS_TD

include "mlir/Dialect/Vector/IR/VectorAttributes.td"
include "rocq/Dialect/Block/IR/BlockBase.td"

def Block_ReduceOp : Block_Op<"reduce", [Pure]> {
  let summary = "Reduces each block of a tile to one element";
  let description = [{
    The sides of the operand are multiples of the result's. The order is fixed
    by the layout, and all lanes that hold a result get the same bits.

    ```mlir
    %largest = rocq_block.reduce <maxnumf> %scores : tensor<128x64xf32> -> tensor<128x1xf32>
    ```
  }];
  let arguments = (ins Vector_CombiningKindAttr:$kind, Block_Tile:$tile);
  let results = (outs Block_Tile:$result);
  let assemblyFormat =
      "$kind $tile attr-dict `:` type($tile) `->` type($result)";
  let hasVerifier = 1;
}

#endif // ROCQ_DIALECT_BLOCK_IR_BLOCKREDUCEOPS_TD
