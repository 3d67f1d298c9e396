//===- CheckOps.h - What a call is held to ----------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_DIALECT_ROCQ_IR_CHECKOPS_H
#define ROCQ_DIALECT_ROCQ_IR_CHECKOPS_H

#include "rocq/Dialect/Rocq/IR/RocqOps.h"

#include "rocq/Dialect/Rocq/IR/CheckEnums.h.inc"

#define GET_OP_CLASSES
#include "rocq/Dialect/Rocq/IR/CheckOps.h.inc"

namespace rocq {

/// On an op whose computed indices have a check, so that a printed stage that
/// is compiled again gets no second one.
constexpr llvm::StringLiteral checkedAttrName = "rocq.checked";

/// Names `op` in an error at a call, as in "layer.mlir:3:8: 'arith.addf'". The
/// file's folder is left out, so that a code object does not depend on it.
std::string describeOrigin(mlir::Operation *op);

} // namespace rocq

#endif // ROCQ_DIALECT_ROCQ_IR_CHECKOPS_H
