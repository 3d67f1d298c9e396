//===- RoutingOps.td - Sending tokens to experts -----------*- tablegen -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_DIALECT_ROCQ_IR_ROUTINGOPS_TD
#define ROCQ_DIALECT_ROCQ_IR_ROUTINGOPS_TD

include "mlir/Interfaces/SideEffectInterfaces.td"
include "rocq/Dialect/Rocq/IR/RocqBase.td"

class Rocq_CountAttr<int least, string otherwise>
    : ConfinedAttr<DefaultValuedOptionalAttr<I32Attr, otherwise>, [IntMinValue<least>]>;

def Rocq_TopKOp : Rocq_Op<"top_k", [Pure]> {
  let summary = "The largest elements of each row, and their columns";
  let description = [{
    Takes [T, E] with a static E of up to 2048, and gives [T, k] twice, the
    largest first. A tie goes to the lower column, and NaN is larger than any
    number. With `keys`, those are compared in place of the values.

    With `groups`, a row is cut into so many equal groups. A group's score is the
    sum of its `group_top` largest keys, and only the `kept_groups` best groups
    are chosen from.

    `normalize` divides the chosen values by their sum plus 10^-20, and `scale`
    then multiplies them. The last `always` columns of the results are not
    chosen: they hold the value 1 and the numbers from E on, for shared experts.

    ```mlir
    %weights, %experts = rocq.top_k %scores by %biased {groups = 8 : i32, kept_groups = 4 : i32, normalize} : tensor<?x256xf32>, tensor<?x256xf32> -> tensor<?x8xf32>, tensor<?x8xi32>
    ```
  }];
  let arguments = (ins 2DTensorOf<[F32]>:$input, Optional<2DTensorOf<[F32]>>:$keys,
      Rocq_CountAttr<1, "1">:$groups, Rocq_CountAttr<1, "1">:$kept_groups,
      Rocq_CountAttr<1, "1">:$group_top, UnitAttr:$normalize,
      OptionalAttr<F32Attr>:$scale, Rocq_CountAttr<0, "0">:$always);
  let results = (outs 2DTensorOf<[F32]>:$values, 2DTensorOf<[I32]>:$indices);
  let assemblyFormat = [{
    $input (`by` $keys^)? attr-dict `:` type($input) (`,` type($keys)^)?
    `->` type($values) `,` type($indices)
  }];
  let extraClassDeclaration = [{
    static constexpr int64_t mostColumns = 2048;
    static constexpr float leastSum = 1e-20F;
    int64_t getColumns() { return getInput().getType().getDimSize(1); }
    int64_t getGroupSize() { return getColumns() / getGroups(); }
    int64_t getChosen() { return getValues().getType().getDimSize(1) - getAlways(); }
  }];
  let hasVerifier = 1;
}

def Rocq_SortByExpertOp : Rocq_Op<"sort_by_expert", [Pure, AttrSizedOperandSegments]> {
  let summary = "Order the choices of all tokens by expert";
  let description = [{
    `choices` is [T, k]: the experts that each token goes to. The T * k choices
    become rows, sorted by expert and else in their own order.

    | Result | Shape | Holds |
    |---|---|---|
    | `counts` | [E], static | Each expert's rows, for `rocq.grouped_matmul` |
    | `tokens` | [T * k] | Each row's token |
    | `experts` | [T * k] | Each row's expert |
    | `places` | [T, k] | Each choice's row |
    | `row_weights` | [T * k] | Each row's element of `weights`, if there are any |

    With a `map`, a choice `c` stands for the expert `map[c]`. A choice or an
    entry of -1 is skipped: its row comes after those of all experts, and its
    expert and its place are -1. Any other number outside the range is skipped
    too, and fails the call.

    ```mlir
    %counts, %tokens, %experts, %places = rocq.sort_by_expert %choices : (tensor<?x2xi32>) -> (tensor<8xi32>, tensor<?xi32>, tensor<?xi32>, tensor<?x2xi32>)
    ```
  }];
  let arguments = (ins 2DTensorOf<[I32]>:$choices,
      Optional<2DTensorOf<[F32]>>:$weights, Optional<1DTensorOf<[I32]>>:$map);
  let results = (outs 1DTensorOf<[I32]>:$counts, 1DTensorOf<[I32]>:$tokens,
      1DTensorOf<[I32]>:$experts, 2DTensorOf<[I32]>:$places,
      Optional<1DTensorOf<[F32]>>:$row_weights);
  let assemblyFormat = [{
    $choices (`weights` $weights^)? (`map` $map^)? attr-dict
    `:` functional-type(operands, results)
  }];
  let extraClassDeclaration = [{
    static constexpr int64_t mostExperts = 4096;
    int64_t getExpertCount() { return getCounts().getType().getDimSize(0); }
    int64_t getChoicesPerToken() { return getChoices().getType().getDimSize(1); }
  }];
  let hasVerifier = 1;
}

def Rocq_GatherRowsOp : Rocq_Op<"gather_rows", [Pure]> {
  let summary = "The rows of a table that indices name, or sums of them";
  let description = [{
    Takes an [R, N] table, and gives [M, N]. With [M] indices, each names a row.
    With [M, k] indices and a static k of up to 64, the k rows are added in f32,
    from the first to the last. The result is then rounded to its type.

    An index of -1 names a row of zeros. So does any other outside the table,
    which also fails the call. The op shares a kernel with the ops after it.

    With [M] indices, the table may be quantized, if it is dense and static and its
    codes take less than 2 GiB. Only those rows are then read and dequantized.

    ```mlir
    %y = rocq.gather_rows %rows[%places] : tensor<?x256xbf16>, tensor<?x2xi32> -> tensor<?x256xbf16>
    ```
  }];
  let arguments = (ins AnyTypeOf<[2DTensorOf<[F16, BF16, F32]>, Rocq_QuantizedType]>:$table,
                       TensorRankOf<[I32], [1, 2]>:$indices);
  let results = (outs 2DTensorOf<[F16, BF16, F32]>:$result);
  let assemblyFormat = [{
    $table `[` $indices `]` attr-dict `:` type($table) `,` type($indices)
    `->` type($result)
  }];
  let extraClassDeclaration = [{
    static constexpr int64_t mostTerms = 64;
    bool isSum() { return getIndices().getType().getRank() == 2; }
    /// Whether it can read this table for one index at a time.
    static bool takes(QuantizedType table);
    int64_t getTerms() { return isSum() ? getIndices().getType().getDimSize(1) : 1; }
  }];
  let hasVerifier = 1;
}

#endif // ROCQ_DIALECT_ROCQ_IR_ROUTINGOPS_TD
