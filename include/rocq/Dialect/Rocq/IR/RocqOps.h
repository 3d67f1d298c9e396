//===- RocqOps.h - Ops on quantized tensors ---------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_DIALECT_ROCQ_IR_ROCQOPS_H
#define ROCQ_DIALECT_ROCQ_IR_ROCQOPS_H

#include "rocq/Dialect/Rocq/IR/RocqDialect.h"

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/Interfaces/ControlFlowInterfaces.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

#include "rocq/Dialect/Rocq/IR/RocqInterfaces.h.inc"

#define GET_OP_CLASSES
#include "rocq/Dialect/Rocq/IR/RocqOps.h.inc"

#endif // ROCQ_DIALECT_ROCQ_IR_ROCQOPS_H
