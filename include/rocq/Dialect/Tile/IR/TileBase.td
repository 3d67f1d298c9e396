//===- TileBase.td - The rocq_tile dialect -----------------*- tablegen -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_DIALECT_TILE_IR_TILEBASE_TD
#define ROCQ_DIALECT_TILE_IR_TILEBASE_TD

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/OpBase.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Tile_Dialect : Dialect {
  let name = "rocq_tile";
  let cppNamespace = "::rocq::tile";
  let summary = "What one lane of a kernel does";
  let description = [{
    These ops stand inside a `gpu.func`, among `arith`, `vector` and `scf`.
    They mean the same on every chip; `--convert-tile-to-gpu` picks the
    instructions.
  }];
  let dependentDialects = ["::mlir::LLVM::LLVMDialect"];
  let useDefaultAttributePrinterParser = 1;
}

class Tile_Op<string mnemonic, list<Trait> traits = []>
    : Op<Tile_Dialect, mnemonic, traits>;

class Tile_PointerIn<int space, string summary>
    : Type<CPred<"::rocq::tile::isPointer($_self, " # space # ")">, summary,
           "::mlir::LLVM::LLVMPointerType">,
      BuildableType<"::mlir::LLVM::LLVMPointerType::get($_builder.getContext(), "
                    # space # ")">;

def Tile_GlobalPointer : Tile_PointerIn<1, "pointer to device memory">;
def Tile_Descriptor : Tile_PointerIn<8, "buffer descriptor">;

def Tile_Bytes : Type<CPred<"::rocq::tile::getAccessBytes($_self) != 0">,
                      "number or vector of 1, 2, 4, 8, 12 or 16 bytes">;

def Tile_Dwords : FixedVectorOfRankAndType<[1], [I32]>;

def Tile_ElementAttr : AttrDef<Tile_Dialect, "Element"> {
  let mnemonic = "element";
  let summary = "the element of a format";
  let description = [{ Example: `<e2m1>`. }];
  let parameters = (ins "::rocq::Element":$value);
  let hasCustomAssemblyFormat = 1;
  let returnType = "::rocq::Element";
  let convertFromStorage = "$_self.getValue()";
  let constBuilderCall =
      "::rocq::tile::ElementAttr::get($_builder.getContext(), $0)";
}

#endif // ROCQ_DIALECT_TILE_IR_TILEBASE_TD
