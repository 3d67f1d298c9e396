//===- BlockBase.td - The rocq_block dialect ---------------*- tablegen -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_DIALECT_BLOCK_IR_BLOCKBASE_TD
#define ROCQ_DIALECT_BLOCK_IR_BLOCKBASE_TD

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/OpBase.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Block_Dialect : Dialect {
  let name = "rocq_block";
  let cppNamespace = "::rocq::block";
  let summary = "What one workgroup of a kernel does";
  let description = [{
    These ops stand inside a `gpu.func`, among `arith`, `math` and `scf`. They
    work on tiles. A tile is a builtin tensor of rank 2 and static shape, which
    the lanes of a workgroup hold in registers; once layouts are assigned, its
    encoding says which lane holds what. Upstream's elementwise ops apply to
    tiles, whose elements have 1 to 8, 16, 32 or 64 bits. Every scalar that steers control flow or addresses memory is the
    same in all lanes.

    A quantized operand is several tiles: its codes, its scales, its zero
    points and its 2:4 indices. A tile with fewer rows or columns than the one
    that it goes with has an element for each block of that one.

    | Attribute | On | Meaning |
    |---|---|---|
    | `rocq_block.stages = 3` | an `scf.for` | `--rocq-block-pipeline` keeps so many of its steps in flight. |
    | `rocq_block.peel` | such a loop, if its steps are counted at compile time | Its last steps are unrolled, so that it loads nothing twice. |
    | `rocq_block.bounded` | such a loop | Its views end where it does, so it loads for steps past its last, and not the last again. |
    | `rocq_block.direct` | a loop | Its operands go from memory straight to registers, and not through LDS. |
    | `rocq_block.persistent` | an `scf.for` around such a loop | The last steps of each trip load for the first steps of the next. |
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect",
                           "::mlir::LLVM::LLVMDialect",
                           "::mlir::vector::VectorDialect",
                           "::rocq::RocqDialect",
                           "::rocq::plan::PlanDialect"];
  let useDefaultAttributePrinterParser = 1;
  let useDefaultTypePrinterParser = 1;
  let hasOperationAttrVerify = 1;
  let extraClassDeclaration = [{
    static constexpr ::llvm::StringLiteral stagesAttrName = "rocq_block.stages";
    static constexpr ::llvm::StringLiteral peelAttrName = "rocq_block.peel";
    static constexpr ::llvm::StringLiteral boundedAttrName = "rocq_block.bounded";
    static constexpr ::llvm::StringLiteral directAttrName = "rocq_block.direct";
    static constexpr ::llvm::StringLiteral persistentAttrName =
        "rocq_block.persistent";

  private:
    void registerTypesAndAttributes();

  public:
  }];
}

class Block_Op<string mnemonic, list<Trait> traits = []>
    : Op<Block_Dialect, mnemonic, traits>;

/// An op with a row and a column, each of which is a constant or an i32.
class Block_IndexedOp<string mnemonic, list<Trait> traits = []>
    : Block_Op<mnemonic, traits> {
  dag position = (ins Variadic<I32>:$indices,
      ConfinedAttr<DenseI64ArrayAttr, [DenseArrayCount<2>]>:$static_indices);
  string positionFormat =
      " `` custom<DynamicIndexList>($indices, $static_indices) ";
  let extraClassDeclaration = [{
    ::mlir::OpFoldResult getRow() { return getIndex(*this, 0); }
    ::mlir::OpFoldResult getColumn() { return getIndex(*this, 1); }
  }];
  let hasVerifier = 1;
}

def Block_LayoutAttr : AttrDef<Block_Dialect, "Layout"> {
  let mnemonic = "layout";
  let summary = "where each element of a tile is";
  let description = [{
    A linear layout. Each list gives a `[row, column]` for each bit of an index,
    and an element's coordinates are the exclusive or of those of the set bits.

    ```mlir
    #rocq_block.layout<register = [[0, 1], [0, 2]], lane = [[1, 0], [2, 0], [4, 0], [8, 0], [0, 4], [0, 8]], wave = [[0, 16]]>
    #rocq_block.layout<offset = [[0, 1], [1, 0], [2, 0]]>
    ```

    In the first, register 2 of lane 17 of wave 0 holds row 1, column 6. A
    basis of `[0, 0]` repeats the data. The second orders memory, where `offset`
    counts elements.

    A layout covers the largest powers of two that divide the sides of its
    tile. A tile of 96 rows is three such parts, one after the other.
  }];
  let parameters = (ins AttrParameter<"::rocq::Layout", "a linear layout",
                                      "const ::rocq::Layout &">:$value);
  let hasCustomAssemblyFormat = 1;
}

def Block_FormatAttr : AttrDef<Block_Dialect, "Format"> {
  let mnemonic = "format";
  let summary = "a format, as `!rocq.tensor` spells it";
  let description = [{ Example: `<mxfp4>`. }];
  let parameters = (ins "::rocq::Format":$value);
  let hasCustomAssemblyFormat = 1;
  let returnType = "::rocq::Format";
  let convertFromStorage = "$_self.getValue()";
  let constBuilderCall =
      "::rocq::block::FormatAttr::get($_builder.getContext(), $0)";
}

def Block_Tile : Type<CPred<"::rocq::block::isTile($_self)">,
    "tile: a static tensor of rank 2, with no layout or one that covers it",
    "::mlir::RankedTensorType">;

class Block_TileOf<list<Type> elements, string what>
    : Type<And<[Block_Tile.predicate, RankedTensorOf<elements>.predicate]>,
           "tile of " # what, "::mlir::RankedTensorType">;

def Block_ValueTile : Block_TileOf<[F32, F16, BF16], "f32, f16 or bf16">;
def Block_F32Tile : Block_TileOf<[F32], "f32">;
def Block_RangeTile : Block_TileOf<[I32], "i32">;
def Block_OffsetTile : Block_TileOf<[I32, I64], "i32 or i64">;
def Block_MaskTile : Block_TileOf<[I1], "i1">;
def Block_IndicesTile : Block_TileOf<[I<2>], "i2">;

def Block_ViewType : TypeDef<Block_Dialect, "View"> {
  let mnemonic = "view";
  let summary = "a matrix in device memory";
  let description = [{
    The shape is affine in the program's symbols, which the kernel has as
    arguments.

    ```mlir
    !rocq_block.view<[s0, 4096], bf16>
    !rocq_block.view<[s1, 128], f16, pitch = [1024]>
    !rocq_block.view<[s0, 128], f8E8M0FNU, panel = #rocq_block.layout<offset = [[16, 0], [32, 0], [1, 0], [2, 0], [4, 0], [8, 0], [0, 1], [0, 2]]>>
    ```

    Without a `panel` the matrix is row-major. Each row is a little-endian bit
    stream that starts at a whole byte, and an i1 takes a byte. `pitch` is the
    distance between rows in elements, if that is more than the columns.

    With one, the matrix is a row-major grid of panels, each ordered by that
    layout, and memory holds whole panels. Six-bit elements then lie in two
    planes, one after the other in each row of panels. They go in groups: the
    elements that a panel has of one row before it goes on to another, but at
    most 32. The first two thirds of a group's bytes are in a plane of four bits
    an element, and the rest in a plane of two.
  }];
  let parameters = (ins "::rocq::plan::SizesAttr":$shape,
      "::mlir::Type":$elementType,
      OptionalParameter<"::rocq::plan::SizeAttr">:$pitch,
      OptionalParameter<"LayoutAttr">:$panel);
  let builders = [TypeBuilderWithInferredContext<
      (ins "::mlir::AffineExpr":$rows, "::mlir::AffineExpr":$columns,
           "::mlir::Type":$element, CArg<"LayoutAttr", "{}">:$panel,
           CArg<"::mlir::AffineExpr", "{}">:$pitch)>];
  let hasCustomAssemblyFormat = 1;
  let genVerifyDecl = 1;
  let extraClassDeclaration = [{
    ::mlir::AffineExpr getRows() const { return getShape().getValues()[0]; }
    ::mlir::AffineExpr getColumns() const { return getShape().getValues()[1]; }
    /// A row-major matrix has panels of one element.
    int getPanelRows() const;
    int getPanelColumns() const;
    /// From one row of panels to the next.
    ::mlir::AffineExpr getStrideBytes() const;
    ::mlir::AffineExpr getBytes() const {
      return getRows().ceilDiv(getPanelRows()) * getStrideBytes();
    }
  }];
}

def Block_LdsType : TypeDef<Block_Dialect, "Lds"> {
  let mnemonic = "lds";
  let summary = "a tile's room in LDS";
  let description = [{
    The layout maps an `offset` to a row and a column. Six-bit elements lie in
    two planes, as in a view, and `low_plane` orders the plane of two bits.

    ```mlir
    !rocq_block.lds<2x4xf32, #rocq_block.layout<offset = [[0, 1], [0, 2], [1, 2]]>>
    ```
  }];
  let parameters = (ins "int64_t":$rows, "int64_t":$columns,
      "::mlir::Type":$elementType, "LayoutAttr":$layout,
      OptionalParameter<"LayoutAttr">:$lowPlane);
  let hasCustomAssemblyFormat = 1;
  let genVerifyDecl = 1;
}

def Block_TokenType : TypeDef<Block_Dialect, "Token"> {
  let mnemonic = "token";
  let summary = "a copy to LDS that is in flight";
}

/// The parts of a format that its blocks share, as optional operands.
def Block_BlockParts {
  dag operands = (ins Optional<Block_Tile>:$scales,
      Optional<Block_Tile>:$zero_points, Optional<Block_Tile>:$minimums,
      Optional<Block_Tile>:$super_scales, Optional<Block_Tile>:$super_minimums);
  string format = [{
    (`scale` `(` $scales^ `:` type($scales) `)`)?
    (`zero_point` `(` $zero_points^ `:` type($zero_points) `)`)?
    (`minimum` `(` $minimums^ `:` type($minimums) `)`)?
    (`super_scale` `(` $super_scales^ `:` type($super_scales) `)`)?
    (`super_minimum` `(` $super_minimums^ `:` type($super_minimums) `)`)?
  }];
  code declaration = [{
    /// The codes, and the parts that their blocks share.
    ::rocq::PartsOf<::mlir::Value> getParts() {
      return {getCodes(), getScales(), getZeroPoints(), getMinimums(),
              getSuperScales(), getSuperMinimums()};
    }
  }];
}

#endif // ROCQ_DIALECT_BLOCK_IR_BLOCKBASE_TD
