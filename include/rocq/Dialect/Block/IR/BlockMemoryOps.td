//===- BlockMemoryOps.td - Device memory and LDS -----------*- tablegen -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_DIALECT_BLOCK_IR_BLOCKMEMORYOPS_TD
#define ROCQ_DIALECT_BLOCK_IR_BLOCKMEMORYOPS_TD

include "rocq/Dialect/Block/IR/BlockBase.td"

def Block_GlobalPointer
    : Type<CPred<"::rocq::tile::isPointer($_self, 1)">,
           "pointer to device memory", "::mlir::LLVM::LLVMPointerType">,
      BuildableType<
          "::mlir::LLVM::LLVMPointerType::get($_builder.getContext(), 1)">;

def Block_DeviceMemory : Resource<"::rocq::block::DeviceMemory">;
def Block_LdsMemory : Resource<"::rocq::block::LdsMemory">;

//===----------------------------------------------------------------------===//
// Device memory
//===----------------------------------------------------------------------===//

def Block_ViewOp : Block_IndexedOp<"view", [Pure, AttrSizedOperandSegments]> {
  let summary = "Opens a matrix in memory at an origin";
  let description = [{
    The matrix starts `offset` elements after `pointer`; that is a multiple of
    its columns. Accesses count their rows and columns from the origin, and may
    reach 2 GiB past it, so a tensor may have any size.

    Rows from `end_row` on, or from the matrix's end, read as zero and are not
    written, except that a load may give anything for the rest of a panel that
    has begun. Rows before `first_row` are not written. Both count from the
    start of the matrix.

    With a `row_list` of i32, row `r` is row `row_list[r]` of the matrix, which
    must be below 2 GiB and have panels of one row. The origin and `end_row` then
    count entries of the list. Such a view is only read, at a constant row.

    ```mlir
    %x = rocq_block.view %pointer[%m, 0] from %first to %end : <[s0, 4096], bf16>
    ```
  }];
  let arguments = !con((ins Block_GlobalPointer:$pointer), position,
      (ins Optional<I64>:$offset, Optional<I32>:$first_row,
           Optional<I32>:$end_row, Optional<Block_GlobalPointer>:$row_list));
  let results = (outs Block_ViewType:$view);
  let assemblyFormat = "$pointer" # positionFormat # [{
    (`offset` $offset^)? (`from` $first_row^)? (`to` $end_row^)?
    (`by` $row_list^)? attr-dict `:` type($view)
  }];
}

def Block_PagedViewOp : Block_Op<"paged_view", [Pure]> {
  let summary = "Opens a matrix whose rows lie in pages that a table lists";
  let description = [{
    The type describes one page, which is row-major and static. `pointer` has so
    many `pages`, `stride` elements apart, and the matrix starts `offset` elements
    into each. Row `r` lies in the page that i32 number `entry + r / page size` of
    `table` names. The table must have an entry for each row before `end_row`, and
    must not change while the kernel runs.

    Only `rocq_block.load` takes such a view, at a row that is a multiple of its
    height. Rows before `first_row`, from `end_row` on, or in a page that does not
    exist read as zero.

    ```mlir
    %k = rocq_block.paged_view %cache offset %head in %pages pages stride 16384
        by %table[%entry] from %first to %length : <[16, 128], bf16, pitch = [1024]>
    ```
  }];
  let arguments = (ins Block_GlobalPointer:$pointer, I32:$offset, I32:$pages,
      ConfinedAttr<I64Attr, [IntNonNegative]>:$stride, Block_GlobalPointer:$table,
      I64:$entry, Optional<I32>:$first_row, I32:$end_row);
  let results = (outs Block_ViewType:$view);
  let assemblyFormat = [{
    $pointer `offset` $offset `in` $pages `pages` `stride` $stride
    `by` $table `[` $entry `]` (`from` $first_row^)? `to` $end_row attr-dict
    `:` type($view)
  }];
  let hasVerifier = 1;
}

def Block_LoadOp : Block_IndexedOp<"load"> {
  let summary = "Reads a tile from a view";
  let description = [{
    What lies outside the view reads as zero bits; `in_bounds` promises that no
    column does. In the matrix, the tile's first column is a multiple of the
    largest power of two that divides its width. So is its first row, of that of
    its height, unless it starts a panel. What a lane holds of narrow elements
    must fill whole bytes of memory. `nontemporal` and `coherent` are the flags
    of `rocq_tile.load`.

    ```mlir
    %a = rocq_block.load %x[0, %k] in_bounds : <[s0, 4096], bf16> -> tensor<128x64xbf16>
    ```
  }];
  let arguments = !con(
      (ins Arg<Block_ViewType, "", [MemRead<Block_DeviceMemory>]>:$view),
      position, (ins UnitAttr:$in_bounds, UnitAttr:$nontemporal,
                     UnitAttr:$coherent));
  let results = (outs Block_Tile:$tile);
  let assemblyFormat = "$view" # positionFormat # [{
    oilist(`in_bounds` $in_bounds | `nontemporal` $nontemporal
           | `coherent` $coherent) attr-dict
    `:` type($view) `->` type($tile)
  }];
}

def Block_StoreOp : Block_IndexedOp<"store"> {
  let summary = "Writes a tile to a view";
  let description = [{
    The position is that of `rocq_block.load`, but any row will do. Nothing is
    written outside the view, and the spare bits of a row's last byte become
    zero. Of several lanes that hold an element, the first writes it.

    ```mlir
    rocq_block.store %tile, %y[%row, 0] : tensor<8x256xbf16> -> <[s0, 512], bf16>
    ```
  }];
  let arguments = !con((ins Block_Tile:$tile,
      Arg<Block_ViewType, "", [MemWrite<Block_DeviceMemory>]>:$view),
      position, (ins UnitAttr:$in_bounds, UnitAttr:$nontemporal,
                     UnitAttr:$coherent));
  let assemblyFormat = "$tile `,` $view" # positionFormat # [{
    oilist(`in_bounds` $in_bounds | `nontemporal` $nontemporal
           | `coherent` $coherent) attr-dict
    `:` type($tile) `->` type($view)
  }];
}

def Block_ArriveOp : Block_Op<"arrive"> {
  let summary = "Tells whether this workgroup is the last of several to get here";
  let description = [{
    `count` workgroups share the i32 number `index` of `counters`, which starts
    as zero. The last to arrive sets it back to zero, and none waits for
    another. Its `coherent` loads then see the `coherent` stores that the others
    made before they arrived.

    One wave tells the others through a word of LDS. `lds_offset` names one that
    no buffer needs meanwhile; without it, the op takes a word of its own.

    ```mlir
    %last = rocq_block.arrive %counters[%tile] of %splits
    ```
  }];
  let arguments = (ins Block_GlobalPointer:$counters, I32:$index, I32:$count,
                       OptionalAttr<ConfinedAttr<I32Attr, [IntNonNegative]>>:$lds_offset);
  let results = (outs I1:$is_last);
  let assemblyFormat = "$counters `[` $index `]` `of` $count attr-dict";
}

//===----------------------------------------------------------------------===//
// LDS
//===----------------------------------------------------------------------===//

def Block_AllocOp : Block_Op<"alloc"> {
  let summary = "Room for a tile in LDS";
  let description = [{
    `--rocq-block-allocate-lds` sets the `offset`, a multiple of 16 bytes.

    ```mlir
    %slot = rocq_block.alloc at 1024 : <1x4xf32, #rocq_block.layout<offset = [[0, 1], [0, 2]]>>
    ```
  }];
  let arguments = (ins OptionalAttr<I64Attr>:$offset);
  let results = (outs Res<Block_LdsType, "", [MemAlloc<Block_LdsMemory>]>:$lds);
  let assemblyFormat = "(`at` $offset^)? attr-dict `:` type($lds)";
  let hasVerifier = 1;
}

def Block_CopyOp : Block_IndexedOp<"copy"> {
  let summary = "Starts a copy from a view straight to LDS";
  let description = [{
    It is a `rocq_block.load` and a `rocq_block.write` that take no registers.
    The data is there after a barrier that names the token. Only some chips
    have it. Rows must be whole multiples of 16 bytes, each of which lie
    together both in the view and in the buffer. A panel of the view must hold
    its rows one after another.

    ```mlir
    %token = rocq_block.copy %x[0, %k] in_bounds to %slot
        : <[s0, 64], f32> -> <1x4xf32, #rocq_block.layout<offset = [[0, 1], [0, 2]]>>
    ```
  }];
  let arguments = !con(
      (ins Arg<Block_ViewType, "", [MemRead<Block_DeviceMemory>]>:$view),
      position,
      (ins Arg<Block_LdsType, "", [MemWrite<Block_LdsMemory>]>:$lds,
           UnitAttr:$in_bounds));
  let results = (outs Block_TokenType:$token);
  let assemblyFormat = "$view" # positionFormat # [{
    (`in_bounds` $in_bounds^)? `to` $lds attr-dict
    `:` type($view) `->` type($lds)
  }];
}

def Block_WriteOp : Block_IndexedOp<"write"> {
  let summary = "Writes a tile, or some rows of it, to LDS";
  let description = [{
    Fills `lds` with the part of the tile that starts at the position, which is
    a multiple of the size of `lds`. Only the row may be a run-time value.

    ```mlir
    rocq_block.write %tile[%row, 0] to %slot
        : tensor<8x4xf32> -> <1x4xf32, #rocq_block.layout<offset = [[0, 1], [0, 2]]>>
    ```
  }];
  let arguments = !con((ins Block_Tile:$tile), position,
      (ins Arg<Block_LdsType, "", [MemWrite<Block_LdsMemory>]>:$lds));
  let assemblyFormat = "$tile" # positionFormat # [{
    `to` $lds attr-dict `:` type($tile) `->` type($lds)
  }];
}

def Block_ReadOp : Block_IndexedOp<"read"> {
  let summary = "Reads a tile from LDS";
  let description = [{
    The position is a multiple of what the lanes and waves of the result span.
    Only the row may be a run-time value.

    ```mlir
    %a = rocq_block.read %slot[0, 2]
        : <1x4xf32, #rocq_block.layout<offset = [[0, 1], [0, 2]]>> -> tensor<1x2xf32>
    ```
  }];
  let arguments = !con(
      (ins Arg<Block_LdsType, "", [MemRead<Block_LdsMemory>]>:$lds), position);
  let results = (outs Block_Tile:$tile);
  let assemblyFormat = "$lds" # positionFormat # [{
    attr-dict `:` type($lds) `->` type($tile)
  }];
}

def Block_BarrierOp : Block_Op<"barrier"> {
  let summary = "Waits for all waves, their LDS accesses, and some copies";
  let description = [{
    Other copies and loads stay in flight.

    ```mlir
    rocq_block.barrier after %token
    ```
  }];
  let arguments = (ins Variadic<Block_TokenType>:$tokens);
  let assemblyFormat = "(`after` $tokens^)? attr-dict";
}

#endif // ROCQ_DIALECT_BLOCK_IR_BLOCKMEMORYOPS_TD
