//===- AttentionOps.h - Attention on whole tensors --------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_DIALECT_ROCQ_IR_ATTENTIONOPS_H
#define ROCQ_DIALECT_ROCQ_IR_ATTENTIONOPS_H

#include "rocq/Dialect/Rocq/IR/RocqOps.h"

#include "rocq/Dialect/Rocq/IR/AttentionInterfaces.h.inc"

#define GET_OP_CLASSES
#include "rocq/Dialect/Rocq/IR/AttentionOps.h.inc"

#endif // ROCQ_DIALECT_ROCQ_IR_ATTENTIONOPS_H
