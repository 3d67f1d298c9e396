//===- TileCodecOps.td - Element codes ---------------------*- tablegen -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_DIALECT_TILE_IR_TILECODECOPS_TD
#define ROCQ_DIALECT_TILE_IR_TILECODECOPS_TD

include "rocq/Dialect/Tile/IR/TileBase.td"

def Tile_EncodeOp : Tile_Op<"encode", [Pure]> {
  let summary = "Rounds values to element codes, and packs them";
  let description = [{
    The values, a multiple of 8, are finite. Each is divided by
    2^(`exponent` - 127), where that E8M0 scale is given, clamped to the
    element's range, and rounded to nearest even. The codes form a
    little-endian bit stream, whose spare bits are zero. With `in_range`, the
    clamp is known to change no code.

    ```mlir
    %codes = rocq_tile.encode <e2m1> %x exponent %e : vector<32xbf16> -> vector<4xi32>
    ```
  }];
  let arguments = (ins Tile_ElementAttr:$element,
                       FixedVectorOfRankAndType<[1], [F32, F16, BF16]>:$values,
                       Optional<I32>:$exponent, UnitAttr:$in_range);
  let results = (outs Tile_Dwords:$codes);
  let assemblyFormat = [{
    $element $values (`exponent` $exponent^)? (`in_range` $in_range^)? attr-dict
    `:` type($values) `->` type($codes)
  }];
  let hasVerifier = 1;
}

def Tile_DecodeOp : Tile_Op<"decode", [Pure]> {
  let summary = "The values of packed element codes";
  let description = [{
    The inverse of `rocq_tile.encode` without a scale. It is exact, and keeps
    NaNs, infinities and the sign of zero.

    ```mlir
    %x = rocq_tile.decode <e4m3> %codes : vector<2xi32> -> vector<8xf32>
    ```
  }];
  let arguments = (ins Tile_ElementAttr:$element, Tile_Dwords:$codes);
  let results = (outs FixedVectorOfRankAndType<[1], [F32]>:$values);
  let assemblyFormat = [{
    $element $codes attr-dict `:` type($codes) `->` type($values)
  }];
  let hasVerifier = 1;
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
    It is one instruction, so `code_type` must be a float that the chip
    converts. With `scale`, the values are multiplied by the power of two in its
    exponent field; only chips with scaled conversions have that form. Without
    it, the codes are bytes and the result is f32.

    ```mlir
    %x = rocq_tile.extend_pair f4E2M1FN %codes[3] scale %s : vector<2xbf16>
    ```
  }];
  let arguments = (ins
      TypeAttrOf<AnyTypeOf<[F4E2M1FN, F8E4M3FN, F8E5M2, F8E4M3FNUZ, F8E5M2FNUZ]>>:$code_type,
      I32:$codes, ConfinedAttr<I32Attr, [IntNonNegative]>:$pair,
      Optional<F32>:$scale);
  let results = (outs FixedVectorOfLengthAndType<[2], [F32, F16, BF16]>:$values);
  let assemblyFormat = [{
    $code_type $codes `[` $pair `]` (`scale` $scale^)? attr-dict `:` type($values)
  }];
  let hasVerifier = 1;
}

#endif // ROCQ_DIALECT_TILE_IR_TILECODECOPS_TD
