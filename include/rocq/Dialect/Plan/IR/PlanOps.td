//===- PlanOps.td - The host side of a program -------------*- tablegen -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_DIALECT_PLAN_IR_PLANOPS_TD
#define ROCQ_DIALECT_PLAN_IR_PLANOPS_TD

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/OpAsmInterface.td"
include "mlir/IR/OpBase.td"
include "mlir/IR/SymbolInterfaces.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "rocq/Dialect/Requirement.td"

def Plan_Dialect : Dialect {
  let name = "rocq_plan";
  let cppNamespace = "::rocq::plan";
  let summary = "The buffers and kernel launches of a compiled function";
  let description = [{
    A program lists its buffers and the launches that use them. It has no
    control flow: whatever depends on a dynamic dimension is an affine
    expression of the symbols `s0`, `s1`, ..., which the runtime reads off the
    arguments' shapes. The program becomes the JSON plan inside the HSACO.
  }];
  let useDefaultAttributePrinterParser = 1;
  let useDefaultTypePrinterParser = 1;
}

//===----------------------------------------------------------------------===//
// Types and attributes
//===----------------------------------------------------------------------===//

def Plan_BufferType : TypeDef<Plan_Dialect, "Buffer"> {
  let mnemonic = "buffer";
  let summary = "bytes in device memory";
}

def Plan_EventType : TypeDef<Plan_Dialect, "Event"> {
  let mnemonic = "event";
  let summary = "the end of a launch";
}

def Plan_SizesAttr : AttrDef<Plan_Dialect, "Sizes"> {
  let mnemonic = "sizes";
  let summary = "affine expressions of the program's symbols";
  let description = [{ Example: `[s0 ceildiv 128, 56, 1]`. }];
  let parameters = (ins ArrayRefParameter<"::mlir::AffineExpr">:$values);
  let hasCustomAssemblyFormat = 1;
}

def Plan_SizeAttr : AttrDef<Plan_Dialect, "Size"> {
  let mnemonic = "size";
  let summary = "an affine expression of the program's symbols";
  let description = [{ Example: `[s0 * 4096]`. }];
  let parameters = (ins "::mlir::AffineExpr":$value);
  let builders = [AttrBuilderWithInferredContext<
    (ins "::mlir::AffineExpr":$value),
    [{ return $_get(value.getContext(), value); }]>];
  let hasCustomAssemblyFormat = 1;
}

def Plan_RangeAttr : AttrDef<Plan_Dialect, "Range"> {
  let mnemonic = "range";
  let summary = "a condition on a size";
  let description = [{
    Holds where the size lies between both bounds, these included. Example:
    `<[s0] from 1 to 16>`.
  }];
  let parameters = (ins Plan_SizeAttr:$size, "int64_t":$min, "int64_t":$max);
  let assemblyFormat = "`<` $size `from` $min `to` $max `>`";
}

def Plan_TensorAttr : AttrDef<Plan_Dialect, "Tensor"> {
  let mnemonic = "tensor";
  let summary = "an argument or result of a program";
  let description = [{
    The type is that of the source function: a builtin tensor or a
    `!rocq.tensor`. The shape gives every dimension, static or not. Arguments
    that use the same symbol must agree when the program is called. Example:
    `#rocq_plan.tensor<tensor<?x64xf16>, [s0, 64], weight = true>`.

    An argument may have the `tied`, `stride` and `scalar` of its attributes in
    the source. A result that an argument is tied to has no buffers of its own.
  }];
  let parameters = (ins "::mlir::Type":$tensorType, Plan_SizesAttr:$shape,
                        DefaultValuedParameter<"bool", "false">:$weight,
                        OptionalParameter<"std::optional<unsigned>">:$tied,
                        DefaultValuedParameter<"int64_t", "0">:$stride,
                        OptionalParameter<"::mlir::Type">:$scalar);
  let assemblyFormat = [{
    `<` $tensorType `,` $shape (`,` struct($weight, $tied, $stride, $scalar)^)? `>`
  }];
}

def Plan_TensorArrayAttr
    : TypedArrayAttrBase<Plan_TensorAttr, "array of #rocq_plan.tensor">;

//===----------------------------------------------------------------------===//
// Ops
//===----------------------------------------------------------------------===//

def Plan_ProgramOp : Op<Plan_Dialect, "program", [
    IsolatedFromAbove, NoRegionArguments, NoTerminator, SingleBlock, Symbol]> {
  let summary = "What to launch for one call of a function";
  let description = [{
    The launches mean what they would if run one by one, in the order written.
    `target` is the device that they were compiled for. Each symbol must be, on
    its own, a dimension of some argument. `stagger` is the least time, in
    microseconds, between issuing launches to different streams.

    ```mlir
    rocq_plan.program @double target "mi300x"
        arguments [#rocq_plan.tensor<tensor<?xf32>, [s0]>]
        results [#rocq_plan.tensor<tensor<?xf32>, [s0]>] {
      %x = rocq_plan.argument 0 part 0
      %y = rocq_plan.result 0 part 0
      %done = rocq_plan.launch @double(%x, write %y) scalars [s0]
          grid [s0 ceildiv 64, 1, 1] block [64, 1, 1]
    }
    ```
  }];
  let arguments = (ins SymbolNameAttr:$sym_name, StrAttr:$target,
                       Plan_TensorArrayAttr:$inputs,
                       Plan_TensorArrayAttr:$outputs,
                       DefaultValuedOptionalAttr<F64Attr, "0.0">:$stagger);
  let regions = (region SizedRegion<1>:$bodyRegion);
  let skipDefaultBuilders = 1;
  let builders = [OpBuilder<(ins "::llvm::StringRef":$name,
    "::llvm::StringRef":$target, "::llvm::ArrayRef<TensorAttr>":$inputs,
    "::llvm::ArrayRef<TensorAttr>":$outputs)>];
  let assemblyFormat = [{
    $sym_name `target` $target `arguments` $inputs `results` $outputs
    attr-dict-with-keyword $bodyRegion
  }];
  let extraClassDeclaration = [{
    TensorAttr getInput(unsigned index) {
      return ::llvm::cast<TensorAttr>(getInputs()[index]);
    }
    TensorAttr getOutput(unsigned index) {
      return ::llvm::cast<TensorAttr>(getOutputs()[index]);
    }
  }];
  let hasRegionVerifier = 1;
}

class Plan_Op<string mnemonic, list<Trait> traits = []>
    : Op<Plan_Dialect, mnemonic, traits # [HasParent<"ProgramOp">]>;

class Plan_BufferOp<string mnemonic> : Plan_Op<mnemonic> {
  let results = (outs Plan_BufferType:$buffer);
}

class Plan_PartOp<string mnemonic> : Plan_BufferOp<mnemonic> {
  let arguments = (ins I32Attr:$index, I32Attr:$part);
  let assemblyFormat = "$index `part` $part attr-dict";
}

def Plan_ArgumentOp : Plan_PartOp<"argument"> {
  let summary = "A part of an argument, which launches may write only if it is tied";
  let description = [{
    A plain tensor has one part. Those that a quantized tensor has are numbered
    from 0, in the order in which `!rocq.tensor` lists them.
  }];
}

def Plan_ResultOp : Plan_PartOp<"result"> {
  let summary = "A part of a result";
  let description = [{ Parts are numbered as for `rocq_plan.argument`. }];
}

def Plan_ConstantOp : Plan_BufferOp<"constant"> {
  let summary = "Bytes that are copied to the device once";
  let description = [{
    The elements take whole bytes, and are laid out in row-major order.
  }];
  let arguments = (ins ElementsAttr:$value);
  let assemblyFormat = "attr-dict $value";
  let hasVerifier = 1;
}

def Plan_WorkspaceOp : Plan_BufferOp<"workspace"> {
  let summary = "Memory for a value that lives within one call";
  let description = [{
    Its contents are undefined until a launch writes them. Workspaces with the
    same `slot` are the same memory; one without a slot shares with none.

    A `zeroed` workspace is filled with zeros when it is allocated, and the
    launches of each call must leave it so. It cannot have a slot.
  }];
  let arguments = (ins Plan_SizeAttr:$bytes, OptionalAttr<I32Attr>:$slot,
                       UnitAttr:$zeroed);
  let builders = [OpBuilder<(ins "::mlir::AffineExpr":$bytes,
                                 CArg<"bool", "false">:$zeroed), [{
    build($_builder, $_state, SizeAttr::get(bytes), ::mlir::IntegerAttr(),
          zeroed);
  }]>];
  let assemblyFormat = [{
    `bytes` $bytes (`slot` $slot^)? (`zeroed` $zeroed^)? attr-dict
  }];
  let hasVerifier = 1;
}

def Plan_PreparedOp : Plan_BufferOp<"prepared"> {
  let summary = "Memory that is filled once from the weights";
  let description = [{
    Only launches marked `prepare` may write it. With a `packing`, it holds
    array `array` of argument `argument` as that key lays it out, and a runtime
    may take it from a weight that is packed so already.
  }];
  let arguments = (ins Plan_SizeAttr:$bytes, OptionalAttr<StrAttr>:$packing,
                       DefaultValuedOptionalAttr<I32Attr, "0">:$argument,
                       DefaultValuedOptionalAttr<I32Attr, "0">:$array);
  let builders = [OpBuilder<(ins "::mlir::AffineExpr":$bytes), [{
    build($_builder, $_state, SizeAttr::get(bytes), ::mlir::StringAttr(),
          ::mlir::IntegerAttr(), ::mlir::IntegerAttr());
  }]>];
  let assemblyFormat = "`bytes` $bytes attr-dict";
}

def Plan_PeerOp : Plan_BufferOp<"peer"> {
  let summary = "The memory that a rank shares with the others of its node";
  let description = [{
    On rank r it is the memory of rank `(r + distance) mod ranks`, so distance 0
    is the rank's own. A program for several ranks names each distance once.
    Collectives write all of them, which keeps the collectives in their order.

    ```mlir
    %next = rocq_plan.peer 1
    ```
  }];
  let arguments = (ins I32Attr:$distance);
  let assemblyFormat = "$distance attr-dict";
}

def Plan_RequireOp : Plan_Op<"require", [Requirement.hasAxisForEachArgument]> {
  let summary = "A rule about the arguments' shapes";
  let description = [{
    The same as `rocq.require`. Its symbols are its own, not the program's.
  }];
  let arguments = Requirement.fields;
  let assemblyFormat = Requirement.format;
}

class Plan_CheckOp<string mnemonic, dag more = (ins), string moreFormat = "">
    : Plan_Op<mnemonic> {
  let arguments =
      !con((ins Plan_BufferType:$buffer, Plan_SizeAttr:$columns), more);
  let assemblyFormat = "$buffer `columns` $columns " # moreFormat # " attr-dict";
}

def Plan_CheckMaskOp : Plan_CheckOp<"check_mask"> {
  let summary = "A buffer that marks at most two of every four columns";
  let description = [{
    The buffer holds rows of `columns` bytes, of which those that are not zero
    are marks. The runtime fails a call whose buffer breaks this or any other
    check. It may look after the last launch, so a workspace that is checked has
    no slot. If the op has a string named `origin`, the error starts with it.

    ```mlir
    rocq_plan.check_mask %mask columns [64]
    ```
  }];
}

def Plan_CheckIndicesOp : Plan_CheckOp<"check_indices"> {
  let summary = "A buffer that holds ascending 2:4 indices";
  let description = [{
    Like `rocq_plan.check_mask`, for the indices of rows of `columns` elements.
  }];
}

def Plan_CheckComplianceOp
    : Plan_CheckOp<"check_compliance", (ins F64Attr:$share), "`share` $share"> {
  let summary = "A dense argument that complies with 2:4";
  let description = [{
    The buffer is the argument's data. At least `share` of its groups of four
    hold at most two non-zeros.
  }];
}

def Plan_CheckCountsOp
    : Plan_CheckOp<"check_counts", (ins Plan_SizeAttr:$bound), "`bound` $bound"> {
  let summary = "A buffer of row counts";
  let description = [{
    No i32 of the buffer is negative, and their sum is at most `bound`.
  }];
}

def Plan_CheckGatherOp
    : Plan_CheckOp<"check_gather", (ins I32Attr:$bits, Plan_SizeAttr:$bound),
                   "`bits` $bits `bound` $bound"> {
  let summary = "A buffer of positions along an axis";
  let description = [{
    Each signed integer of `bits` bits is at least 0, and below `bound`.
  }];
}

def Plan_CheckFlagOp : Plan_CheckOp<"check_flag"> {
  let summary = "A flag that kernels raise when their data is wrong";
  let description = [{
    The buffer is a zeroed workspace of one i32, which stays zero in a call that
    is right. The `origin` is the whole error. This check needs no launch.
  }];
}

def Plan_LaunchOp : Plan_Op<"launch", [AttrSizedOperandSegments]> {
  let summary = "One launch of a kernel";
  let description = [{
    The kernel, a `gpu.func` of that name, takes a pointer for each buffer and
    then an i32 for each scalar. It only reads a buffer that is not marked
    `write`. `grid` counts workgroups, and `block` threads.

    The launch is skipped if its grid is empty, or if its `when` does not hold.
    What comes after a skipped launch still comes after all that it waits for.

    A launch starts once the one before it on its `stream` has ended, and those
    that it names in `after`. Launches marked `prepare` run before all others,
    in order, and only when the weights are new. They read nothing but weights,
    constants and prepared buffers, and write only the last.

    `microseconds`, `wavefronts` and `fill`, the share of the device that the
    launch occupies when alone, come from the cost model. `report` is copied to
    the plan as JSON.

    ```mlir
    %b = rocq_plan.launch @gemm(%x, %w, write %y) scalars [s0]
        grid [s0 ceildiv 16, 32, 1] block [256, 1, 1] when <[s0] from 1 to 64>
        stream 1 after(%a) {microseconds = 9.5, wavefronts = 512, fill = 0.4}
    ```
  }];
  let arguments = (ins
    FlatSymbolRefAttr:$kernel,
    Variadic<Plan_BufferType>:$buffers, DenseBoolArrayAttr:$written,
    OptionalAttr<Plan_SizesAttr>:$scalars,
    Plan_SizesAttr:$grid, DenseI32ArrayAttr:$block,
    OptionalAttr<Plan_RangeAttr>:$when,
    UnitAttr:$prepare,
    DefaultValuedOptionalAttr<I32Attr, "0">:$stream,
    Variadic<Plan_EventType>:$after,
    DefaultValuedOptionalAttr<F64Attr, "0.0">:$microseconds,
    DefaultValuedOptionalAttr<I64Attr, "0">:$wavefronts,
    DefaultValuedOptionalAttr<F64Attr, "1.0">:$fill,
    OptionalAttr<DictionaryAttr>:$report);
  let results = (outs Plan_EventType:$done);
  let skipDefaultBuilders = 1;
  let builders = [
    // Pads `grid` and `block` with ones.
    OpBuilder<(ins "::llvm::StringRef":$kernel, "::mlir::ValueRange":$buffers,
      "::llvm::ArrayRef<bool>":$written,
      "::llvm::ArrayRef<::mlir::AffineExpr>":$scalars,
      "::llvm::ArrayRef<::mlir::AffineExpr>":$grid,
      "::llvm::ArrayRef<int32_t>":$block)>];
  let assemblyFormat = [{
    (`prepare` $prepare^)? $kernel `` custom<Buffers>($buffers, $written)
    (`scalars` $scalars^)? `grid` $grid `block` $block (`when` $when^)?
    (`stream` $stream^)? (`after` `(` $after^ `)`)? attr-dict
  }];
  let extraClassDeclaration = [{
    void setCost(double microseconds, int64_t wavefronts, double fill);
    /// Runs the launch only where `min <= size <= max`.
    void setWhen(::mlir::AffineExpr size, int64_t min, int64_t max);
  }];
  let hasVerifier = 1;
}

#endif // ROCQ_DIALECT_PLAN_IR_PLANOPS_TD
