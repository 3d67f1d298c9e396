//===- Interleave.cpp - Fill the gaps between matrix instructions ---------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/Tile/Transforms/Phases.h"
#include "rocq/Dialect/Tile/Transforms/Passes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace rocq::tile {
#define GEN_PASS_DEF_INTERLEAVEPASS
#include "rocq/Dialect/Tile/Transforms/Passes.h.inc"
} // namespace rocq::tile

using namespace mlir;
using namespace rocq::tile;

/// The instructions that an op is expected to become.
static int countInstructions(Operation *op) {
  if (isa_and_present<vector::VectorDialect>(op->getDialect()) ||
      isa<arith::ConstantOp, arith::BitcastOp, arith::ExtUIOp, arith::TruncIOp,
          OpaqueCopyOp>(op))
    return 0;
  // This folds into a v_fma_mix_f32.
  if (isa<arith::ExtFOp>(op) && op->getOperand(0).getType().isF16())
    return 0;
  // These fold into an and-or, and into the offset of an access to LDS.
  if (isa<arith::OrIOp>(op) && op->getOperand(0).getDefiningOp<arith::AndIOp>())
    return 0;
  if (isa<arith::AddIOp, arith::SubIOp, arith::XOrIOp>(op))
    return 0;
  // With the wait that comes before them.
  if (isa<BarrierOp, LdsWriteOp>(op))
    return 2;
  return 1;
}

/// Orders each stretch of arithmetic by the length of its chains, so that an
/// instruction does not stand right behind the one whose result it needs.
static void separateChains(MutableArrayRef<Operation *> ops) {
  while (!ops.empty()) {
    MutableArrayRef<Operation *> stretch = ops.take_while(isPure);
    DenseMap<Operation *, std::pair<int, int>> ranks;
    for (auto [index, op] : enumerate(stretch)) {
      int level = 0;
      for (Value operand : op->getOperands())
        level = std::max(level, ranks.lookup(operand.getDefiningOp()).first);
      ranks[op] = {level + countInstructions(op), index};
    }
    sort(stretch,
         [&](Operation *a, Operation *b) { return ranks.at(a) < ranks.at(b); });
    ops = ops.drop_front(std::max<size_t>(stretch.size(), 1));
  }
}

static void interleave(ArrayRef<Operation *> phase, Operation *end) {
  SmallVector<MmaOp> matrix;
  SmallVector<Operation *> others;
  DenseSet<Operation *> members(phase.begin(), phase.end());
  for (Operation *op : phase) {
    auto mma = dyn_cast<MmaOp>(op);
    if (!mma) {
      others.push_back(op);
    } else if (any_of(op->getUsers(), [&](Operation *user) {
                 return !isa<MmaOp>(user) && members.contains(user);
               })) {
      return;
    } else {
      matrix.push_back(mma);
    }
  }
  if (matrix.empty())
    return;
  // A pure op can go ahead of its turn, but an access cannot.
  DenseSet<Operation *> needed(matrix.begin(), matrix.end());
  for (Operation *op : reverse(phase)) {
    if (!needed.contains(op))
      continue;
    if (!isa<MmaOp>(op) && !isPure(op))
      return;
    for (Value operand : op->getOperands())
      needed.insert(operand.getDefiningOp());
  }

  auto place = [&](auto &self, Operation *op) -> void {
    if (!members.erase(op))
      return;
    for (Value operand : op->getOperands())
      self(self, operand.getDefiningOp());
    op->moveBefore(end);
  };
  llvm::erase_if(others, [&](Operation *op) { return needed.contains(op); });
  separateChains(others);
  int remaining = 0, urgent = 0;
  for (Operation *op : others) {
    remaining += countInstructions(op);
    if (isa<LdsReadOp>(op))
      urgent = remaining;
  }

  OpBuilder builder(end);
  ArrayRef<Operation *> waiting = others;
  int total = remaining;
  // A phase has few of the large instructions, and each has room for more.
  int pace = matrix.front().getRow().m > rocq::fragmentRows ? 4 : 1;
  for (auto [index, mma] : enumerate(matrix)) {
    place(place, mma);
    // The last gap also holds the next phase's waits, or the loop's branch.
    // Where the others are crowded, it must take its share too.
    bool isCrowded =
        matrix.size() > 2 && std::cmp_greater(total, 2 * matrix.size());
    int gaps = std::max<int>(matrix.size() - !isCrowded, 1);
    int due = std::max<int>(llvm::divideCeil(total * (index + 1), gaps),
                            std::min<int>(urgent, (index + 1) * pace));
    bool isLast = index + 1 == matrix.size();
    if (waiting.empty() || (!isLast && total - remaining >= due))
      continue;
    SchedBarrierOp::create(builder, end->getLoc());
    while (!waiting.empty() && (isLast || total - remaining < due ||
                                (isa<arith::OrIOp>(waiting.front()) &&
                                 !countInstructions(waiting.front())))) {
      remaining -= countInstructions(waiting.front());
      place(place, waiting.consume_front());
    }
    if (!isLast)
      SchedBarrierOp::create(builder, end->getLoc());
  }
}

namespace {
struct Interleave : rocq::tile::impl::InterleavePassBase<Interleave> {
  void runOnOperation() override {
    for (const Phase &phase : getPhases(getOperation()))
      interleave(phase.ops, phase.end);
  }
};
} // namespace
