//===- AttentionOps.td - Attention on whole tensors --------*- tablegen -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_DIALECT_ROCQ_IR_ATTENTIONOPS_TD
#define ROCQ_DIALECT_ROCQ_IR_ATTENTIONOPS_TD

include "mlir/Interfaces/SideEffectInterfaces.td"
include "rocq/Dialect/Rocq/IR/RocqBase.td"

def Rocq_AttentionOpInterface : OpInterface<"AttentionOpInterface"> {
  let cppNamespace = "::rocq";
  let description = [{ What `rocq.attention` and `rocq.paged_attention` share. }];
  let methods = [
    InterfaceMethod<"", "::mlir::Value", "getQuery">,
    InterfaceMethod<"", "::mlir::Value", "getKey">,
    InterfaceMethod<"", "::mlir::Value", "getValue">,
    InterfaceMethod<"Null if there are none.", "::mlir::Value", "getSinks">,
    InterfaceMethod<"Null for 1.", "::mlir::Value", "getKeyScale">,
    InterfaceMethod<"Null for 1.", "::mlir::Value", "getValueScale">,
    InterfaceMethod<"", "::mlir::Value", "getOutput">,
    InterfaceMethod<"Null unless it is a result.", "::mlir::Value", "getLse">,
    InterfaceMethod<"", "bool", "isCausal">,
    InterfaceMethod<"", "::std::optional<uint32_t>", "getWindow">,
    InterfaceMethod<"", "::mlir::FloatAttr", "getScaleAttr">,
    InterfaceMethod<"", "::mlir::FloatAttr", "getSoftcapAttr">,
    InterfaceMethod<"", "::rocq::TilingAttr", "getTilingAttr">,
    InterfaceMethod<"", "void", "setTilingAttr", (ins "::rocq::TilingAttr":$tiling)>,
  ];
  let extraClassDeclaration = [{
    /// The last three axes of the operands and of the result.
    enum Axis : int8_t { Tokens = -3, Heads, Size };

    int64_t getHeads();
    int64_t getKeyHeads();
    /// The heads that read one key head.
    int64_t getGroup() { return getHeads() / getKeyHeads(); }
    int64_t getHeadSize();
    /// That of the result.
    int64_t getValueSize();
    double getScaleOrDefault();
  }];
}

def Rocq_HeadsOperand : AnyTypeOf<
    [Rocq_QuantizedType,
     RankedTensorOf<[F16, BF16, F8E4M3FN, F8E4M3FNUZ, F8E5M2]>],
    "quantized tensor, or tensor of f16, bf16 or FP8">;

def Rocq_PositionsTensor : RankedTensorOf<[I32]>;

class Rocq_AttentionBase<string mnemonic>
    : Rocq_Op<mnemonic, [Pure, AttrSizedOperandSegments, Rocq_AttentionOpInterface]> {
  dag tensors = (ins Rocq_HeadsOperand:$query, Rocq_HeadsOperand:$key,
                     Rocq_HeadsOperand:$value);
  dag options = (ins Optional<RankedTensorOf<[F32]>>:$sinks,
      Optional<F32>:$key_scale, Optional<F32>:$value_scale,
      OptionalAttr<F32Attr>:$scale,
      OptionalAttr<ConfinedAttr<I32Attr, [IntPositive]>>:$window,
      OptionalAttr<F32Attr>:$softcap, OptionalAttr<Rocq_TilingAttr>:$tiling);
  string optionsFormat = [{
    `scale` `=` $scale | `window` `=` $window | `softcap` `=` $softcap
    | `sinks` `(` $sinks `:` type($sinks) `)`
    | `key_scale` `=` $key_scale | `value_scale` `=` $value_scale)
    attr-dict `:` type($query) `,` type($key) `,` type($value)
    `->` type($output) (`,` type($lse)^)?
  }];
  let results = (outs RankedTensorOf<[F16, BF16]>:$output,
                      Optional<RankedTensorOf<[F32]>>:$lse);
  let hasVerifier = 1;
}

def Rocq_AttentionOp : Rocq_AttentionBase<"attention"> {
  let summary = "Scaled dot-product attention";
  let description = [{
    Computes `softmax(scale * query * key^T) * value` for each head of each
    batch.

    | Tensor | Shape |
    |---|---|
    | `query` | [batch, queries, heads, size] |
    | `key` | [batch, keys, key heads, size] |
    | `value` | [batch, keys, key heads, value size or more] |
    | `output` | [batch, queries, heads, value size] |
    | `sinks` | [heads] |
    | `lse` | [batch, queries, heads] |

    The batch and the two lengths may be dynamic, and may be 0. There are 1 to
    4096 heads, each size is from 1 to 576, and the output takes the first
    columns of the values. The key heads divide the heads into equal runs: head
    `h` reads key head `h / (heads / key heads)`.

    An operand has the output's element type, an FP8 type, or a format whose
    blocks have one row and divide or cover a size that is a multiple of 32.
    `key_scale`, which must not be negative, multiplies the keys, and
    `value_scale` the values.

    | Option | Effect |
    |---|---|
    | `scale` | It is at most 2^127 in magnitude, and `1 / sqrt(size)` unless given. |
    | `causal` | The last query lines up with the last key, so query `i` sees the keys up to `i + keys - queries`. |
    | `window` | Of those, it sees so many of the last. It implies `causal`. |
    | `softcap` | A scaled score `s` becomes `softcap * tanh(s / softcap)`. It is from 2^-10 to 2^10. |
    | `sinks` | Each head has one more score, which is this number and has no value. |

    `lse` is the natural logarithm of the sum of the scores' exponentials. A
    query that sees no key, or only scores of minus infinity, gives zeros.

    Scores, their exponentials and all sums are f32, and sums are in any order.
    The value of a quantized operand may first be rounded half to even to the
    output's type. Each key's weight is the exponential of its score less a
    number that is at most `8 ln 2` below the largest score so far. It is rounded
    half to even to the output's type before it multiplies a value, so an f16
    weight below 2^-25 of the largest may be lost. If the query is not of 16 bits
    and the value is FP8, it may be rounded to E4M3 instead, and a weight below
    2^-14 of the largest may be lost. The weighted sum is divided by the sum of
    the unrounded weights, and then rounded half to even. Scores and sums must
    stay below 2^127.

    A score that is NaN or plus infinity makes its query's result NaN, and so may
    a negative scale of a query or of the keys. Nothing in a key that a query does
    not see affects it. If another query of its batch sees that key, its value may
    be multiplied by a weight of zero, so a NaN or an infinity there may make the
    same column of the query's result NaN. Batches and key heads never affect
    each other.

    `--rocq-select-tiling` sets the `tiling` for many queries unless it is pinned.
    Its `block` is a workgroup's queries, its columns of the values, and the keys
    of one step.

    ```mlir
    %o = rocq.attention %q, %k, %v causal : tensor<1x?x32x128xbf16>, tensor<1x?x8x128xbf16>, tensor<1x?x8x128xbf16> -> tensor<1x?x32x128xbf16>
    %p, %lse = rocq.attention %a, %b, %c scale = 0.125 window = 128 key_scale = %s : !rocq.tensor<?x?x4x192, mxfp4>, !rocq.tensor<?x?x4x192, mxfp4>, tensor<?x?x4x128xf8E4M3FN> -> tensor<?x?x4x128xf16>, tensor<?x?x4xf32>
    ```
  }];
  let arguments = !con(tensors, options, (ins UnitAttr:$causal));
  let assemblyFormat =
      "$query `,` $key `,` $value oilist(`causal` $causal | " # optionsFormat;
  let extraClassDeclaration = [{
    bool isCausal() { return getCausal() || getWindow(); }
  }];
}

def Rocq_PagedAttentionOp : Rocq_AttentionBase<"paged_attention"> {
  let summary = "Causal attention of many sequences over a paged cache";
  let description = [{
    It is `rocq.attention causal` for each sequence, with the same options, types
    and rounding.

    | Tensor | Shape | Contents |
    |---|---|---|
    | `query`, `output` | [tokens, heads, size] | The new tokens of all sequences, one after another |
    | `key`, `value` | [pages, page size, key heads, size] | The caches, which already hold the new tokens |
    | `block_table` | [sequences, most pages] | The pages of each sequence, in order |
    | `query_starts` | [sequences + 1] | Each sequence's first token. They ascend from 0 to at most `tokens` |
    | `lengths` | [sequences] | Each sequence's keys |

    The page size is static. Tokens from the last start on give zeros. Nothing is
    read of a cache but the keys that some query sees, and the other entries of
    the table may hold anything. A page outside the cache reads as zeros. That, a
    length that its row of the table cannot hold, and starts that do not ascend
    fail the call.

    ```mlir
    %o = rocq.paged_attention %q, %k, %v pages(%table, %starts, %lengths : tensor<?x?xi32>, tensor<?xi32>, tensor<?xi32>) key_scale = %s value_scale = %t : tensor<?x32x128xbf16>, tensor<?x16x8x128xf8E4M3FN>, tensor<?x16x8x128xf8E4M3FN> -> tensor<?x32x128xbf16>
    ```
  }];
  let arguments = !con(tensors,
      (ins Rocq_PositionsTensor:$block_table, Rocq_PositionsTensor:$query_starts,
           Rocq_PositionsTensor:$lengths), options);
  let assemblyFormat = [{
    $query `,` $key `,` $value `pages` `(` $block_table `,` $query_starts `,` $lengths
    `:` type($block_table) `,` type($query_starts) `,` type($lengths) `)` oilist(
  }] # optionsFormat;
  let extraClassDeclaration = [{
    bool isCausal() { return true; }
    int64_t getPageSize();
  }];
}

#endif // ROCQ_DIALECT_ROCQ_IR_ATTENTIONOPS_TD
