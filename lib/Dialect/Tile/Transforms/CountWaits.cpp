//===- CountWaits.cpp - From tokens to counted waits ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Loads return in order, and the chip can only wait until at most n of them are
// in flight. A copy has then arrived if n loads were issued after it:
//
//     %a = load_to_lds      loads since %a
//     load                  -     goes with %a
//     sched_barrier         0     LLVM may swap loads up to here
//     %b = load_to_lds      1
//     load                  2     if it is certain
//     await %a              wait_count 2
//
// Where paths meet, the least count holds. Too low a count only waits for more.
// The loads between a copy and the next are of the same step, and are needed as
// soon. To wait for them too spares LLVM a wait for each.
//
//===----------------------------------------------------------------------===//

#include "Dialect/Tile/Analysis/CertainLoads.h"
#include "Dialect/Tile/Transforms/Tokens.h"
#include "rocq/Dialect/Tile/IR/TileOps.h"
#include "rocq/Dialect/Tile/Transforms/Passes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Interfaces/FunctionInterfaces.h"

namespace rocq::tile {
#define GEN_PASS_DEF_COUNTWAITSPASS
#include "rocq/Dialect/Tile/Transforms/Passes.h.inc"
} // namespace rocq::tile

using namespace mlir;
using namespace rocq;
using namespace rocq::tile;

/// The count of a copy that later loads may still overtake.
constexpr int unordered = -1;
/// The count of a token that stands for no copy.
constexpr int noCopy = INT_MAX;

static bool isToken(Value value) { return isa<TokenType>(value.getType()); }

namespace {
/// For each token, the loads that have certainly been issued since its copy.
class Counts {
public:
  int get(Value token) const { return counts.lookup_or(token, unordered); }
  void set(Value token, int count) { counts[token] = count; }

  void order() {
    for (auto &[token, count] : counts)
      count = std::max(count, 0);
  }
  void addLoad(bool isCopy) {
    // A token's count starts with the next copy.
    for (auto &[token, count] : counts)
      if (count >= (isCopy ? 0 : 1) && count < WaitCountOp::maxCount)
        ++count;
  }

  /// The counts after control flow has passed `from` on as `to`.
  Counts forward(ValueRange from, ValueRange to) const {
    Counts next = *this;
    for (auto [source, target] : llvm::zip_equal(from, to))
      if (isToken(source))
        next.set(target, get(source));
    return next;
  }

  /// Takes in another path to the same point. Returns whether a count fell.
  bool meet(const Counts &other) {
    bool fell = false;
    for (auto &[token, count] : counts)
      if (int lower = other.counts.lookup_or(token, noCopy); lower < count) {
        count = lower;
        fell = true;
      }
    return fell;
  }

private:
  DenseMap<Value, int> counts;
};

struct Counter {
  void walk(Block &block, Counts &counts);
  void walk(Operation *op, Counts &counts);
  Counts walkLoop(scf::ForOp loop, const Counts &before);
  Counts walkArm(Region &arm, Counts counts);

  DenseSet<Operation *> certainLoads;
  DenseMap<AwaitOp, int> pending;
};
} // namespace

Counts Counter::walkLoop(scf::ForOp loop, const Counts &before) {
  Counts top = before.forward(loop.getInitArgs(), loop.getRegionIterArgs());
  Counts bottom;
  do {
    bottom = top;
    walk(*loop.getBody(), bottom);
  } while (top.meet(
      bottom.forward(loop.getYieldedValues(), loop.getRegionIterArgs())));

  Counts after = bottom.forward(loop.getYieldedValues(), loop.getResults());
  if (!isAlwaysEntered(loop))
    after.meet(before.forward(loop.getInitArgs(), loop.getResults()));
  return after;
}

Counts Counter::walkArm(Region &arm, Counts counts) {
  if (arm.empty())
    return counts;
  walk(arm.front(), counts);
  return counts.forward(arm.front().getTerminator()->getOperands(),
                        arm.getParentOp()->getResults());
}

void Counter::walk(Operation *op, Counts &counts) {
  if (certainLoads.contains(op))
    counts.addLoad(isa<LoadToLdsOp>(op));
  if (ordersLoads(op))
    counts.order();

  auto getLeast = [&](ValueRange tokens) {
    int least = noCopy;
    for (Value token : tokens)
      least = std::min(least, counts.get(token));
    return least;
  };
  if (auto copy = dyn_cast<LoadToLdsOp>(op)) {
    counts.set(copy.getToken(), unordered);
  } else if (auto null = dyn_cast<NullTokenOp>(op)) {
    counts.set(null, noCopy);
  } else if (auto await = dyn_cast<AwaitOp>(op)) {
    pending[await] = std::max(getLeast(await.getTokens()), 0);
  } else if (isa<arith::SelectOp>(op) && isToken(op->getResult(0))) {
    counts.set(op->getResult(0), getLeast(op->getOperands().drop_front()));
  } else if (auto loop = dyn_cast<scf::ForOp>(op)) {
    counts = walkLoop(loop, counts);
  } else if (auto branch = dyn_cast<scf::IfOp>(op)) {
    Counts otherwise = walkArm(branch.getElseRegion(), counts);
    counts = walkArm(branch.getThenRegion(), counts);
    counts.meet(otherwise);
  } else {
    // Any other block may run at any time from here on, or never.
    for (Region &region : op->getRegions())
      for (Block &block : region) {
        Counts inside = counts;
        walk(block, inside);
      }
  }
}

void Counter::walk(Block &block, Counts &counts) {
  for (Operation &op : block)
    walk(&op, counts);
}

/// The innermost block around `await` that no path enters twice from outside.
static Block *getReachedBlock(AwaitOp await) {
  Block *reached = await->getBlock();
  for (Operation *op = await; !isa<FunctionOpInterface>(op->getParentOp());
       op = op->getParentOp())
    if (!isa<scf::IfOp>(op->getParentOp()))
      reached = op->getBlock();
  return reached;
}

static BitVector findTokens(ValueRange values) {
  BitVector found;
  for (Value value : values)
    found.push_back(isToken(value));
  return found;
}

static void removeTokens(Operation *function) {
  SmallVector<Operation *> sources;
  function->walk([&](Operation *op) {
    if (llvm::any_of(op->getOperands(), isToken))
      op->eraseOperands(findTokens(op->getOperands()));
    if (llvm::any_of(op->getResults(), isToken))
      sources.push_back(op);
  });
  IRRewriter rewriter(function->getContext());
  for (Operation *op : sources) {
    if (auto loop = dyn_cast<scf::ForOp>(op))
      loop.getBody()->eraseArguments(isToken);
    if (isa<NullTokenOp, arith::SelectOp>(op))
      op->erase();
    else
      rewriter.eraseOpResults(op, findTokens(op->getResults()));
  }
}

LogicalResult tile::countWaits(Operation *function) {
  if (failed(checkTokens(function)))
    return failure();
  // A load that only a loop or a branch needs is certain for the waits in it.
  llvm::MapVector<Block *, SmallVector<AwaitOp>> awaits;
  function->walk(
      [&](AwaitOp op) { awaits[getReachedBlock(op)].push_back(op); });

  SmallVector<std::pair<AwaitOp, int>> waits;
  for (auto &[reached, ops] : awaits) {
    Counter counter;
    counter.certainLoads = findCertainLoads(function, reached);
    Counts counts;
    counter.walk(function, counts);
    for (AwaitOp await : ops)
      waits.emplace_back(await, counter.pending.at(await));
  }
  for (auto [await, pending] : waits) {
    OpBuilder builder(await);
    if (pending != noCopy)
      WaitCountOp::create(builder, await.getLoc(), pending);
    await.erase();
  }
  removeTokens(function);
  return success();
}

namespace {
struct CountWaits : tile::impl::CountWaitsPassBase<CountWaits> {
  void runOnOperation() override {
    getOperation()->walk<WalkOrder::PreOrder>(
        [&](FunctionOpInterface function) {
          if (failed(countWaits(function)))
            signalPassFailure();
          return WalkResult::skip();
        });
  }
};
} // namespace
