//===- AssignBuffers.cpp - Lets workspaces share memory -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/Plan/Transforms/Schedule.h"
#include "rocq/Dialect/Plan/Transforms/Passes.h"

#include "llvm/ADT/MapVector.h"

#include <map>

namespace rocq::plan {
#define GEN_PASS_DEF_ASSIGNBUFFERSPASS
#include "rocq/Dialect/Plan/Transforms/Passes.h.inc"
} // namespace rocq::plan

using namespace mlir;
using namespace rocq::plan;

namespace {

struct Lifetime {
  /// The positions of the first and last launches that use the workspace.
  unsigned first = 0, last = 0;
  /// What all of those launches follow.
  Order::Clock begin;
  /// What a launch must follow to come after them all.
  Order::Clock end;

  bool precedes(const Lifetime &other) const {
    return llvm::all_of_zip(end, other.begin, std::less_equal<>());
  }
};

struct Slot {
  unsigned number;
  int64_t bytes;
  const Lifetime *tenant;
};

/// The slots whose tenants' launches have all been passed, by size.
using FreeSlots = std::multimap<int64_t, Slot>;

} // namespace

/// In order of first use.
static llvm::MapVector<WorkspaceOp, Lifetime> findLifetimes(ProgramOp program) {
  SmallVector<LaunchOp> launches = getLaunches(program);
  Order order(launches);
  llvm::MapVector<WorkspaceOp, Lifetime> lifetimes;
  for (auto [i, launch] : llvm::enumerate(launches)) {
    for (Value buffer : launch.getBuffers()) {
      auto workspace = buffer.getDefiningOp<WorkspaceOp>();
      if (!workspace || workspace.getZeroed() ||
          llvm::any_of(buffer.getUsers(), isCheck))
        continue;
      Lifetime &lifetime = lifetimes[workspace];
      if (lifetime.begin.empty())
        lifetime = {.first = static_cast<unsigned>(i),
                    .begin = order.getClock(i),
                    .end = Order::Clock(order.getStreamCount())};
      for (auto [begin, known] : llvm::zip(lifetime.begin, order.getClock(i)))
        begin = std::min(begin, known);
      lifetime.last = i;
      lifetime.end[launch.getStream()] = i + 1;
    }
  }
  return lifetimes;
}

/// The size with every dynamic dimension at a typical value. It only steers the
/// choice: a slot is as large as its largest tenant, whatever the shapes.
static int64_t estimateBytes(WorkspaceOp workspace) {
  SmallVector<AffineExpr> values(
      maxSymbols, getAffineConstantExpr(256, workspace.getContext()));
  auto bytes = dyn_cast<AffineConstantExpr>(
      workspace.getBytes().getValue().replaceSymbols(values));
  return bytes ? bytes.getValue() : 0;
}

/// The smallest slot that is large enough, or else the largest.
static FreeSlots::iterator findSlot(FreeSlots &slots, int64_t bytes,
                                    const Lifetime &lifetime) {
  // Trying no more than this each way keeps the pass near-linear.
  constexpr int attempts = 64;
  auto larger = slots.lower_bound(bytes), smaller = larger;
  for (int i = 0; i < attempts && larger != slots.end(); ++i, ++larger)
    if (larger->second.tenant->precedes(lifetime))
      return larger;
  for (int i = 0; i < attempts && smaller != slots.begin(); ++i)
    if ((--smaller)->second.tenant->precedes(lifetime))
      return smaller;
  return slots.end();
}

static void assignSlots(ProgramOp program) {
  FreeSlots free;
  std::multimap<unsigned, Slot> takenByLastUse;
  unsigned count = 0;
  for (auto &[workspace, lifetime] : findLifetimes(program)) {
    while (!takenByLastUse.empty() &&
           takenByLastUse.begin()->first < lifetime.first) {
      Slot slot = takenByLastUse.extract(takenByLastUse.begin()).mapped();
      free.emplace(slot.bytes, slot);
    }
    int64_t bytes = estimateBytes(workspace);
    auto found = findSlot(free, bytes, lifetime);
    Slot slot = found == free.end() ? Slot{.number = count++}
                                    : free.extract(found).mapped();
    workspace.setSlot(slot.number);
    takenByLastUse.emplace(
        lifetime.last,
        Slot{slot.number, std::max(slot.bytes, bytes), &lifetime});
  }
}

namespace {

struct AssignBuffers : rocq::plan::impl::AssignBuffersPassBase<AssignBuffers> {
  void runOnOperation() override {
    for (ProgramOp program : getOperation().getOps<ProgramOp>()) {
      for (Operation &op : llvm::make_early_inc_range(*program.getBody()))
        if (isa<ConstantOp, PreparedOp, WorkspaceOp>(op) && op.use_empty())
          op.erase();
      assignSlots(program);
    }
  }
};

} // namespace
