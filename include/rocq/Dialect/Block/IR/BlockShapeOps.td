//===- BlockShapeOps.td - Parts and layouts of tiles -------*- tablegen -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_DIALECT_BLOCK_IR_BLOCKSHAPEOPS_TD
#define ROCQ_DIALECT_BLOCK_IR_BLOCKSHAPEOPS_TD

include "rocq/Dialect/Block/IR/BlockBase.td"

def Block_SliceOp : Block_IndexedOp<"slice", [Pure]> {
  let summary = "A part of a tile";
  let description = [{
    At a constant position, each lane keeps some of its registers. The row may
    also be the counter of a loop over all the tile's rows, in steps of the
    result's; `--rocq-block-stage-in-lds` then passes the tile through LDS.

    ```mlir
    %rows = rocq_block.slice %accumulators[%row, 0] : tensor<256x256xf32> -> tensor<8x256xf32>
    ```
  }];
  let arguments = !con((ins Block_Tile:$tile), position);
  let results = (outs Block_Tile:$result);
  let assemblyFormat = "$tile" # positionFormat # [{
    attr-dict `:` type($tile) `->` type($result)
  }];
}

def Block_InsertOp : Block_IndexedOp<"insert",
    [Pure, AllTypesMatch<["tile", "result"]>]> {
  let summary = "A tile with one part replaced";
  let description = [{
    The inverse of a `rocq_block.slice` at a constant position.

    ```mlir
    %next = rocq_block.insert %part into %tile[64, 0] : tensor<64x256xf32> into tensor<256x256xf32>
    ```
  }];
  let arguments = !con((ins Block_Tile:$part, Block_Tile:$tile), position);
  let results = (outs Block_Tile:$result);
  let assemblyFormat = "$part `into` $tile" # positionFormat # [{
    attr-dict `:` type($part) `into` type($tile)
  }];
}

def Block_ExtractOp : Block_IndexedOp<"extract", [Pure]> {
  let summary = "One integer of a tile that every lane holds whole";
  let description = [{
    The position is constant. The result may steer control flow and addresses.

    ```mlir
    %count = rocq_block.extract %counts[0, 2] : tensor<1x4xi32>
    ```
  }];
  let arguments = !con((ins Block_Tile:$tile), position);
  let results = (outs I32:$result);
  let assemblyFormat = "$tile" # positionFormat # "attr-dict `:` type($tile)";
}

def Block_BroadcastOp : Block_Op<"broadcast", [Pure]> {
  let summary = "Repeats a number, or each element of a tile over its block";
  let description = [{
    The sides of the result are multiples of the operand's.

    ```mlir
    %wide = rocq_block.broadcast %column : tensor<8x1xf32> -> tensor<8x256xf32>
    ```
  }];
  let arguments = (ins AnyTypeOf<[Block_Tile, AnyInteger, AnyFloat]>:$source);
  let results = (outs Block_Tile:$result);
  let assemblyFormat = "$source attr-dict `:` type($source) `->` type($result)";
  let hasVerifier = 1;
}

def Block_IotaOp : Block_Op<"iota", [Pure]> {
  let summary = "The row (axis 0) or the column (axis 1) of each element";
  let description = [{
    ```mlir
    %columns = rocq_block.iota 1 : tensor<1x64xi32>
    ```
  }];
  let arguments = (ins
      ConfinedAttr<I32Attr, [IntMinValue<0>, IntMaxValue<1>]>:$axis);
  let results = (outs Block_Tile:$result);
  let assemblyFormat = "$axis attr-dict `:` type($result)";
  let hasVerifier = 1;
}

def Block_TransposeOp : Block_Op<"transpose", [Pure]> {
  let summary = "Swaps rows and columns, of the tile and of its layout";
  let description = [{
    No data moves.

    ```mlir
    %t = rocq_block.transpose %v : tensor<64x128xf16> -> tensor<128x64xf16>
    ```
  }];
  let arguments = (ins Block_Tile:$tile);
  let results = (outs Block_Tile:$result);
  let assemblyFormat = "$tile attr-dict `:` type($tile) `->` type($result)";
  let hasVerifier = 1;
}

def Block_ConvertLayoutOp : Block_Op<"convert_layout", [Pure]> {
  let summary = "The same tile in another layout";
  let description = [{
    It is free if each lane has its new elements already. Otherwise
    `--rocq-block-stage-in-lds` passes the tile through LDS.

    ```mlir
    %b = rocq_block.convert_layout %a : tensor<64x64xf16> -> tensor<64x64xf16>
    ```
  }];
  let arguments = (ins Block_Tile:$tile);
  let results = (outs Block_Tile:$result);
  let assemblyFormat = "$tile attr-dict `:` type($tile) `->` type($result)";
  let hasVerifier = 1;
}

def Block_FromLanesOp : Block_Op<"from_lanes", [Pure]> {
  let summary = "The tile whose registers lane-level code has computed";
  let description = [{
    The result has a layout, and the vector an element for each register.

    ```mlir
    %tile = rocq_block.from_lanes %vector : vector<2xf32>
        -> tensor<1x2xf32, #rocq_block.layout<register = [[0, 1]]>>
    ```
  }];
  let arguments = (ins FixedVectorOfRank<[1]>:$registers);
  let results = (outs Block_Tile:$result);
  let assemblyFormat =
      "$registers attr-dict `:` type($registers) `->` type($result)";
  let hasVerifier = 1;
}

#endif // ROCQ_DIALECT_BLOCK_IR_BLOCKSHAPEOPS_TD
