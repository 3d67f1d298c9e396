//===- CollectiveOps.td - Ops across the ranks of a node ---*- tablegen -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_DIALECT_ROCQ_IR_COLLECTIVEOPS_TD
#define ROCQ_DIALECT_ROCQ_IR_COLLECTIVEOPS_TD

include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"
include "rocq/Dialect/Rocq/IR/RocqBase.td"

def Rocq_CollectiveOpInterface : OpInterface<"CollectiveOpInterface"> {
  let cppNamespace = "::rocq";
  let description = [{
    An op that every rank runs, each on an operand of its own.
  }];
  let methods = [
    InterfaceMethod<"This rank's operand.", "::mlir::Value", "getInput">,
    InterfaceMethod<"What the op asks for, or why that cannot be.",
                    "::llvm::Expected<::rocq::Collective>", "readCollective">,
  ];
  let extraClassDeclaration = [{
    /// For an op that has been verified.
    Collective getCollective() { return ::llvm::cantFail(readCollective()); }
  }];
}

def Rocq_HalfTensor : Non0RankedTensorOf<[F16, BF16]> {
  let summary = "tensor of f16 or bf16";
  let cppType = "::mlir::RankedTensorType";
}

// All ranks run one program, so they all drop or merge the same ops.
class Rocq_CollectiveOp<string mnemonic, list<Trait> traits = []>
    : Rocq_Op<mnemonic, traits # [
        NoMemoryEffect,
        DeclareOpInterfaceMethods<Rocq_CollectiveOpInterface,
                                  ["readCollective"]>]> {
  dag common = (ins Rocq_HalfTensor:$input, I64Attr:$ranks,
                    OptionalAttr<StrAttr>:$codec,
                    OptionalAttr<F64Attr>:$max_error);
  string commonFormat = [{
    $input `ranks` `=` $ranks (`codec` `=` custom<Codec>($codec)^)?
    (`max_error` `=` custom<Bound>($max_error)^)?
  }];
  let hasVerifier = 1;
}

def Rocq_AllReduceOp
    : Rocq_CollectiveOp<"all_reduce", [SameOperandsAndResultType]> {
  let summary = "The sum over all ranks, on every rank";
  let description = [{
    Let `Q` quantize to the codec and dequantize, in blocks of 32 values in
    row-major order. The result is `Q(Q(x0) + Q(x1) + ...)`, summed in f32 in
    the order of the ranks and rounded half to even to the operand's type. All
    ranks get the same bits. [Collectives](collectives.md) lists the codecs.

    `ranks` is 2, 4 or 8. The default codec, `none`, changes no value. `auto`
    is the fastest for the size whose error bound is at most `max_error`, which
    is 0 unless given. `shots`, 1 or 2, pins the algorithm, which changes no bit
    of the result.

    ```mlir
    %y = rocq.all_reduce %x ranks = 4 codec = fp4 : tensor<?xbf16>
    %z = rocq.all_reduce %x ranks = 4 codec = auto max_error = 0.05 : tensor<?xbf16>
    ```
  }];
  let arguments = !con(common, (ins OptionalAttr<I64Attr>:$shots));
  let results = (outs Rocq_HalfTensor:$result);
  let assemblyFormat = commonFormat # [{
    (`shots` `=` $shots^)? attr-dict `:` type($input)
  }];
}

def Rocq_ReduceScatterOp : Rocq_CollectiveOp<"reduce_scatter"> {
  let summary = "The sum over all ranks, a part on each";
  let description = [{
    Cuts the first axis into `ranks` equal parts, after filling it up with
    zeros to a multiple of `ranks`. Rank r gets `Q(x0) + Q(x1) + ...` of part r,
    in the operand's type or in f32. Blocks start again with each part. The
    rest is as for `rocq.all_reduce`.

    ```mlir
    %y = rocq.reduce_scatter %x ranks = 4 codec = int8 : tensor<64x512xf16> -> tensor<16x512xf16>
    ```
  }];
  let arguments = common;
  let results = (outs Rocq_FloatTensor:$result);
  let assemblyFormat = commonFormat # [{
    attr-dict `:` type($input) `->` type($result)
  }];
}

def Rocq_AllGatherOp : Rocq_CollectiveOp<"all_gather"> {
  let summary = "The operands of all ranks, on every rank";
  let description = [{
    Joins `Q(x0)`, `Q(x1)`, ... along the first axis. A rank's own part is
    quantized too, so all ranks get the same bits. The rest is as for
    `rocq.all_reduce`.

    ```mlir
    %y = rocq.all_gather %x ranks = 4 : tensor<16x512xf16> -> tensor<64x512xf16>
    ```
  }];
  let arguments = common;
  let results = (outs Rocq_HalfTensor:$result);
  let assemblyFormat = commonFormat # [{
    attr-dict `:` type($input) `->` type($result)
  }];
}

#endif // ROCQ_DIALECT_ROCQ_IR_COLLECTIVEOPS_TD
