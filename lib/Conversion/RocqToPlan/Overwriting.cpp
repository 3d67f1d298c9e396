//===- Overwriting.cpp - When an op may work in place ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/RocqToPlan/Overwriting.h"

#include "Dialect/Rocq/IR/Sizes.h"
#include "Dialect/Rocq/Transforms/Positions.h"
#include "rocq/Dialect/Rocq/IR/AttentionOps.h"
#include "rocq/Dialect/Rocq/IR/ScatterOps.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace rocq;

/// The tensors that share memory with `tensor` through views.
static SetVector<Value> findAliases(Value tensor) {
  SetVector<Value> aliases;
  aliases.insert(tensor);
  auto addView = [&](Operation *op) {
    if (!op || !isView(op))
      return;
    aliases.insert_range(op->getResults());
    for (Value operand : op->getOperands())
      if (isTensor(operand.getType()))
        aliases.insert(operand);
  };
  size_t visited = 0;
  while (visited < aliases.size()) {
    Value alias = aliases[visited++];
    addView(alias.getDefiningOp());
    llvm::for_each(alias.getUsers(), addView);
  }
  return aliases;
}

/// The op of the function's body that holds `op`.
static Operation *getOutermost(Operation *op) {
  return op->getParentOfType<func::FuncOp>().front().findAncestorOpInBlock(*op);
}

bool rocq::isLastUse(OpOperand &use) {
  Operation *kernel = getOutermost(use.getOwner());
  for (Value alias : findAliases(use.get()))
    for (OpOperand &other : alias.getUses()) {
      Operation *user = other.getOwner();
      if (&other == &use || isView(user) || isa<tensor::DimOp>(user))
        continue;
      // A check may look after the last launch, and a number is read by each
      // kernel that uses it.
      Operation *outermost = getOutermost(user);
      if (!isa<FusedOp>(outermost) || !outermost->isBeforeInBlock(kernel))
        return false;
    }
  return true;
}

static bool isCache(OpOperand &use) {
  if (auto scatter = dyn_cast<ScatterOp>(use.getOwner()))
    return llvm::is_contained(scatter.getDestinationsMutable(), use);
  auto attention = dyn_cast<PagedAttentionOp>(use.getOwner());
  return attention && (use == attention.getKeyMutable() ||
                       use == attention.getValueMutable());
}

LogicalResult rocq::verifyStridedUses(Value tensor) {
  for (OpOperand &use : tensor.getUses()) {
    Operation *user = use.getOwner();
    if (!isCache(use) && !isa<tensor::DimOp, func::ReturnOp>(user))
      return user->emitOpError(
          "cannot take a tensor with a 'rocq.stride' there");
  }
  return success();
}
