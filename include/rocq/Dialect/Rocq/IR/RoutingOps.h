//===- RoutingOps.h - Sending tokens to experts -----------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_DIALECT_ROCQ_IR_ROUTINGOPS_H
#define ROCQ_DIALECT_ROCQ_IR_ROUTINGOPS_H

#include "rocq/Dialect/Rocq/IR/RocqOps.h"

#define GET_OP_CLASSES
#include "rocq/Dialect/Rocq/IR/RoutingOps.h.inc"

namespace rocq {

/// The results of `rocq.sort_by_expert`, in order.
enum class Sorted : uint8_t { Counts, Tokens, Experts, Places, RowWeights };

/// The sort of which `tensor` is that result, also through a `rocq.fused`; or
/// null.
SortByExpertOp findSort(mlir::Value tensor, Sorted result);

} // namespace rocq

#endif // ROCQ_DIALECT_ROCQ_IR_ROUTINGOPS_H
