//===- Spread.cpp - Deal work out over the phases before its use ----------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A pipelined step starts all its work for later steps in its first phase.
// With four phases, six loads and four fragments to widen, it becomes:
//
//     before                          after
//     reads L L L L L L W W W W mmas  reads L L W mmas
//     reads mmas                      reads L L W mmas
//     reads mmas                      reads L L W mmas
//     barrier reads mmas              barrier reads W mmas
//
// What is dealt out are tasks: accesses to memory, and the ends of chains of
// arithmetic. Other arithmetic goes with the first task that needs it.
//
//===----------------------------------------------------------------------===//

#include "Dialect/Tile/Analysis/ControlFlow.h"
#include "Dialect/Tile/Analysis/Ranges.h"
#include "Dialect/Tile/Transforms/Phases.h"
#include "rocq/Dialect/Tile/Transforms/Passes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/ROCDLDialect.h"

namespace rocq::tile {
#define GEN_PASS_DEF_SPREADPASS
#include "rocq/Dialect/Tile/Transforms/Passes.h.inc"
} // namespace rocq::tile

using namespace mlir;
using namespace rocq::tile;

static bool isAccess(Operation *op) {
  return isa<LoadOp, LoadToLdsOp, LdsWriteOp>(op);
}

/// Whether no access may be moved past `op`.
static bool stopsAccesses(Operation *op) {
  return !isAccess(op) &&
         !isa<MmaOp, LdsReadOp, ShuffleXorOp, ROCDL::ReadfirstlaneOp>(op) &&
         !isMemoryEffectFree(op);
}

//===----------------------------------------------------------------------===//
// Registers that stage data for LDS
//===----------------------------------------------------------------------===//

static bool isWrittenToLds(Value loaded) {
  llvm::SmallSetVector<Value, 8> names;
  names.insert(loaded);
  for (size_t index = 0; index < names.size(); ++index)
    for (OpOperand &use : names[index].getUses()) {
      auto write = dyn_cast<LdsWriteOp>(use.getOwner());
      if (write && &use == &write.getValueMutable())
        return true;
      names.insert_range(Forwarding(use).getValues());
    }
  return false;
}

/// Puts each `lds_write` right before the load that refills its registers, so
/// that the load can take the same ones.
static void pairRefills(Phase &phase) {
  SmallVector<Operation *> writes, refills;
  for (Operation *op : phase.ops) {
    if (isa<LdsWriteOp>(op) && refills.empty())
      writes.push_back(op);
    else if (writes.size() == refills.size())
      continue;
    else if (isa<LoadOp>(op) && isWrittenToLds(op->getResult(0)))
      refills.push_back(op);
    else if (isa<LdsReadOp, LdsWriteOp, LoadToLdsOp>(op) || stopsAccesses(op))
      return;
  }
  if (writes.empty() || writes.size() != refills.size())
    return;
  for (auto [write, refill] : zip(writes, refills))
    write->moveBefore(refill);
  phase = Phase(phase.end);
}

static bool isRefill(Operation *op) {
  return isa<LoadOp>(op) && isa_and_present<LdsWriteOp>(op->getPrevNode()) &&
         isWrittenToLds(op->getResult(0));
}

//===----------------------------------------------------------------------===//
// Loads beside copies to LDS
//===----------------------------------------------------------------------===//

/// Whether `op` loads from memory that nothing writes while the kernel runs.
static bool loadsConstant(Operation *op) {
  auto load = dyn_cast<LoadOp>(op);
  auto descriptor =
      load ? load.getDescriptor().getDefiningOp<DescriptorOp>() : nullptr;
  auto base =
      descriptor ? dyn_cast<BlockArgument>(descriptor.getBase()) : nullptr;
  auto kernel =
      base ? dyn_cast<gpu::GPUFuncOp>(base.getOwner()->getParentOp()) : nullptr;
  return kernel && kernel.getArgAttr(base.getArgNumber(),
                                     LLVM::LLVMDialect::getNoAliasAttrName());
}

/// A compute unit queues few accesses, whatever their size. So narrow loads in
/// a row would stall a wave, and then leave memory with little to do.
static void mixNarrowLoads(Phase &phase) {
  SmallVector<Operation *> wide, narrow;
  Operation *last = nullptr;
  for (Operation *op : phase.ops) {
    if (!isAccess(op))
      continue;
    if (!isa<LoadToLdsOp>(op) && !loadsConstant(op))
      return;
    bool isNarrow =
        isa<LoadOp>(op) && getAccessBytes(op->getResult(0).getType()) <= 4;
    (isNarrow ? narrow : wide).push_back(last = op);
  }
  if (llvm::none_of(wide, llvm::IsaPred<LoadToLdsOp>) || narrow.empty())
    return;
  Operation *point = last->getNextNode();
  SetVector<Operation *> users;
  for (Operation *op = wide.front()->isBeforeInBlock(narrow.front())
                           ? wide.front()
                           : narrow.front();
       op != point; op = op->getNextNode()) {
    if (stopsAccesses(op) || isa<LdsReadOp, MmaOp>(op))
      return;
    if (llvm::any_of(op->getOperands(), [&](Value operand) {
          Operation *source = operand.getDefiningOp();
          return is_contained(wide, source) || is_contained(narrow, source) ||
                 users.contains(source);
        }))
      users.insert(op);
  }
  if (llvm::any_of(users, isAccess))
    return;

  size_t placed = 0;
  for (auto [index, op] : enumerate(wide)) {
    op->moveBefore(point);
    for (; placed * wide.size() < (index + 1) * narrow.size(); ++placed)
      narrow[placed]->moveBefore(point);
  }
  for (Operation *user : users)
    user->moveBefore(point);
  phase = Phase(phase.end);
}

//===----------------------------------------------------------------------===//
// Spreading
//===----------------------------------------------------------------------===//

namespace {
/// Where an op stands and goes, in phases from the first of its run.
struct Place {
  int home;
  bool canMove;
  /// The last phase that it could go to.
  int deadline = home;
  /// The latest phase to which an access that it needs has gone.
  int earliest = home;
  int target = home;
  bool servesAccess = false;

  bool canWait() const { return deadline > home; }
};

/// Spreads a run of phases that follow each other, and all have an mma.
class Spreader {
public:
  Spreader(ArrayRef<Phase> phases, Ranges &ranges);
  void run();

private:
  Place *find(Operation *op) {
    auto found = places.find(op);
    return found == places.end() ? nullptr : &found->second;
  }
  void findDeadlines();
  int getDeadline(LdsWriteOp write, int deadline);
  void dealAccesses(int home);
  void dealArithmetic(int home);
  void followUsers();
  Operation *findArrivalPoint(int phase);

  ArrayRef<Phase> phases;
  Ranges &ranges;
  SmallVector<Operation *> ops, reads;
  DenseMap<Operation *, Place> places;
};
} // namespace

Spreader::Spreader(ArrayRef<Phase> phases, Ranges &ranges)
    : phases(phases), ranges(ranges) {
  for (auto [home, phase] : enumerate(phases)) {
    // To put off what follows an mma would keep its results in registers.
    DenseSet<Operation *> followsMma;
    if (home > 0)
      followsMma.insert_range(
          llvm::make_filter_range(phases[home - 1].ops, llvm::IsaPred<MmaOp>));
    for (Operation *op : phase.ops) {
      if (isa<MmaOp>(op) || llvm::any_of(op->getOperands(), [&](Value operand) {
            return followsMma.contains(operand.getDefiningOp());
          }))
        followsMma.insert(op);
      bool canMove = (isAccess(op) || isPure(op)) && !followsMma.contains(op);
      places.try_emplace(op, Place{int(home), canMove});
      ops.push_back(op);
      if (isa<LdsReadOp>(op))
        reads.push_back(op);
    }
  }
}

/// A wave may read back what it wrote without a barrier.
int Spreader::getDeadline(LdsWriteOp write, int deadline) {
  for (Operation *read : reads)
    if (int phase = find(read)->home;
        phase <= deadline && write->isBeforeInBlock(read) &&
        ranges.getLdsBytes(write)->overlaps(*ranges.getLdsBytes(read)))
      return phase - 1;
  return deadline;
}

void Spreader::findDeadlines() {
  // The next op that an access may not overtake.
  const Place *next = nullptr, *nextAccess = nullptr;
  bool hasCopies = llvm::any_of(ops, llvm::IsaPred<LoadToLdsOp>);
  for (Operation *op : reverse(ops)) {
    Place &place = *find(op);
    int deadline = phases.size() - 1;
    for (Operation *user : op->getUsers())
      if (const Place *use = find(user))
        deadline =
            std::min(deadline, use->canWait() ? use->deadline : use->home - 1);
    // Beside copies, loads lead by so much that they can pass a barrier too.
    const Place *limit = hasCopies && loadsConstant(op) ? nextAccess : next;
    if (isAccess(op) && limit)
      deadline =
          std::min(deadline, limit->home == place.home ? limit->deadline
                                                       : limit->home - 1);
    if (auto write = dyn_cast<LdsWriteOp>(op))
      deadline = getDeadline(write, deadline);
    if (place.canMove)
      place.deadline = std::max(deadline, place.home);
    if (isAccess(op) || stopsAccesses(op))
      next = &place;
    if (isAccess(op))
      nextAccess = &place;
  }
}

/// Shares are rounded up, as a load is better early.
void Spreader::dealAccesses(int home) {
  auto accesses = llvm::filter_to_vector(phases[home].ops, isAccess);
  int tasks = accesses.size() - count_if(accesses, isRefill), task = -1;
  for (Operation *op : accesses) {
    task += !isRefill(op);
    Place &place = *find(op);
    int span = find(accesses.back())->deadline - home + 1;
    place.target = std::min(home + task * span / tasks, place.deadline);
    place.earliest = place.target;
  }
}

/// Shares are rounded down, as a result is better late.
void Spreader::dealArithmetic(int home) {
  SmallVector<Place *> tasks;
  // None starts before the loads of all are issued, or the wave would wait for
  // memory again and again.
  int start = home;
  for (Operation *op : phases[home].ops) {
    Place &place = *find(op);
    for (Value operand : op->getOperands())
      if (const Place *source = find(operand.getDefiningOp()))
        place.earliest = std::max(place.earliest, source->earliest);
    if (isAccess(op))
      continue;
    place.target = place.deadline;
    // A narrow load extends its result for free.
    if (place.canWait() && op->getNumOperands() != 0 && !op->use_empty() &&
        !isa<arith::ExtUIOp>(op) &&
        llvm::none_of(op->getUsers(), [&](Operation *user) {
          return find(user) && find(user)->home == home;
        })) {
      tasks.push_back(&place);
      start = std::max(start, place.earliest);
    }
  }
  for (auto [task, place] : enumerate(tasks)) {
    int span = place->deadline - home + 1;
    int due = home + llvm::divideCeil((task + 1) * span, tasks.size()) - 1;
    place->target = std::min(std::max(due, start), place->deadline);
  }
}

void Spreader::followUsers() {
  for (Operation *op : reverse(ops)) {
    Place &place = *find(op);
    place.servesAccess = isAccess(op);
    for (Operation *user : op->getUsers())
      if (const Place *use = find(user)) {
        place.target = std::min(place.target, use->target);
        place.servesAccess |= use->servesAccess;
      }
  }
}

/// The op behind which a phase takes in work: the last of its leading reads.
Operation *Spreader::findArrivalPoint(int phase) {
  Operation *point = phases[phase - 1].end;
  auto hasArrived = [&](Value value) {
    const Place *source = find(value.getDefiningOp());
    return source && source->home < phase && source->target == phase;
  };
  for (Operation *op : phases[phase].ops) {
    if (isa<MmaOp>(op) || llvm::any_of(op->getOperands(), hasArrived))
      break;
    if (isa<LdsReadOp>(op))
      point = op;
  }
  return point;
}

void Spreader::run() {
  findDeadlines();
  for (int home : llvm::seq<int>(phases.size())) {
    dealAccesses(home);
    dealArithmetic(home);
  }
  followUsers();

  // Accesses and their addresses come before other arithmetic.
  SmallVector<SmallVector<Operation *>> arrivals(phases.size());
  for (bool servesAccess : {true, false})
    for (Operation *op : ops)
      if (const Place &place = *find(op);
          place.target != place.home && place.servesAccess == servesAccess)
        arrivals[place.target].push_back(op);
  for (auto [phase, arriving] : drop_begin(enumerate(arrivals))) {
    Operation *point = findArrivalPoint(phase);
    for (Operation *op : reverse(arriving))
      op->moveAfter(point);
  }
}

namespace {
struct Spread : rocq::tile::impl::SpreadPassBase<Spread> {
  void runOnOperation() override {
    SmallVector<Phase> phases = getPhases(getOperation());
    llvm::for_each(phases, pairRefills);
    llvm::for_each(phases, mixNarrowLoads);
    Ranges ranges;
    forEachRun(std::move(phases),
               [&](ArrayRef<Phase> run) { Spreader(run, ranges).run(); });
  }
};
} // namespace
