//===- ScatterOps.h - Writing into a tensor ---------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_DIALECT_ROCQ_IR_SCATTEROPS_H
#define ROCQ_DIALECT_ROCQ_IR_SCATTEROPS_H

#include "rocq/Dialect/Rocq/IR/RocqOps.h"

#define GET_OP_CLASSES
#include "rocq/Dialect/Rocq/IR/ScatterOps.h.inc"

#endif // ROCQ_DIALECT_ROCQ_IR_SCATTEROPS_H
