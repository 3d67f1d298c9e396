//===- AttentionOps.td - Attention on whole tensors --------*- tablegen -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_DIALECT_ROCQ_IR_ATTENTIONOPS_TD
#define ROCQ_DIALECT_ROCQ_IR_ATTENTIONOPS_TD

include "mlir/Interfaces/SideEffectInterfaces.td"
include "rocq/Dialect/Rocq/IR/RocqBase.td"

def Rocq_HeadsTensor : TensorRankOf<[F16, BF16], [4]> {
  let summary = "[batch, tokens, heads, size] tensor of f16 or bf16";
  let cppType = "::mlir::RankedTensorType";
}

def Rocq_AttentionOp : Rocq_Op<"attention", [Pure]> {
  let summary = "Scaled dot-product attention";
  let description = [{
    Computes `softmax(scale * query * key^T) * value` for each head of each
    batch. All four tensors have one element type.

    | Tensor | Shape |
    |---|---|
    | `query` | [batch, queries, heads, size] |
    | `key` | [batch, keys, key heads, size] |
    | `value` | [batch, keys, key heads, value size] |
    | result | [batch, queries, heads, value size] |

    The batch and the two lengths may be dynamic, and may be 0. There are 1 to
    4096 heads, and each size is from 1 to 256. The key heads divide the heads
    into equal runs: head `h` reads key head `h / (heads / key heads)`. `scale`
    is at most 2^127 in magnitude, and is `1 / sqrt(size)` unless given.

    With `causal`, the last query lines up with the last key, so query `i` sees
    the keys up to `i + keys - queries`. A query that sees no key, or only
    scores of minus infinity, gives zeros.

    Scores, their exponentials and all sums are f32, and sums are in any order.
    Each key's weight is the exponential of its score less a maximum that
    includes that score. It is rounded half to even to the element type before
    it multiplies a value, so an f16 weight below 2^-25 of the largest may be
    lost. The weighted sum is divided by the sum of the unrounded weights, and
    then rounded half to even. Scores and sums must stay below 2^127.

    A score that is NaN or plus infinity makes its query's result NaN. Nothing
    in a key that a query does not see affects it. That key's value may be
    multiplied by a weight of zero, so a NaN or an infinity there may make the
    same column of the query's result NaN. Batches and key heads never affect
    each other.

    `--rocq-select-tiling` sets the `tiling` unless it is pinned. Its `block` is
    a workgroup's queries, its columns of the values, and the keys of one step.

    ```mlir
    %o = rocq.attention %q, %k, %v causal : tensor<1x?x32x128xbf16>, tensor<1x?x8x128xbf16>, tensor<1x?x8x128xbf16> -> tensor<1x?x32x128xbf16>
    %p = rocq.attention %a, %b, %c scale = 0.125 : tensor<?x?x4x192xf16>, tensor<?x?x4x192xf16>, tensor<?x?x4x128xf16> -> tensor<?x?x4x128xf16>
    ```
  }];
  let arguments = (ins Rocq_HeadsTensor:$query, Rocq_HeadsTensor:$key,
                       Rocq_HeadsTensor:$value, UnitAttr:$causal,
                       OptionalAttr<F32Attr>:$scale,
                       OptionalAttr<Rocq_TilingAttr>:$tiling);
  let results = (outs Rocq_HeadsTensor:$result);
  let assemblyFormat = [{
    $query `,` $key `,` $value (`causal` $causal^)? (`scale` `=` $scale^)?
    attr-dict `:` type($query) `,` type($key) `,` type($value)
    `->` type($result)
  }];
  let extraClassDeclaration = [{
    /// The axes of the operands and of the result.
    enum Axis : uint8_t { Batch, Tokens, Heads, Size };

    int64_t getHeads() { return getQuery().getType().getDimSize(Heads); }
    int64_t getKeyHeads() { return getKey().getType().getDimSize(Heads); }
    int64_t getHeadSize() { return getQuery().getType().getDimSize(Size); }
    int64_t getValueSize() { return getValue().getType().getDimSize(Size); }
    double getScaleOrDefault();
  }];
  let hasVerifier = 1;
}

#endif // ROCQ_DIALECT_ROCQ_IR_ATTENTIONOPS_TD
