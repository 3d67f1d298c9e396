//===- TileOps.h - The rocq_tile dialect ------------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_DIALECT_TILE_IR_TILEOPS_H
#define ROCQ_DIALECT_TILE_IR_TILEOPS_H

#include "rocq/Numerics/Format.h"
#include "rocq/Target/MatrixInstruction.h"

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

namespace rocq::tile {

/// An offset that lies outside every descriptor, even with a constant added.
constexpr uint32_t maskedOffset = 0x80000000;
constexpr int64_t maxDescriptorBytes = 0x7FFFFFFF;

/// On a `gpu.func`: the size of its LDS arena.
constexpr llvm::StringLiteral ldsBytesAttrName = "rocq_tile.lds_bytes";

/// What the ops' effects act on.
struct DeviceMemory : mlir::SideEffects::Resource::Base<DeviceMemory> {
  llvm::StringRef getName() final { return "DeviceMemory"; }
};
struct Lds : mlir::SideEffects::Resource::Base<Lds> {
  llvm::StringRef getName() final { return "Lds"; }
};
struct ActiveLanes : mlir::SideEffects::Resource::Base<ActiveLanes> {
  llvm::StringRef getName() final { return "ActiveLanes"; }
};
struct Schedule : mlir::SideEffects::Resource::Base<Schedule> {
  llvm::StringRef getName() final { return "Schedule"; }
};

bool isPointer(mlir::Type type, unsigned addressSpace);

/// The size of a type that one instruction can load or store, or else 0.
int getAccessBytes(mlir::Type type);

} // namespace rocq::tile

#include "rocq/Dialect/Tile/IR/TileDialect.h.inc"
#include "rocq/Dialect/Tile/IR/TileEnums.h.inc"

#define GET_ATTRDEF_CLASSES
#include "rocq/Dialect/Tile/IR/TileAttrs.h.inc"

#define GET_TYPEDEF_CLASSES
#include "rocq/Dialect/Tile/IR/TileTypes.h.inc"

#define GET_OP_CLASSES
#include "rocq/Dialect/Tile/IR/TileOps.h.inc"

#endif // ROCQ_DIALECT_TILE_IR_TILEOPS_H
