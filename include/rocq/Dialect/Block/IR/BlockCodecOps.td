//===- BlockCodecOps.td - Codes and their values -----------*- tablegen -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_DIALECT_BLOCK_IR_BLOCKCODECOPS_TD
#define ROCQ_DIALECT_BLOCK_IR_BLOCKCODECOPS_TD

include "rocq/Dialect/Block/IR/BlockBase.td"

def Block_WidenOp : Block_IndexedOp<"widen",
    [Pure, AttrSizedOperandSegments]> {
  let summary = "Decodes packed weights to what a matrix instruction reads";
  let description = [{
    Takes codes in the order in which packing leaves a lane's bits, which only
    this op can read. So it also selects the part of them that starts at a
    constant position. `scales` and `zero_points` go with all of `codes`.

    ```mlir
    %b = rocq_block.widen <uint4_g128> %codes[0, 32] scale(%s : tensor<64x1xf16>)
        zero_point(%z : tensor<64x1xi8>) : tensor<64x128xi4> -> tensor<64x32xf16>
    ```
  }];
  let arguments = !con((ins Block_FormatAttr:$format, Block_Tile:$codes),
      position,
      (ins Optional<Block_Tile>:$scales, Optional<Block_Tile>:$zero_points));
  let results = (outs Block_Tile:$result);
  let assemblyFormat = "$format $codes" # positionFormat # [{
    (`scale` `(` $scales^ `:` type($scales) `)`)?
    (`zero_point` `(` $zero_points^ `:` type($zero_points) `)`)? attr-dict
    `:` type($codes) `->` type($result)
  }];
}

#endif // ROCQ_DIALECT_BLOCK_IR_BLOCKCODECOPS_TD
