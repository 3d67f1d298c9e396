//===- BlockMatrixOps.td - Matrix multiplication -----------*- tablegen -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_DIALECT_BLOCK_IR_BLOCKMATRIXOPS_TD
#define ROCQ_DIALECT_BLOCK_IR_BLOCKMATRIXOPS_TD

include "rocq/Dialect/Block/IR/BlockBase.td"

def Block_MmaAttr : AttrDef<Block_Dialect, "Mma"> {
  let mnemonic = "mma";
  let summary = "how a workgroup multiplies two tiles";
  let description = [{
    ```mlir
    #rocq_block.mma<"v_mfma_f32_16x16x16_f16", waves = [1, 4], vector = [8, 8], phase = [64, 256, 32]>
    ```

    | Field | Meaning |
    |---|---|
    | the name | The matrix instruction. |
    | `waves` | How the waves divide M and N. |
    | `vector` | How many consecutive positions along K a lane holds of each operand. If it is left out, `--rocq-block-assign-layouts` chooses. |
    | `phase` | The M, N and K of the parts that `--rocq-block-split-phases` makes. |
  }];
  let parameters = (ins StringRefParameter<>:$name,
      ArrayRefParameter<"int64_t">:$waves,
      OptionalArrayRefParameter<"int64_t">:$vector,
      OptionalArrayRefParameter<"int64_t">:$phase);
  let assemblyFormat = [{
    `<` $name `,` `waves` `=` ` ` `[` $waves `]`
    `` custom<OptionalLists>($vector, $phase) `>`
  }];
  let genVerifyDecl = 1;
  let extraClassDeclaration = [{
    const ::rocq::MatrixInstruction &getInstruction() const;
  }];
}

def Block_MmaOp : Block_Op<"mma", [Pure, AttrSizedOperandSegments,
    TypesMatchWith<"the accumulators have the result's type", "result",
                   "accumulators", "$_self">]> {
  let summary = "`accumulators + lhs * transpose(rhs)`";
  let description = [{
    `lhs` is M x K and `rhs` is N x K. With `indices`, `rhs` is 2:4: it holds
    the kept half of its elements, and each index is the column of one of them
    in its group of four.

    Each element of an operand is multiplied by the scale of its block. A
    block-scaled instruction does that itself, for an E8M0 scale to every 32
    columns. Other scales apply to the f32 sum over their block.

    With `interleaved`, the fragments along N take turns column by column, so a
    lane's rows of `rhs` are neighbours. That suits an `rhs` that is loaded
    transposed.

    An f16 operand of a bf16 instruction is multiplied exactly, as two terms.

    ```mlir
    %d = rocq_block.mma %a scale(%sa : tensor<64x4xf8E8M0FNU>), %b, %c
        by <"v_mfma_scale_f32_16x16x128_f8f6f4", waves = [1, 4]>
        : tensor<64x128xf6E2M3FN>, tensor<64x128xf4E2M1FN> -> tensor<64x64xf32>
    ```
  }];
  let arguments = (ins Block_Tile:$lhs, Optional<Block_Tile>:$lhs_scales,
      Block_Tile:$rhs, Optional<Block_Tile>:$rhs_scales,
      Optional<Block_Tile>:$indices, Block_Tile:$accumulators,
      Block_MmaAttr:$method, UnitAttr:$interleaved);
  let results = (outs Block_Tile:$result);
  let assemblyFormat = [{
    $lhs (`scale` `(` $lhs_scales^ `:` type($lhs_scales) `)`)? `,`
    $rhs (`scale` `(` $rhs_scales^ `:` type($rhs_scales) `)`)?
    (`indices` `(` $indices^ `:` type($indices) `)`)? `,` $accumulators
    `by` $method (`interleaved` $interleaved^)? attr-dict `:` type($lhs) `,` type($rhs) `->` type($result)
  }];
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    int64_t getM() { return getType().getDimSize(0); }
    int64_t getN() { return getType().getDimSize(1); }
    int64_t getK() { return getLhs().getType().getDimSize(1); }
    /// What the instruction reads an operand as.
    ::rocq::MatrixType getMatrixType(::mlir::Value operand);
    /// Whether the instruction itself applies these scales, which may be null.
    bool isAppliedByInstruction(::mlir::Value scales);
    /// The K that is summed before scales apply; 0 for no limit.
    int64_t getPartialK();

    /// Whether lanes may hold positions along K in another order than the
    /// instruction's own, and then in vectors of at most what length.
    bool takesAnyOrder();
    int64_t getLongestVector();

    /// The layout of one instruction's results.
    ::rocq::Layout getFragment();
    /// The layout that the result gets unless it has one.
    ::rocq::Layout getUsualLayout();
    /// The type that an operand must have, given the layout of the result and
    /// the method's vectors.
    ::mlir::RankedTensorType getRequiredType(::mlir::OpOperand &operand);
  }];
}

#endif // ROCQ_DIALECT_BLOCK_IR_BLOCKMATRIXOPS_TD
