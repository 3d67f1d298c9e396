//===- TileMatrixOps.td - Ops of the K loop ----------------*- tablegen -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_DIALECT_TILE_IR_TILEMATRIXOPS_TD
#define ROCQ_DIALECT_TILE_IR_TILEMATRIXOPS_TD

include "rocq/Dialect/Tile/IR/TileBase.td"

def Tile_Accumulators : FixedVectorOfRankAndType<[1], [F32, I32]>;

def Tile_MmaOp : Tile_Op<"mma", [AttrSizedOperandSegments,
                                 AllTypesMatch<["accumulators", "result"]>]> {
  let summary = "One matrix instruction: `accumulators + a * transpose(b)`";
  let description = [{
    `instruction` names a row of the target's table, and `a_type` and `b_type`
    say what the bits of the operands are. A sparse instruction takes the
    `indices` of `a` from the low bits. A block-scaled one takes an E8M0 byte
    from each scale it is given, and uses 1 for the other.

    With `accumulator = n`, the result is kept in CDNA's accumulator registers
    4n to 4n + 3. An MFMA need not write where it reads its sums, and left to
    itself LLVM moves them about when that file is full.

    ```mlir
    %d = rocq_tile.mma "v_mfma_scale_f32_16x16x128_f8f6f4" "fp4" %a, "fp6" %b, %c
        a_scale %sa b_scale %sb {b_scale_byte = 2 : i32}
        : vector<4xi32>, vector<6xi32>, vector<4xf32>
    ```
  }];
  let arguments = (ins StrAttr:$instruction,
      StrAttr:$a_type, Tile_Dwords:$a, StrAttr:$b_type, Tile_Dwords:$b,
      Tile_Accumulators:$accumulators, Optional<I32>:$indices,
      Optional<I32>:$a_scale, Optional<I32>:$b_scale,
      DefaultValuedAttr<ConfinedAttr<I32Attr, [IntMinValue<0>, IntMaxValue<3>]>,
                        "0">:$a_scale_byte,
      DefaultValuedAttr<ConfinedAttr<I32Attr, [IntMinValue<0>, IntMaxValue<3>]>,
                        "0">:$b_scale_byte,
      OptionalAttr<ConfinedAttr<I32Attr,
                   [IntMinValue<0>, IntMaxValue<63>]>>:$accumulator);
  let results = (outs Tile_Accumulators:$result);
  let assemblyFormat = [{
    $instruction $a_type $a `,` $b_type $b `,` $accumulators (`indices` $indices^)?
    (`a_scale` $a_scale^)? (`b_scale` $b_scale^)? attr-dict
    `:` type($a) `,` type($b) `,` type($accumulators)
  }];
}

def Tile_PermuteOp : Tile_Op<"permute", [Pure]> {
  let summary = "Picks four of eight bytes";
  let description = [{
    Each byte of `selector` numbers a byte of `low` (0 to 3) or of `high` (4 to
    7). 12 gives zero.

    ```mlir
    %bytes = rocq_tile.permute %high, %low by %selector
    ```
  }];
  let arguments = (ins I32:$high, I32:$low, I32:$selector);
  let results = (outs I32:$result);
  let assemblyFormat = "$high `,` $low `by` $selector attr-dict";
}

def Tile_ExtendPairOp : Tile_Op<"extend_pair", [Pure]> {
  let summary = "Widens two neighbouring codes of a dword";
  let description = [{
    `code_type` is "fp4", "fp8" or "bf8", in the chip's own encoding. With `scale`,
    the values are multiplied by the power of two in its exponent field; only
    chips with scaled conversions have that form. Without it, the codes are
    bytes and the result is f32.

    ```mlir
    %x = rocq_tile.extend_pair "fp4" %codes[3] scale %s : vector<2xbf16>
    ```
  }];
  let arguments = (ins StrAttr:$code_type, I32:$codes,
      ConfinedAttr<I32Attr, [IntMinValue<0>, IntMaxValue<3>]>:$pair,
      Optional<F32>:$scale);
  let results = (outs FixedVectorOfLengthAndType<[2], [F32, F16, BF16]>:$values);
  let assemblyFormat = [{
    $code_type $codes `[` $pair `]` (`scale` $scale^)? attr-dict `:` type($values)
  }];
}

def Tile_OpaqueCopyOp : Tile_Op<"opaque_copy", [Pure, SameOperandsAndResultType]> {
  let summary = "Keeps a constant in a vector register";
  let description = [{
    An instruction of CDNA takes one scalar operand at most. With a second
    constant held so, `x & mask | constant` is one instruction. And sums that
    start from held zeros stay whole: LLVM splits a vector that a loop carries
    into its elements if it starts from a constant.

    ```mlir
    %held = rocq_tile.opaque_copy %constant : i32
    ```
  }];
  let arguments = (ins AnyTypeOf<[I32, F32, Tile_Accumulators]>:$value);
  let results = (outs AnyTypeOf<[I32, F32, Tile_Accumulators]>:$result);
  let assemblyFormat = "$value attr-dict `:` type($value)";
}

def Tile_LoadToLdsOp : Tile_Op<"load_to_lds"> {
  let summary = "Starts a copy of 16 bytes a lane from a window to LDS";
  let description = [{
    Lane l writes at `lds_offset + 16 * l`, where `lds_offset` is the same in
    all lanes. The source is that of `rocq_tile.load`. `skip` is added to both
    addresses for free. Nothing waits for the copy but `rocq_tile.wait_count`.

    ```mlir
    rocq_tile.load_to_lds %descriptor[%lane + %step] to %slot skip 1024
    ```
  }];
  let arguments = (ins Tile_Descriptor:$descriptor, I32:$offset, I32:$uniform_offset,
      I32:$lds_offset,
      ConfinedAttr<I32Attr, [IntMinValue<0>, IntMaxValue<4095>]>:$skip);
  let assemblyFormat = [{
    $descriptor `[` $offset `+` $uniform_offset `]` `to` $lds_offset `skip` $skip
    attr-dict
  }];
}

def Tile_WaitCountOp : Tile_Op<"wait_count"> {
  let summary = "Waits for older loads, copies to LDS among them";
  let description = [{
    The wave waits for all its loads from device memory but the latest
    `count`. Other waves may read what it copied after the next barrier.

    ```mlir
    rocq_tile.wait_count 12
    ```
  }];
  let arguments = (ins
      ConfinedAttr<I32Attr, [IntMinValue<0>, IntMaxValue<63>]>:$count);
  let assemblyFormat = "$count attr-dict";
}

def Tile_SchedBarrierOp : Tile_Op<"sched_barrier"> {
  let summary = "No instruction is scheduled across this point";
  let description = [{
    What lies between two fences is a phase for `--rocq-tile-interleave`.

    ```mlir
    rocq_tile.sched_barrier
    ```
  }];
  let assemblyFormat = "attr-dict";
}

#endif // ROCQ_DIALECT_TILE_IR_TILEMATRIXOPS_TD
