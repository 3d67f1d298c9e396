//===- RocqOps.td - Ops on quantized tensors ---------------*- tablegen -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_DIALECT_ROCQ_IR_ROCQOPS_TD
#define ROCQ_DIALECT_ROCQ_IR_ROCQOPS_TD

include "mlir/Interfaces/ControlFlowInterfaces.td"
include "mlir/Interfaces/SideEffectInterfaces.td"
include "rocq/Dialect/Rocq/IR/RocqBase.td"

//===----------------------------------------------------------------------===//
// Conversions
//===----------------------------------------------------------------------===//

def Rocq_QuantizeOp : Rocq_Op<"quantize", [Pure]> {
  let summary = "Choose a scale for each block, and round to the format";
  let description = [{
    Let `amax` be a block's largest magnitude, `largest` the largest value of
    the element type, and `emax` the exponent of that value. An E8M0 scale is
    `2^e`, with `e` clamped to [-127, 127] and chosen by `rule`:

    | Rule | `e` |
    |---|---|
    | `even` (default) | as `floor`, once `amax` is rounded to the element's precision |
    | `floor` | `floor(log2(amax)) - emax` |
    | `ceil` | `ceil(log2(amax)) - emax` |
    | `rceil` | `ceil(log2(amax / largest))` |

    Each element is `x / scale`, rounded half to even and saturated. A block of
    zeros gets scale code 0, which is `2^-127`. A NaN or an infinity gives its
    block scale code 255, which makes all of it NaN.

    Other scale types have one rule each, which [Formats](formats.md) gives,
    and take no `rule`. The bytes are those of `rocq.quantize` in Python.

    A static `scale`, which must be a positive normal number, is taken in place of
    one that would need the whole tensor. The op then shares a kernel as freely as
    one with small blocks. It is the factor of `nvfp4`, or the one f32 scale of a
    matrix of FP8 or int8. Larger values, infinities too, then saturate, and a NaN
    stays one in FP8 and becomes 0 in int8.

    ```mlir
    %q = rocq.quantize %x rule = floor : tensor<8x64xf32> -> !rocq.tensor<8x64, mxfp4>
    ```
  }];
  let arguments = (ins Rocq_FloatTensor:$input, Optional<1DTensorOf<[F32]>>:$scale,
    DefaultValuedOptionalAttr<Rocq_ScaleRuleAttr,
                              "::rocq::ScaleRule::Even">:$rule);
  let results = (outs Rocq_QuantizedType:$result);
  let assemblyFormat = [{
    $input (`rule` `=` custom<RuleAttr>($rule)^)?
    (`scale` `(` $scale^ `:` type($scale) `)`)? attr-dict
    `:` type($input) `->` qualified(type($result))
  }];
  let hasVerifier = 1;
}

def Rocq_DequantizeOp : Rocq_Op<"dequantize", [Pure]> {
  let summary = "The values of a quantized tensor";
  let description = [{
    Computes each element by the formula of `!rocq.tensor`, in f32 and from left to
    right, and rounds it half to even to the result's type. What a 2:4 tensor
    does not keep is zero. This op never folds with `rocq.quantize`.

    ```mlir
    %x = rocq.dequantize %q : !rocq.tensor<8x64, mxfp4> -> tensor<8x64xf32>
    ```
  }];
  let arguments = (ins Rocq_QuantizedType:$input);
  let results = (outs Rocq_FloatTensor:$result);
  let assemblyFormat = [{
    $input attr-dict `:` qualified(type($input)) `->` type($result)
  }];
  let hasVerifier = 1;
}

def Rocq_HadamardOp : Rocq_Op<"hadamard", [Pure, AllTypesMatch<["input", "result"]>]> {
  let summary = "Rotate each block of a row by a Hadamard matrix";
  let description = [{
    Multiplies each `block` columns by Sylvester's matrix over `sqrt(block)`, in
    f32. Element (i, j) of that matrix is -1 if `i & j` has an odd number of bits,
    and else 1. The op is its own inverse. `block` is a power of two from 2 to 8192
    that divides the last axis, which is static.

    It shares a kernel with a norm before it and a quantize after it.

    ```mlir
    %y = rocq.hadamard %x block 64 : tensor<?x4096xf32>
    ```
  }];
  let arguments = (ins Rocq_FloatTensor:$input, I32Attr:$block_size);
  let results = (outs Rocq_FloatTensor:$result);
  let assemblyFormat = "$input `block` $block_size attr-dict `:` type($input)";
  let hasVerifier = 1;
}

def Rocq_AssembleOp : Rocq_Op<"assemble", [Pure]> {
  let summary = "View stored parts as a quantized tensor";
  let description = [{
    Takes the parts that `!rocq.tensor` lists, in its order. No byte changes.
    2:4 indices that do not ascend are an error.

    ```mlir
    %q = rocq.assemble %data, %scales : tensor<8x32xi8>, tensor<8x2xi8> -> !rocq.tensor<8x64, mxfp4>
    ```
  }];
  let arguments = (ins Variadic<AnyRankedTensor>:$parts);
  let results = (outs Rocq_QuantizedType:$result);
  let assemblyFormat = [{
    $parts attr-dict `:` type($parts) `->` qualified(type($result))
  }];
  let hasFolder = 1;
  let hasVerifier = 1;
}

def Rocq_DisassembleOp : Rocq_Op<"disassemble", [Pure]> {
  let summary = "The stored parts of a quantized tensor";
  let description = [{
    The inverse of `rocq.assemble`, with which it folds.

    ```mlir
    %data, %scales = rocq.disassemble %q : !rocq.tensor<8x64, mxfp4> -> tensor<8x32xi8>, tensor<8x2xi8>
    ```
  }];
  let arguments = (ins Rocq_QuantizedType:$input);
  let results = (outs Variadic<AnyRankedTensor>:$parts);
  let builders = [OpBuilder<(ins "::mlir::Value":$input)>];
  let assemblyFormat = [{
    $input attr-dict `:` qualified(type($input)) `->` type($parts)
  }];
  let hasFolder = 1;
  let hasVerifier = 1;
}

def Rocq_ToBytesOp : Rocq_Op<"to_bytes", [Pure]> {
  let summary = "The bytes that store a tensor of narrow elements";
  let description = [{
    Takes elements of up to 8 bits, and gives each row as the bit stream that
    `rocq.assemble` takes. The last axis is static, and fills whole bytes.

    It joins rocq to code that has such tensors, and never becomes a kernel: it
    folds on a constant, and an argument that it reads is passed as the bytes.

    ```mlir
    %data = rocq.to_bytes %codes : tensor<8x64xf4E2M1FN> -> tensor<8x32xi8>
    ```
  }];
  let arguments = (ins Non0RankedTensorOf<[AnyInteger, AnyFloat]>:$input);
  let results = (outs Non0RankedTensorOf<[I8]>:$result);
  let builders = [OpBuilder<(ins "::mlir::Value":$input)>];
  let assemblyFormat = "$input attr-dict `:` type($input) `->` type($result)";
  let hasFolder = 1;
  let hasVerifier = 1;
}

def Rocq_SparsifyOp : Rocq_Op<"sparsify", [Pure]> {
  let summary = "Keep two of every four elements of a row";
  let description = [{
    Keeps, of each group of four columns, the two elements of largest
    magnitude. A tie goes to the lower column, and NaN is larger than any
    number. Codes, scales and zero points do not change, so a 2:4 group with at
    most two non-zeros loses nothing.

    With a `mask`, it keeps the elements where the mask is not zero, and fills
    up with zeros at the lowest other columns. A mask that marks more than
    two elements of a 2:4 group is an error.

    ```mlir
    %s = rocq.sparsify %w : tensor<8x64xf16> -> !rocq.tensor<8x64, f16, 2:4>
    %t = rocq.sparsify %p mask(%m : tensor<8x64xi8>) : !rocq.tensor<8x64, fp8> -> !rocq.tensor<8x64, fp8, 2:4>
    ```
  }];
  let arguments = (ins Rocq_Operand:$input,
                       Optional<RankedTensorOf<[I1, I8]>>:$mask);
  let results = (outs Rocq_QuantizedType:$result);
  let builders = [OpBuilder<(ins "::mlir::Value":$input,
                                 CArg<"::mlir::Value", "{}">:$mask)>];
  let assemblyFormat = [{
    $input (`mask` `(` $mask^ `:` type($mask) `)`)? attr-dict
    `:` type($input) `->` qualified(type($result))
  }];
  let hasVerifier = 1;
}

//===----------------------------------------------------------------------===//
// Matmuls
//===----------------------------------------------------------------------===//

def Rocq_MatmulOpInterface : OpInterface<"MatmulOpInterface"> {
  let cppNamespace = "::rocq";
  let description = [{
    A contraction of the last axes of two operands, which the GEMM generator
    compiles.
  }];
  let methods = [
    InterfaceMethod<"The activations.", "::mlir::Value", "getLhs">,
    InterfaceMethod<"The weights.", "::mlir::Value", "getRhs">,
    InterfaceMethod<"Each expert's rows; null unless the matmul is grouped.",
                    "::mlir::Value", "getRowCounts">,
    InterfaceMethod<"The row of the activations for each of the result; or null.",
                    "::mlir::Value", "getRowIndices">,
    InterfaceMethod<"A tiling, an array of them, or null.", "::mlir::Attribute",
                    "getTilingAttr">,
    InterfaceMethod<"Records the tiling.", "void", "setTilingAttr",
                    (ins "::mlir::Attribute":$tiling)>,
    InterfaceMethod<"The matrix instruction's name, or null.",
                    "::mlir::StringAttr", "getInstructionAttr">,
    InterfaceMethod<"Records the instruction.", "void", "setInstructionAttr",
                    (ins "::mlir::StringAttr":$instruction)>,
  ];
  let extraClassDeclaration = [{
    /// The variants by rising M; empty until a tiling is selected.
    ::llvm::SmallVector<TilingAttr> getTilings();
    ::mlir::RankedTensorType getResultType();
  }];
}

class Rocq_MatmulBase<string mnemonic>
    : Rocq_Op<mnemonic, [Pure, Rocq_MatmulOpInterface]> {
  dag decisions = (ins OptionalAttr<Rocq_Tilings>:$tiling,
                       OptionalAttr<StrAttr>:$instruction);
  let results = (outs Rocq_FloatTensor:$result);
  let hasVerifier = 1;
}

def Rocq_MatmulOp : Rocq_MatmulBase<"matmul"> {
  let summary = "Contract the last axis of both operands";
  let description = [{
    Takes [M, K] and [N, K], as checkpoints store weights, and gives [M, N]. A
    batched matmul takes [B, M, K], with [B, N, K] or one shared [N, K]. N and
    K are static.

    Each result is the f32 sum, in any order, of the exact products of the
    operands' values, rounded half to even to the result's type. There are three
    exceptions, all for integer weights whose scales have blocks along K:

    - Against a plain f16 operand, a weight with f16 scales is first rounded
      half to even to f16, unless `instruction` pins a bf16 one.
    - Against a plain bf16 operand, a weight of up to five bits with f16 or bf16
      scales may first be rounded half to even to bf16. It is where that is
      faster, which can depend on M.
    - A weight with minimums or super scales is always rounded half to even
      first: to f16 against a plain f16 operand, unless `instruction` pins a
      bf16 one, and otherwise to bf16.

    The attribute `rocq.exact` forbids the first two, and refuses the third.

    Scales may be applied after a sum, which must then fit f32 without them.
    It does while the largest magnitudes of the two rows, each taken as at
    least 1, multiply to at most 2^90; rows that share a scale count as one.
    Past that, a result may be infinite or NaN where the exact one is not.
    Products below 2^-100 may be lost.

    `tiling` and `instruction` pin what `--rocq-select-tiling` would choose. An
    array of tilings lists variants by rising `max_rows`, and the last has none.

    ```mlir
    %y = rocq.matmul %x, %w : tensor<?x4096xbf16>, !rocq.tensor<512x4096, mxfp4> -> tensor<?x512xbf16>
    ```
  }];
  let arguments = !con((ins Rocq_Operand:$lhs, Rocq_Operand:$rhs), decisions);
  let builders = [OpBuilder<(ins "::mlir::Type":$result, "::mlir::Value":$lhs,
                                 "::mlir::Value":$rhs), [{
    build($_builder, $_state, result, lhs, rhs, nullptr, nullptr);
  }]>];
  let assemblyFormat = [{
    $lhs `,` $rhs attr-dict `:` type($lhs) `,` type($rhs) `->` type($result)
  }];
  let extraClassDeclaration = [{
    ::mlir::Value getRowCounts() { return {}; }
    ::mlir::Value getRowIndices() { return {}; }
  }];
}

def Rocq_GroupedMatmulOp : Rocq_MatmulBase<"grouped_matmul"> {
  let summary = "Multiply each expert's rows by its own weights";
  let description = [{
    Takes [M, K] rows sorted by expert, [E, N, K] weights and E counts, and
    gives [M, N]. The first `counts[0]` rows meet expert 0, the next `counts[1]`
    expert 1, and so on. Rows past the counts' sum get a result of 0. A
    negative count, or a sum of more than M, is an error. The arithmetic and the
    attributes are those of `rocq.matmul`.

    With M indices in `rows`, row i is row `rows[i]` of the activations, which are
    read where they lie. They may then have up to 2^29 / max(K, 1024) rows, and an
    index outside them is an error.

    ```mlir
    %y = rocq.grouped_matmul %x, %w, %counts : tensor<?x256xbf16>, !rocq.tensor<8x512x256, mxfp4>, tensor<8xi32> -> tensor<?x512xbf16>
    ```
  }];
  let arguments = !con((ins Rocq_Operand:$lhs, Rocq_Operand:$rhs,
                            1DTensorOf<[I32]>:$rowCounts,
                            Optional<1DTensorOf<[I32]>>:$rowIndices), decisions);
  let assemblyFormat = [{
    $lhs `,` $rhs `,` $rowCounts
    (`rows` `(` $rowIndices^ `:` type($rowIndices) `)`)? attr-dict
    `:` type($lhs) `,` type($rhs) `,` type($rowCounts) `->` type($result)
  }];
}

//===----------------------------------------------------------------------===//
// Fusion
//===----------------------------------------------------------------------===//

def Rocq_FusedOp : Rocq_Op<"fused", [
    NoRegionArguments, RecursiveMemoryEffects, RecursivelySpeculatable,
    SingleBlockImplicitTerminator<"YieldOp">]> {
  let summary = "Ops that become one kernel";
  let description = [{
    Means what its body means. The body uses values from outside directly, and
    only what it yields is written to memory. `--rocq-fuse` forms these ops.

    ```mlir
    %y = rocq.fused -> tensor<8x16xf32> {
      %p = rocq.matmul %x, %w : tensor<8x64xf16>, tensor<16x64xf16> -> tensor<8x16xf32>
      %s = arith.addf %p, %residual : tensor<8x16xf32>
      rocq.yield %s : tensor<8x16xf32>
    }
    ```
  }];
  let results = (outs Variadic<AnyType>:$results);
  let regions = (region SizedRegion<1>:$region);
  let skipDefaultBuilders = 1;
  // The body starts as one empty block, with no terminator.
  let builders = [OpBuilder<(ins "::mlir::TypeRange":$results), [{
    $_state.addTypes(results);
    $_state.addRegion()->emplaceBlock();
  }]>];
  let assemblyFormat = "(`->` type($results)^)? attr-dict-with-keyword $region";
  let extraClassDeclaration = [{
    YieldOp getYield();
  }];
  let hasRegionVerifier = 1;
}

def Rocq_YieldOp : Rocq_Op<"yield", [
    Pure, ReturnLike, Terminator, HasParent<"FusedOp">]> {
  let summary = "The results of a `rocq.fused`";
  let description = [{ Ends the body, with one value for each result. }];
  let arguments = (ins Variadic<AnyType>:$values);
  let builders = [OpBuilder<(ins), [{}]>];
  let assemblyFormat = "attr-dict ($values^ `:` type($values))?";
}

#endif // ROCQ_DIALECT_ROCQ_IR_ROCQOPS_TD
