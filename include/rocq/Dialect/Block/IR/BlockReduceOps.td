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

def Block_FoldOp : Block_Op<"fold", [Pure]> {
  let summary = "Reduces each row as far as lanes can by themselves";
  let description = [{
    The result has a column for each of the lanes and waves that share a row, which
    reduces what that one holds of it. A `reduce` of the result finishes the work.

    ```mlir
    %shares = rocq_block.fold <add> %weights : tensor<128x64xf32> -> tensor<128x2xf32>
    ```
  }];
  let arguments = (ins Vector_CombiningKindAttr:$kind, Block_Tile:$tile);
  let results = (outs Block_Tile:$result);
  let assemblyFormat =
      "$kind $tile attr-dict `:` type($tile) `->` type($result)";
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    /// That of the result, for an operand that has a layout.
    static ::mlir::RankedTensorType getFoldedType(::mlir::Type tile);
  }];
}

def Block_ScanOp : Block_Op<"scan", [Pure, AllTypesMatch<["tile", "result"]>]> {
  let summary = "Adds each integer of a row to all that come after it";
  let description = [{
    The tile has one row, in the order of the lanes. Each wave holds all of it, or
    the waves hold it in their order.

    ```mlir
    %ends = rocq_block.scan %counts : tensor<1x256xi32>
    ```
  }];
  let arguments = (ins Block_RangeTile:$tile);
  let results = (outs Block_RangeTile:$result);
  let assemblyFormat = "$tile attr-dict `:` type($tile)";
}

def Block_ButterfliesOp : Block_Op<"butterflies", [Pure, AllTypesMatch<["tile", "result"]>]> {
  let summary = "Multiplies each block of a row by Sylvester's matrix of 1 and -1";
  let description = [{
    Columns at the distances 1, 2 and so on below `width` become their sum and their
    difference, in that order whatever the layout is.

    ```mlir
    %rotated = rocq_block.butterflies %x by 64 : tensor<4x512xf32>
    ```
  }];
  let arguments = (ins Block_TileOf<[F32], "f32">:$tile, I32Attr:$width);
  let results = (outs Block_TileOf<[F32], "f32">:$result);
  let assemblyFormat = "$tile `by` $width attr-dict `:` type($tile)";
  let hasVerifier = 1;
}

def Block_AnyOp : Block_Op<"any", [Pure]> {
  let summary = "Whether a wave holds a true element, which it seldom does";
  let description = [{
    Waves may disagree. So the result may only guard work that has no barrier,
    and that changes nothing for elements that are false.

    ```mlir
    %rescales = rocq_block.any %rises : tensor<128x1xi1>
    ```
  }];
  let arguments = (ins Block_MaskTile:$tile);
  let results = (outs I1:$result);
  let assemblyFormat = "$tile attr-dict `:` type($tile)";
}

#endif // ROCQ_DIALECT_BLOCK_IR_BLOCKREDUCEOPS_TD
