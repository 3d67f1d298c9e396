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
    instructions. Each op declares its effects, so upstream's CSE, LICM and
    removal of dead code are safe on a kernel.
  }];
  let dependentDialects = ["::mlir::LLVM::LLVMDialect"];
  let useDefaultAttributePrinterParser = 1;
  let useDefaultTypePrinterParser = 1;
}

class Tile_Op<string mnemonic, list<Trait> traits = []>
    : Op<Tile_Dialect, mnemonic, traits>;

def Tile_DeviceMemory : Resource<"::rocq::tile::DeviceMemory">;
def Tile_Lds : Resource<"::rocq::tile::Lds">;
def Tile_ActiveLanes : Resource<"::rocq::tile::ActiveLanes">;
def Tile_Schedule : Resource<"::rocq::tile::Schedule">;

// No access may cross the op.
defvar Tile_Synchronizes = MemoryEffects<[
    MemRead<Tile_DeviceMemory>, MemWrite<Tile_DeviceMemory>,
    MemRead<Tile_Lds>, MemWrite<Tile_Lds>]>;

// The op needs other lanes, so it may not move to where they are inactive.
defvar Tile_Convergent = MemoryEffects<[MemRead<Tile_ActiveLanes>]>;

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

def Tile_InstructionAttr : AttrDef<Tile_Dialect, "Instruction"> {
  let mnemonic = "instruction";
  let summary = "a matrix instruction, and the types of its A and B";
  let description = [{
    [Support](support.md) lists the instructions.
    Example: `<v_mfma_scale_f32_16x16x128_f8f6f4, fp4, fp6>`.
  }];
  let parameters = (ins "const ::rocq::MatrixInstruction *":$row,
                        "::rocq::MatrixType":$aType, "::rocq::MatrixType":$bType);
  let hasCustomAssemblyFormat = 1;
  let genVerifyDecl = 1;
  let extraClassDeclaration = [{
    std::string getMnemonicOfTypes() const {
      return getRow()->getMnemonic(getAType(), getBType());
    }
  }];
}

def Tile_Token : TypeDef<Tile_Dialect, "Token"> {
  let mnemonic = "token";
  let summary = "token of a copy to LDS";
  let description = [{
    It takes no register. `scf.for`, `scf.if` and `arith.select` may pass it on.
  }];
}

#endif // ROCQ_DIALECT_TILE_IR_TILEBASE_TD
