//===- BlockCodecOps.td - Codes and their values -----------*- tablegen -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_DIALECT_BLOCK_IR_BLOCKCODECOPS_TD
#define ROCQ_DIALECT_BLOCK_IR_BLOCKCODECOPS_TD

include "rocq/Dialect/Block/IR/BlockBase.td"

def Block_ArrangeOp : Block_Op<"arrange", [Pure,
    AllShapesMatch<["codes", "arranged"]>]> {
  let summary = "Packs stored codes for an instruction that reads another type";
  let description = [{
    It recodes them, and orders the bits of each lane's registers, as is
    cheapest for `rocq_block.widen` on this chip. That op needs the same codes
    in the same registers. Codes that the instruction reads itself stay as they
    are, except that OCP bytes become FNUZ bytes of half their value on a chip
    that has only those. Codes that are packed as two planes take one op for
    each, of which `high` gives the upper bits.

    ```mlir
    %packed = rocq_block.arrange <uint4_g128> %codes for f16
        : tensor<64x128xi4> -> tensor<64x128xi4>
    ```
  }];
  let arguments = (ins Block_FormatAttr:$format, TypeAttr:$operand_type,
                       Block_Tile:$codes, UnitAttr:$high);
  let results = (outs Block_Tile:$arranged);
  let assemblyFormat = [{
    $format (`high` $high^)? $codes `for` $operand_type attr-dict
    `:` type($codes) `->` type($arranged)
  }];
  let hasVerifier = 1;
}

def Block_LegalizeIndicesOp : Block_Op<"legalize_indices", [Pure,
    AllShapesMatch<["indices", "result"]>]> {
  let summary = "Makes 2:4 indices from past the end of a view ascend";
  let description = [{
    A pair of indices that are both zero becomes 0 and 1. Each lane must hold
    whole pairs.

    ```mlir
    %legal = rocq_block.legalize_indices %indices : tensor<64x64xi2> -> tensor<64x64xi2>
    ```
  }];
  let arguments = (ins Block_Tile:$indices);
  let results = (outs Block_Tile:$result);
  let assemblyFormat = "$indices attr-dict `:` type($indices) `->` type($result)";
  let hasVerifier = 1;
}

def Block_WidenOp : Block_IndexedOp<"widen",
    [Pure, AttrSizedOperandSegments]> {
  let summary = "Decodes packed weights to what a matrix instruction reads";
  let description = [{
    Takes codes as `rocq_block.arrange` leaves them, which no other op can cut.
    So it also selects the part of them that starts at a constant position.
    The other tiles go with all of `codes`; `high` is their second plane.

    Some recipes give each value times a power of two, for which the epilogue
    makes up. An E8M0 scale is not NaN.

    ```mlir
    %b = rocq_block.widen <uint4_g128> %codes[0, 32] scale(%s : tensor<64x1xf16>)
        zero_point(%z : tensor<64x1xi8>) : tensor<64x128xi4> -> tensor<64x32xf16>
    ```
  }];
  let arguments = !con((ins Block_FormatAttr:$format, Block_Tile:$codes),
      position,
      (ins Optional<Block_Tile>:$high), Block_BlockParts.operands);
  let builders = [OpBuilder<(ins "::mlir::Type":$result, "::rocq::Format":$format,
      "const ::rocq::PartsOf<::mlir::Value> &":$parts, "::mlir::Value":$high)>];
  let extraClassDeclaration = Block_BlockParts.declaration;
  let results = (outs Block_Tile:$result);
  string partsFormat = Block_BlockParts.format;
  let assemblyFormat = "$format $codes" # positionFormat # [{
    (`high` `(` $high^ `:` type($high) `)`)?
  }] # partsFormat # [{
    attr-dict
    `:` type($codes) `->` type($result)
  }];
}

#endif // ROCQ_DIALECT_BLOCK_IR_BLOCKCODECOPS_TD
