//===- BlockOps.h - The rocq_block dialect ----------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_DIALECT_BLOCK_IR_BLOCKOPS_H
#define ROCQ_DIALECT_BLOCK_IR_BLOCKOPS_H

#include "rocq/Dialect/Plan/IR/PlanOps.h"
#include "rocq/Dialect/Rocq/IR/RocqDialect.h"
#include "rocq/Layout/Layout.h"
#include "rocq/Numerics/Format.h"
#include "rocq/Target/MatrixInstruction.h"

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"
#include "mlir/Interfaces/ViewLikeInterface.h"

namespace rocq::block {

struct DeviceMemory : mlir::SideEffects::Resource::Base<DeviceMemory> {
  llvm::StringRef getName() final { return "DeviceMemory"; }
};

struct LdsMemory : mlir::SideEffects::Resource::Base<LdsMemory> {
  llvm::StringRef getName() final { return "Lds"; }
};

bool isTile(mlir::Type type);

/// The row (axis 0) or the column (axis 1) of an op that has a position.
template <typename Op>
mlir::OpFoldResult getIndex(Op op, int axis) {
  return mlir::getMixedValues(op.getStaticIndices(), op.getIndices(),
                              op.getContext())[axis];
}

} // namespace rocq::block

#include "rocq/Dialect/Block/IR/BlockDialect.h.inc"

#define GET_ATTRDEF_CLASSES
#include "rocq/Dialect/Block/IR/BlockAttrs.h.inc"

#define GET_TYPEDEF_CLASSES
#include "rocq/Dialect/Block/IR/BlockTypes.h.inc"

#define GET_OP_CLASSES
#include "rocq/Dialect/Block/IR/BlockOps.h.inc"

#endif // ROCQ_DIALECT_BLOCK_IR_BLOCKOPS_H
