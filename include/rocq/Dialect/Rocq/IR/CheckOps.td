//===- CheckOps.td - What a call is held to ----------------*- tablegen -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_DIALECT_ROCQ_IR_CHECKOPS_TD
#define ROCQ_DIALECT_ROCQ_IR_CHECKOPS_TD

include "rocq/Dialect/Requirement.td"
include "rocq/Dialect/Rocq/IR/RocqBase.td"

def Rocq_RequireOp : Rocq_Op<"require", [Requirement.hasAxisForEachArgument]> {
  let summary = "Refuse a call whose shapes break a rule";
  let description = [{
    The first two results of `sizes` must stand in the `relation`, unless one of
    the others is 0. Symbol i is dimension `axes[i]` of the function's argument
    `arguments[i]`. The runtime looks before it launches anything, and its error
    starts with `rule`.

    ```mlir
    rocq.require "at_most" affine_map<()[s0] -> (s0, 4)> arguments [0] axes [0] "the table has four rows"
    ```
  }];
  let arguments = Requirement.fields;
  let assemblyFormat = Requirement.format;
}

def Rocq_CheckKind : I32EnumAttr<"CheckKind", "what a tensor must hold", [
    I32EnumAttrCase<"Mask", 0, "mask">,
    I32EnumAttrCase<"Indices", 1, "indices">,
    I32EnumAttrCase<"Compliance", 2, "compliance">,
    I32EnumAttrCase<"Counts", 3, "counts">,
    I32EnumAttrCase<"Gather", 4, "gather">]> {
  let cppNamespace = "::rocq";
}

def Rocq_CheckOp : Rocq_Op<"check"> {
  let summary = "Fail a call if a tensor's contents break a rule";
  let description = [{
    | Kind | The tensor |
    |---|---|
    | `mask` | Is of i1 or i8, and marks at most two of every four columns |
    | `indices` | Is 2:4, and its indices ascend |
    | `compliance` | Is a dense argument, and at least `share` of its 2:4 groups comply |
    | `counts` | Is of i32, none of them negative, that add up to at most `bound` |
    | `gather` | Is of signed integers from 0 to below `bound` |

    The error starts with `origin`. [The plan](plan.md#checks) says when the
    runtime looks.

    ```mlir
    rocq.check gather %ids bound %rows from "the embedding" : tensor<?xi32>
    ```
  }];
  let arguments = (ins Rocq_CheckKind:$kind,
                       AnyTypeOf<[AnyRankedTensor, Rocq_QuantizedType]>:$input,
                       Optional<Index>:$bound, OptionalAttr<F64Attr>:$share,
                       StrAttr:$origin);
  let assemblyFormat = [{
    $kind $input (`bound` $bound^)? (`share` $share^)? `from` $origin attr-dict
    `:` type($input)
  }];
  let hasVerifier = 1;
}

#endif // ROCQ_DIALECT_ROCQ_IR_CHECKOPS_TD
