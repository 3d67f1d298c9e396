//===- BlockQuantizeOps.td - Quantizing and 2:4 ------------*- tablegen -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_DIALECT_BLOCK_IR_BLOCKQUANTIZEOPS_TD
#define ROCQ_DIALECT_BLOCK_IR_BLOCKQUANTIZEOPS_TD

include "rocq/Dialect/Block/IR/BlockBase.td"

def Block_RuleAttr : DefaultValuedOptionalAttr<
    Attr<CPred<"::llvm::isa<::rocq::ScaleRuleAttr>($_self)">, "#rocq.rule">,
    "::rocq::ScaleRule::Even"> {
  let storageType = "::rocq::ScaleRuleAttr";
  let returnType = "::rocq::ScaleRule";
  let convertFromStorage = "$_self.getValue()";
  let constBuilderCall =
      "::rocq::ScaleRuleAttr::get($_builder.getContext(), $0)";
}

/// An op on the codes of a format, and what their blocks share.
class Block_ScaledOp<string mnemonic>
    : Block_Op<mnemonic, [Pure, AttrSizedOperandSegments]> {
  dag scaling = !con(Block_BlockParts.operands,
                     (ins Optional<Block_F32Tile>:$factor));
  string scalingFormat = Block_BlockParts.format # [{
    (`factor` `(` $factor^ `:` type($factor) `)`)? attr-dict
  }];
  let extraClassDeclaration = Block_BlockParts.declaration;
  let hasVerifier = 1;
}

def Block_QuantizeOp : Block_Op<"quantize", [Pure]> {
  let summary = "The codes and the scales of a tile that holds whole blocks";
  let description = [{
    It is `rocq.quantize`, for a scaled format whose blocks have one row. A tile
    that is narrower than a block is taken to be all there is of it. A format
    with a factor takes it as a tile of one element.

    The same steps stand apart as `measure`, `choose_scales` and `encode`, for
    blocks that no tile holds.

    ```mlir
    %codes, %scales = rocq_block.quantize <mxfp4> %x {rule = #rocq.rule<floor>}
        : tensor<8x256xbf16> -> tensor<8x256xf4E2M1FN>, tensor<8x8xf8E8M0FNU>
    ```
  }];
  let arguments = (ins Block_FormatAttr:$format, Block_ValueTile:$values,
                       Optional<Block_F32Tile>:$factor, Block_RuleAttr:$rule);
  let results = (outs Block_Tile:$codes, Block_Tile:$scales,
                      Optional<Block_Tile>:$zero_points);
  let builders = [OpBuilder<(ins "::rocq::Format":$format,
      "::rocq::ScaleRule":$rule, "::mlir::Value":$values,
      "::mlir::Value":$factor)>];
  let assemblyFormat = [{
    $format $values (`factor` `(` $factor^ `:` type($factor) `)`)? attr-dict
    `:` type($values) `->` type($codes) `,` type($scales)
    (`,` type($zero_points)^)?
  }];
  let hasVerifier = 1;
}

def Block_MeasureOp : Block_Op<"measure", [Pure]> {
  let summary = "The range of each block of a tile";
  let description = [{
    A range is the f32 bits of the largest magnitude or, with two results, of
    that above zero and that below. The unsigned maximum joins ranges, in any
    order, and a NaN is the largest. With `finite`, NaNs and infinities count as
    zero.

    ```mlir
    %range = rocq_block.measure %x : tensor<8x256xbf16> -> tensor<8x1xi32>
    ```
  }];
  let arguments = (ins Block_ValueTile:$values, UnitAttr:$finite);
  let results = (outs Variadic<Block_RangeTile>:$range);
  let assemblyFormat = [{
    (`finite` $finite^)? $values attr-dict `:` type($values) `->` type($range)
  }];
  let hasVerifier = 1;
}

def Block_ChooseScalesOp : Block_Op<"choose_scales",
    [Pure, AttrSizedOperandSegments]> {
  let summary = "The scale and the zero point for each range";
  let description = [{
    A format with zero points takes both sides of the range.

    ```mlir
    %scales = rocq_block.choose_scales <fp8> %range : tensor<8x1xi32> -> tensor<8x1xf32>
    ```
  }];
  let arguments = (ins Block_FormatAttr:$format,
      Variadic<Block_RangeTile>:$range, Optional<Block_F32Tile>:$factor,
      Block_RuleAttr:$rule);
  let results = (outs Block_Tile:$scales, Optional<Block_Tile>:$zero_points);
  let builders = [OpBuilder<(ins "::rocq::Format":$format,
      "::rocq::ScaleRule":$rule, "::mlir::ValueRange":$range,
      "::mlir::Value":$factor)>];
  let assemblyFormat = [{
    $format $range (`factor` `(` $factor^ `:` type($factor) `)`)? attr-dict
    `:` type($range) `->` type($scales) (`,` type($zero_points)^)?
  }];
  let hasVerifier = 1;
}

def Block_ChooseFactorOp : Block_Op<"choose_factor",
    [Pure, SameOperandsAndResultShape]> {
  let summary = "The factor of a tensor with this finite range";
  let description = [{
    ```mlir
    %factor = rocq_block.choose_factor <nvfp4> %range : tensor<1x1xi32> -> tensor<1x1xf32>
    ```
  }];
  let arguments = (ins Block_FormatAttr:$format, Block_RangeTile:$range);
  let results = (outs Block_F32Tile:$factor);
  let assemblyFormat =
      "$format $range attr-dict `:` type($range) `->` type($factor)";
  let hasVerifier = 1;
}

def Block_EncodeOp : Block_ScaledOp<"encode"> {
  let summary = "The codes of a tile whose scales are known";
  let description = [{
    It takes every part that the format has. The scales were chosen for ranges
    that take in these values.

    ```mlir
    %codes = rocq_block.encode <fp8> %x scale(%s : tensor<8x1xf32>)
        : tensor<8x256xbf16> -> tensor<8x256xf8E4M3FN>
    ```
  }];
  let arguments =
      !con((ins Block_FormatAttr:$format, Block_ValueTile:$values), scaling);
  let results = (outs Block_Tile:$codes);
  let builders = [OpBuilder<(ins "::rocq::Format":$format,
      "::mlir::Value":$values, "const ::rocq::PartsOf<::mlir::Value> &":$parts)>];
  let assemblyFormat =
      "$format $values" # scalingFormat # "`:` type($values) `->` type($codes)";
}

def Block_DequantizeOp : Block_ScaledOp<"dequantize"> {
  let summary = "The values of codes";
  let description = [{
    Each is what `!rocq.tensor` says, in f32. A part that is left out has no
    effect, but a format with minimums or super scales takes all of its parts.

    ```mlir
    %x = rocq_block.dequantize <mxfp4> %codes scale(%s : tensor<8x8xf8E8M0FNU>)
        : tensor<8x256xf4E2M1FN> -> tensor<8x256xf32>
    ```
  }];
  let arguments =
      !con((ins Block_FormatAttr:$format, Block_Tile:$codes), scaling);
  let results = (outs Block_F32Tile:$values);
  let builders = [OpBuilder<(ins "::rocq::Format":$format,
      "const ::rocq::PartsOf<::mlir::Value> &":$parts)>];
  let assemblyFormat =
      "$format $codes" # scalingFormat # "`:` type($codes) `->` type($values)";
}

//===----------------------------------------------------------------------===//
// 2:4
//===----------------------------------------------------------------------===//

def Block_SparsifyOp : Block_Op<"sparsify", [Pure, AttrSizedOperandSegments]> {
  let summary = "Keeps two of every four codes of a row";
  let description = [{
    It keeps those of the largest magnitude, and of equal ones the first. An
    index is the place of a kept code among its four. A code where `mask` is
    false loses to all others, and if it is kept it becomes the code of zero.

    ```mlir
    %kept, %indices = rocq_block.sparsify <fp8> %codes mask(%m : tensor<8x256xi1>)
        : tensor<8x256xf8E4M3FN> -> tensor<8x128xf8E4M3FN>, tensor<8x128xi2>
    ```
  }];
  let arguments = (ins Block_FormatAttr:$format, Block_Tile:$codes,
      Optional<Block_Tile>:$zero_points, Optional<Block_MaskTile>:$mask);
  let results = (outs Block_Tile:$kept, Block_IndicesTile:$indices);
  let assemblyFormat = [{
    $format $codes
    (`zero_point` `(` $zero_points^ `:` type($zero_points) `)`)?
    (`mask` `(` $mask^ `:` type($mask) `)`)? attr-dict
    `:` type($codes) `->` type($kept) `,` type($indices)
  }];
  let hasVerifier = 1;
}

def Block_DensifyOp : Block_Op<"densify",
    [Pure, AllShapesMatch<["kept", "indices"]>]> {
  let summary = "Puts the kept values of a 2:4 tile in their columns";
  let description = [{
    The other columns are zero.

    ```mlir
    %x = rocq_block.densify %kept, %indices
        : tensor<8x128xf32>, tensor<8x128xi2> -> tensor<8x256xf32>
    ```
  }];
  let arguments = (ins Block_F32Tile:$kept, Block_IndicesTile:$indices);
  let results = (outs Block_F32Tile:$result);
  let assemblyFormat = [{
    $kept `,` $indices attr-dict
    `:` type($kept) `,` type($indices) `->` type($result)
  }];
  let hasVerifier = 1;
}

#endif // ROCQ_DIALECT_BLOCK_IR_BLOCKQUANTIZEOPS_TD
