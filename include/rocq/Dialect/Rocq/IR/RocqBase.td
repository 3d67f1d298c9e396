//===- RocqBase.td - The rocq dialect and its type ---------*- tablegen -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_DIALECT_ROCQ_IR_ROCQBASE_TD
#define ROCQ_DIALECT_ROCQ_IR_ROCQBASE_TD

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpBase.td"

def Rocq_Dialect : Dialect {
  let name = "rocq";
  let cppNamespace = "::rocq";
  let summary = "Quantized tensors and their matmuls";
  let description = [{
    The ops say what is computed, on whole tensors, and mean the same on every
    chip. Passes record how it is to be computed as attributes, which a user
    may also write by hand.

    | Attribute | On | Meaning |
    |---|---|---|
    | `rocq.target = "mi355x"` | a module | The device to compile for. |
    | `rocq.unscheduled` | a module | Its launches have no streams and share no memory yet, as at `--emit block`. Compiling it schedules them. |
    | `rocq.batch_invariant` | a module | A row's bits must not depend on the other rows of its batch, nor on their number. |
    | `rocq.exact` | a matmul | Its scaled weights are not rounded to the activations' type. |
    | `rocq.weight` | an argument | It rarely changes between calls, so it may be repacked once. |
    | `rocq.tied = 0` | an argument | That result is this argument, changed in place. |
    | `rocq.stride = 32768` | an argument | So many elements lie from one entry of its first axis to the next. Only `rocq.paged_attention` and `rocq.scatter` take it, as a cache. |
    | `rocq.scalar = f32` | an argument | It is an empty tensor whose sizes are the bits of such a number; see `--rocq-decompose`. |
    | `rocq.compliance = 0.93 : f64` | an argument | The share of its 2:4 groups that hold at most two non-zeros. If the compiler relies on it, calls are held to it. |
    | `rocq.pruning_error = 0.05 : f64` | an argument | The norm of what pruning to 2:4 would remove, over its own norm. It is only quoted, in the warning. |
    | `rocq.checked` | a `tensor.extract` or a `linalg` op | `--rocq-insert-checks` has added a check of the indices that it computes. |
    | `rocq.llvm_attributes = {...}` | a kernel | Strings that become LLVM function attributes. |
    | `rocq.tiling = #rocq.tiling<...>` | a kernel | The tiling that it was built with, and that is not chosen again if it spills. |
    | `rocq.report = {...}` | a kernel | Notes for people, which `rocq-compile --report` shows. No pass reads them. |
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect"];
  let useDefaultAttributePrinterParser = 1;
  let useDefaultTypePrinterParser = 1;
  let hasConstantMaterializer = 1;
  let hasOperationAttrVerify = 1;
  let hasRegionArgAttrVerify = 1;
  let extraClassDeclaration = [{
    static constexpr ::llvm::StringLiteral targetAttrName = "rocq.target";
    static constexpr ::llvm::StringLiteral weightAttrName = "rocq.weight";
    static constexpr ::llvm::StringLiteral complianceAttrName =
        "rocq.compliance";
    static constexpr ::llvm::StringLiteral pruningErrorAttrName =
        "rocq.pruning_error";
    static constexpr ::llvm::StringLiteral llvmAttributesAttrName =
        "rocq.llvm_attributes";
    static constexpr ::llvm::StringLiteral reportAttrName = "rocq.report";
    static constexpr ::llvm::StringLiteral tilingAttrName = "rocq.tiling";
    static constexpr ::llvm::StringLiteral unscheduledAttrName =
        "rocq.unscheduled";
    static constexpr ::llvm::StringLiteral batchInvariantAttrName =
        "rocq.batch_invariant";
    static constexpr ::llvm::StringLiteral exactAttrName = "rocq.exact";
    static constexpr ::llvm::StringLiteral tiedAttrName = "rocq.tied";
    static constexpr ::llvm::StringLiteral strideAttrName = "rocq.stride";
    static constexpr ::llvm::StringLiteral scalarAttrName = "rocq.scalar";

  private:
    void registerTypesAndAttributes();

  public:
  }];
}

class Rocq_Op<string mnemonic, list<Trait> traits = []>
    : Op<Rocq_Dialect, mnemonic, traits>;

def Rocq_QuantizedType : TypeDef<Rocq_Dialect, "Quantized"> {
  let mnemonic = "tensor";
  let summary = "quantized tensor";
  let description = [{
    A shape of rank 1 or more, a format and, with `2:4`, structured sparsity.
    The format is a preset's name or is spelled out, with `?` for a block that
    spans its whole axis.

    ```mlir
    !rocq.tensor<?x4096, mxfp4>
    !rocq.tensor<8x512x64, <int4, scale = bf16, block = 1x32>>
    !rocq.tensor<512x64, fp8, 2:4>
    ```

    An element is worth `(value(code) - zero point) * scale * super scale *
    factor + minimum * super minimum`, in f32. A row
    runs along the last axis. Blocks tile each matrix of the last two axes from
    its first element, and the last block along either axis may be partial.

    The tensor is stored as these parts, in this order, less those that it does
    not have. Each is row-major, and keeps the leading axes.

    | Part | Type | Contents |
    |---|---|---|
    | data | i8 | Each row is a little-endian bit stream, rounded up to whole bytes: element 0 is the low nibble of a 4-bit row. Spare bits may hold anything. |
    | scales | i8 (E8M0, E4M3, integers), f16, bf16 or f32 | One for each block. |
    | zero points | i8, unsigned | One for each scale. |
    | minimums | As the scales | One for each scale. With a u4 scale they are no part, but the high nibbles of the scales' bytes. |
    | super scales | f16 | One for each super-block of a row. |
    | super minimums | f16 | One for each super scale, if the format has minimums. |
    | factor | `tensor<1xf32>` | One for the tensor. |
    | indices | i8 | 2:4 only. A nibble for each 2:4 group, of four columns, low nibble first. Its low two bits are the column of the first kept element, and its high two that of the second, which must be greater. |

    The data of a 2:4 tensor holds the two kept elements of each 2:4 group; the
    others are worth zero. Its blocks count all columns, kept or not.
  }];
  let parameters = (ins ArrayRefParameter<"int64_t">:$shape,
                        "::rocq::Format":$format, "bool":$sparse);
  let builders = [
    TypeBuilder<(ins "::llvm::ArrayRef<int64_t>":$shape,
                     "::rocq::Format":$format), [{
      return $_get($_ctxt, shape, format, false);
    }]>];
  let extraClassDeclaration = [{
    bool isSparse() const { return getSparse(); }
    int64_t getRank() const { return getShape().size(); }

    /// The parts that this type has, in storage order.
    ::llvm::SmallVector<StoragePart> getStorageParts() const;
    ::mlir::RankedTensorType getStorageType(StoragePart part) const;
    ::llvm::SmallVector<::mlir::RankedTensorType> getStorageTypes() const;
  }];
  let hasCustomAssemblyFormat = 1;
  let genVerifyDecl = 1;
}

def Rocq_FloatTensor
    : Non0RankedTensorOf<[F32, F16, BF16]> {
  let summary = "tensor of f32, f16 or bf16";
  let cppType = "::mlir::RankedTensorType";
}

def Rocq_Operand : AnyTypeOf<
    [Rocq_QuantizedType, Non0RankedTensorOf<[F16, BF16]>],
    "quantized tensor, or tensor of f16 or bf16">;

def Rocq_TilingAttr : AttrDef<Rocq_Dialect, "Tiling"> {
  let mnemonic = "tiling";
  let summary = "how a matmul or attention is divided among workgroups and waves";
  let description = [{
    ```mlir
    #rocq.tiling<block = [128, 128, 64], waves = [2, 2], stages = 2>
    ```

    | Field | Meaning |
    |---|---|
    | `block` | A workgroup's tile of M and N, and its step along K. |
    | `waves` | How its waves divide M and N. |
    | `stages` | The steps along K that are in flight at once. |
    | `split_k` | The workgroups that share one tile's K. Default 1. |
    | `band` | Tile rows in each band of the workgroup order. Default 0, for none. |
    | `workgroups` | So many persistent workgroups take the tiles in turn, and load the next while they store the last. Default 0, for a workgroup to each tile. |
    | `max_rows` | In an array of variants, the largest M that this one runs for. Default 0, for no limit. |
  }];
  let parameters = (ins "int64_t":$blockM, "int64_t":$blockN, "int64_t":$blockK,
                        "int64_t":$wavesM, "int64_t":$wavesN, "int64_t":$stages,
                        DefaultValuedParameter<"int64_t", "1">:$split_k,
                        DefaultValuedParameter<"int64_t", "0">:$band,
                        DefaultValuedParameter<"int64_t", "0">:$max_rows,
                        DefaultValuedParameter<"int64_t", "0">:$workgroups);
  let assemblyFormat = [{
    `<` `block` `=` ` ` `[` $blockM `,` $blockN `,` $blockK `]` `,`
    `waves` `=` ` ` `[` $wavesM `,` $wavesN `]` `,`
    struct($stages, $split_k, $band, $workgroups, $max_rows) `>`
  }];
  let genVerifyDecl = 1;
}

def Rocq_Tilings : AnyAttrOf<
    [Rocq_TilingAttr, TypedArrayAttrBase<Rocq_TilingAttr, "tilings">],
    "#rocq.tiling, or an array of them">;

def Rocq_ScaleRuleAttr : AttrDef<Rocq_Dialect, "ScaleRule"> {
  let mnemonic = "rule";
  let summary = "how a block's E8M0 scale is chosen";
  let description = [{ One of `even`, `floor`, `ceil` and `rceil`. }];
  let parameters = (ins "::rocq::ScaleRule":$value);
  let returnType = "::rocq::ScaleRule";
  let convertFromStorage = "$_self.getValue()";
  let constBuilderCall =
      "::rocq::ScaleRuleAttr::get($_builder.getContext(), $0)";
  let assemblyFormat = "`<` custom<Rule>($value) `>`";
}

#endif // ROCQ_DIALECT_ROCQ_IR_ROCQBASE_TD
