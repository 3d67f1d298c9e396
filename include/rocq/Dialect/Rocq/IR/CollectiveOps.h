//===- CollectiveOps.h - Ops across the ranks of a node ---------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_DIALECT_ROCQ_IR_COLLECTIVEOPS_H
#define ROCQ_DIALECT_ROCQ_IR_COLLECTIVEOPS_H

#include "rocq/Dialect/Rocq/IR/RocqOps.h"
#include "rocq/Planning/Collective.h"

#include "mlir/Interfaces/InferTypeOpInterface.h"

#include "rocq/Dialect/Rocq/IR/CollectiveInterfaces.h.inc"

#define GET_OP_CLASSES
#include "rocq/Dialect/Rocq/IR/CollectiveOps.h.inc"

#endif // ROCQ_DIALECT_ROCQ_IR_COLLECTIVEOPS_H
