//===- TileMatrixOps.td - The matrix instruction -----------*- tablegen -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_DIALECT_TILE_IR_TILEMATRIXOPS_TD
#define ROCQ_DIALECT_TILE_IR_TILEMATRIXOPS_TD

include "rocq/Dialect/Tile/IR/TileBase.td"

def Tile_Accumulators : FixedVectorOfRankAndType<[1], [F32, I32]>;

def Tile_ScaleByte : DefaultValuedAttr<
    ConfinedAttr<I32Attr, [IntMinValue<0>, IntMaxValue<3>]>, "0">;

def Tile_MmaOp : Tile_Op<"mma", [AttrSizedOperandSegments, Tile_Convergent,
                                 AllTypesMatch<["accumulators", "result"]>]> {
  let summary = "One matrix instruction: `accumulators + a * transpose(b)`";
  let description = [{
    All lanes of the wave must be active. Each gives its share of A and B as
    dwords, and of the accumulators as f32, or as i32 where A and B are i8. The
    instruction's row in the target's table fixes their sizes and layouts, and
    the module's chip must have that row.

    A sparse instruction needs the 2:4 `indices` of `a`, which it takes from the
    low bits. A block-scaled one takes an E8M0 scale from the named byte of each
    scale that it is given, and uses 1 for the other.

    With `agpr = n`, the result is kept in CDNA's accumulator registers from n
    on. `--rocq-tile-pin-accumulators` sets that. It changes no value.

    ```mlir
    %d = rocq_tile.mma <v_mfma_scale_f32_16x16x128_f8f6f4, fp4, fp6>
        %a scale %sa[0], %b scale %sb[2], %c
        : vector<4xi32>, vector<6xi32>, vector<4xf32>
    ```
  }];
  let arguments = (ins Tile_InstructionAttr:$instruction,
      Tile_Dwords:$a, Tile_Dwords:$b, Tile_Accumulators:$accumulators,
      Optional<I32>:$indices, Optional<I32>:$a_scale, Optional<I32>:$b_scale,
      Tile_ScaleByte:$a_scale_byte, Tile_ScaleByte:$b_scale_byte,
      OptionalAttr<I32Attr>:$agpr);
  let results = (outs Tile_Accumulators:$result);
  let assemblyFormat = [{
    $instruction $a (`indices` $indices^)?
    (`scale` $a_scale^ `[` $a_scale_byte `]`)? `,`
    $b (`scale` $b_scale^ `[` $b_scale_byte `]`)? `,` $accumulators attr-dict
    `:` type($a) `,` type($b) `,` type($accumulators)
  }];
  let builders = [OpBuilder<(ins "const ::rocq::MatrixInstruction &":$row,
      "::rocq::MatrixType":$aType, "::mlir::Value":$a,
      "::rocq::MatrixType":$bType, "::mlir::Value":$b,
      "::mlir::Value":$accumulators, CArg<"::mlir::Value", "{}">:$indices,
      CArg<"::mlir::Value", "{}">:$aScale, CArg<"int", "0">:$aByte,
      CArg<"::mlir::Value", "{}">:$bScale, CArg<"int", "0">:$bByte)>];
  let extraClassDeclaration = [{
    const ::rocq::MatrixInstruction &getRow() { return *getInstruction().getRow(); }
  }];
  let hasVerifier = 1;
}

#endif // ROCQ_DIALECT_TILE_IR_TILEMATRIXOPS_TD
