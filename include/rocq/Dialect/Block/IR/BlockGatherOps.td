//===- BlockGatherOps.td - Indexed loads -------------------*- tablegen -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_DIALECT_BLOCK_IR_BLOCKGATHEROPS_TD
#define ROCQ_DIALECT_BLOCK_IR_BLOCKGATHEROPS_TD

include "mlir/IR/BuiltinAttributes.td"
include "rocq/Dialect/Block/IR/BlockMemoryOps.td"

def Block_IndexOp : Block_Op<"index", [Pure]> {
  let summary = "An affine function of each element's row and column";
  let description = [{
    `d0` is the row and `d1` the column. The operands are the other dimensions:
    scalars, or tiles with an element for each block of the result. The symbols
    are the program's.

    A division works in 32 bits unless an operand has 64. A value that the
    result cannot hold gives anything.

    ```mlir
    %offsets = rocq_block.index affine_map<(d0, d1, d2) -> (d0 + (d1 + d2) * 512)>(%column : i32)
        : tensor<8x256xi32>
    ```
  }];
  let arguments = (ins AffineMapAttr:$map,
      Variadic<AnyTypeOf<[I32, I64, Block_OffsetTile]>>:$dimensions);
  let results = (outs Block_OffsetTile:$result);
  let assemblyFormat = [{
    $map `` `(` ($dimensions^ `:` type($dimensions))? `)` attr-dict
    `:` type($result)
  }];
  let hasVerifier = 1;
}

def Block_GatherOp : Block_Op<"gather", [AttrSizedOperandSegments]> {
  let summary = "Reads the rows of a tile, or parts of them, from anywhere";
  let description = [{
    `pointer` is an array of `size` elements, each of whole bytes or an i1.
    Each offset says where in it a block of one row of the result starts. With
    one column of offsets they pick whole rows, such as an expert's or those of
    a paged cache; with all columns, single elements.

    A block is read in accesses of up to 16 bytes, and the offsets, `first` and
    `size` are multiples of such an access. Offsets count from element `first`.
    As i32 they reach 2 GiB past it, and as i64 everything.

    A block reads as zero where `mask`, which has the shape of `offsets`, is
    false. One outside the array gives any values, but no memory outside is
    touched. With offsets of i32, it may be `coherent` as a load may.

    ```mlir
    %x = rocq_block.gather %pointer[%offsets] from %first of %size mask(%m : tensor<8x1xi1>)
        : tensor<8x1xi32> -> tensor<8x256xbf16>
    ```
  }];
  let arguments = (ins
      Arg<Block_GlobalPointer, "", [MemRead<Block_DeviceMemory>]>:$pointer,
      Block_OffsetTile:$offsets, Optional<I64>:$first, I64:$size,
      Optional<Block_MaskTile>:$mask, UnitAttr:$coherent);
  let results = (outs Block_Tile:$result);
  let assemblyFormat = [{
    $pointer `[` $offsets `]` (`from` $first^)? `of` $size
    (`mask` `(` $mask^ `:` type($mask) `)`)? (`coherent` $coherent^)? attr-dict
    `:` type($offsets) `->` type($result)
  }];
  let hasVerifier = 1;
}

def Block_ScatterOp : Block_Op<"scatter"> {
  let summary = "Writes the rows of a tile, or parts of them, to anywhere";
  let description = [{
    The inverse of `rocq_block.gather`, with offsets of 64 bits. Elements may be
    narrower than a byte, if what a lane holds of a block fills whole bytes. A
    block is written where `mask` is true, and must then lie inside the array.

    ```mlir
    rocq_block.scatter %x, %pointer[%offsets] mask(%m : tensor<8x1xi1>)
        : tensor<8x256xbf16> -> tensor<8x1xi64>
    ```
  }];
  let arguments = (ins Block_Tile:$tile,
      Arg<Block_GlobalPointer, "", [MemWrite<Block_DeviceMemory>]>:$pointer,
      Block_TileOf<[I64], "i64">:$offsets, Block_MaskTile:$mask);
  let assemblyFormat = [{
    $tile `,` $pointer `[` $offsets `]` `mask` `(` $mask `:` type($mask) `)`
    attr-dict `:` type($tile) `->` type($offsets)
  }];
  let hasVerifier = 1;
}

def Block_FlagOp : Block_Op<"flag"> {
  let summary = "Sets an i32 in memory to 1 if any element of a tile is true";
  let description = [{
    Any workgroups may do so at once.

    ```mlir
    rocq_block.flag %pointer if %outside : tensor<8x1xi1>
    ```
  }];
  let arguments = (ins
      Arg<Block_GlobalPointer, "", [MemWrite<Block_DeviceMemory>]>:$pointer,
      Block_MaskTile:$mask);
  let assemblyFormat = "$pointer `if` $mask attr-dict `:` type($mask)";
}

#endif // ROCQ_DIALECT_BLOCK_IR_BLOCKGATHEROPS_TD
