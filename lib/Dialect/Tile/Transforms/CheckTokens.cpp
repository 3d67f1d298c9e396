//===- CheckTokens.cpp - Every copy is awaited in time --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/Tile/Analysis/ControlFlow.h"
#include "Dialect/Tile/Analysis/Ranges.h"
#include "Dialect/Tile/Transforms/Tokens.h"
#include "rocq/Dialect/Tile/IR/TileOps.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace rocq;
using namespace rocq::tile;

/// Where `token` ends unused, or null if it reaches an await.
static Value findLoss(Value token, SmallPtrSetImpl<Value> &path) {
  if (!path.insert(token).second)
    return {};
  Value loss = token;
  for (OpOperand &use : token.getUses()) {
    Operation *user = use.getOwner();
    Forwarding next(use);
    if (isa<AwaitOp>(user))
      loss = {};
    else if (isa<scf::ForOp>(user))
      loss = findLoss(next.argument, path);
    else if (!(loss = findLoss(next ? next.result : user->getResult(0), path)))
      loss = next.argument ? findLoss(next.argument, path) : Value();
    if (!loss)
      break;
  }
  path.erase(token);
  return loss;
}

/// An access to `bytes` that is sure to come while `token` is in flight.
static Operation *findEarlyAccess(Value token, LdsBytes bytes, Ranges &ranges,
                                  SmallPtrSetImpl<Value> &seen) {
  if (!seen.insert(token).second)
    return nullptr;
  Block *block = token.getParentBlock();
  SmallPtrSet<Operation *, 2> users;
  for (Operation *user : token.getUsers())
    users.insert(block->findAncestorOpInBlock(*user));
  Operation *op = token.getDefiningOp();
  for (op = op ? op->getNextNode() : &block->front(); op && !users.contains(op);
       op = op->getNextNode())
    if (std::optional<LdsBytes> touched = ranges.getLdsBytes(op);
        touched && touched->overlaps(bytes))
      return op;

  if (!token.hasOneUse() || op != *token.user_begin())
    return nullptr;
  Forwarding forwarding(*token.use_begin());
  if (isa<scf::ForOp>(op))
    return findEarlyAccess(forwarding.argument, bytes, ranges, seen);
  for (Value next : forwarding.getValues())
    if (Operation *access = findEarlyAccess(next, bytes, ranges, seen))
      return access;
  return nullptr;
}

static LogicalResult checkCopy(LoadToLdsOp copy, Ranges &ranges) {
  if (!copy.getToken())
    return copy.emitOpError("has no token, so no wait for it can be counted");

  SmallPtrSet<Value, 8> tokens;
  if (Value loss = findLoss(copy.getToken(), tokens)) {
    InFlightDiagnostic error = copy.emitOpError(
        "is never awaited, so it could write to LDS that is in other use");
    if (loss != copy.getToken())
      error.attachNote(loss.getLoc())
          << "its token ends unused, as "
          << (isa<OpResult>(loss) ? "a result" : "an argument")
          << " of this op";
    return error;
  }

  std::optional<LdsBytes> bytes = ranges.getLdsBytes(copy);
  Operation *access =
      bytes ? findEarlyAccess(copy.getToken(), *bytes, ranges, tokens)
            : nullptr;
  if (!access)
    return success();
  InFlightDiagnostic error = access->emitOpError("touches bytes ")
                             << bytes->begin << " to " << bytes->end - 1
                             << " of LDS before the copy to them is awaited";
  error.attachNote(copy.getLoc()) << "the copy starts here";
  return error;
}

static bool hasTokens(Operation *op) {
  auto anyIsToken = [](TypeRange types) {
    return llvm::any_of(types, llvm::IsaPred<TokenType>);
  };
  for (Region &region : op->getRegions())
    for (Block &block : region)
      if (anyIsToken(block.getArgumentTypes()))
        return true;
  return anyIsToken(op->getOperandTypes()) || anyIsToken(op->getResultTypes());
}

LogicalResult tile::checkTokens(Operation *function) {
  SmallVector<LoadToLdsOp> copies;
  WalkResult walk =
      function->walk<WalkOrder::PreOrder>([&](Operation *op) -> WalkResult {
        if (isa<WaitCountOp>(op))
          return op->emitOpError("is counted already, and a rewrite since may "
                                 "have made it a race; await tokens instead");
        if (auto copy = dyn_cast<LoadToLdsOp>(op))
          copies.push_back(copy);
        else if (!isa<AwaitOp, NullTokenOp, arith::SelectOp, scf::ForOp,
                      scf::IfOp, scf::YieldOp>(op) &&
                 hasTokens(op))
          return op->emitOpError("cannot pass a token on; only scf.for, scf.if "
                                 "and arith.select can");
        return WalkResult::advance();
      });
  Ranges ranges(Ranges::Threads::First);
  return success(!walk.wasInterrupted() &&
                 llvm::all_of(copies, [&](LoadToLdsOp op) {
                   return succeeded(checkCopy(op, ranges));
                 }));
}
