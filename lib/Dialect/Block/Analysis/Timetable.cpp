//===- Timetable.cpp - When each op of a loop runs ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/Block/Analysis/Timetable.h"

#include "Dialect/Block/Analysis/Decoding.h"
#include "rocq/Dialect/Block/IR/Tiles.h"
#include "rocq/Dialect/Tile/IR/TileOps.h"

#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace rocq;
using namespace rocq::block;

namespace {
/// The order of work within a phase.
enum class Turn : uint8_t {
  /// The arithmetic around a branch, which is a phase of its own.
  Pause,
  Barrier,
  /// For this very phase.
  UrgentRead,
  /// The next phase waits for these.
  Read,
  /// With no step to spare, a load must go first to arrive in time.
  UrgentLoad,
  /// Frees the registers that the next load to LDS takes.
  Write,
  LoadToLds,
  Load,
  Widen,
  Compute,
};

struct Time {
  /// In phases from the start of the op's own step.
  int phase;
  Turn turn;

  auto operator<=>(const Time &) const = default;
};
} // namespace

class block::Planner {
public:
  Planner(scf::ForOp loop, const Schedule &schedule)
      : loop(loop), body(*loop.getBody()), schedule(schedule) {
    table.loop = loop;
  }

  llvm::Error classify();
  Timetable plan();

private:
  bool dependsOn(Operation *op, function_ref<bool(Value)> predicate) const;
  void findPause();
  Time getTime(Operation *op) const;

  scf::ForOp loop;
  Block &body;
  const Schedule &schedule;
  Timetable table;
  int phases = 0;
  /// The phase before which the barrier stands, if it is not the last.
  int pause = 0;
  /// The ops that need the step before, or have effects, and so stay in place.
  DenseSet<Operation *> fixed;
  DenseMap<Operation *, Time> times;
  /// With a pause, the phase from which each buffer can be read.
  DenseMap<Value, int> origins;
};

/// Whether `predicate` holds for something of the loop that `op` uses.
bool Planner::dependsOn(Operation *op,
                        function_ref<bool(Value)> predicate) const {
  SetVector<Value> inputs(llvm::from_range, op->getOperands());
  getUsedValuesDefinedAbove(op->getRegions(), inputs);
  return llvm::any_of(inputs, [&](Value input) {
    return input.getParentBlock() == &body &&
           input != scf::ForOp(loop).getInductionVar() && predicate(input);
  });
}

/// The buffer that `op` fills with what it, or loads for it, read.
static Value getFilledBuffer(Operation *op) {
  if (auto copy = dyn_cast<CopyOp>(op))
    return copy.getLds();
  auto write = dyn_cast<WriteOp>(op);
  return write && !findDecoding(write.getTile()).empty() &&
                 write.getTile().hasOneUse()
             ? write.getLds()
             : nullptr;
}

llvm::Error Planner::classify() {
  auto isFixed = [&](Value value) {
    return !value.getDefiningOp() || fixed.contains(value.getDefiningOp());
  };
  auto isComputed = [&](Value value) {
    return !table.isAddress(value.getDefiningOp());
  };
  for (Operation &op : body.without_terminator()) {
    if (isa<tile::SchedBarrierOp>(op))
      ++phases;
    if (isa<tile::SchedBarrierOp, BarrierOp>(op))
      continue;
    times[&op] = {phases, Turn::Compute};

    Value buffer = getFilledBuffer(&op);
    auto read = dyn_cast<ReadOp>(op);
    bool isAccess = buffer || isa<LoadOp>(op) ||
                    (read && llvm::is_contained(table.buffers, read.getLds()));
    auto isComputedAddress = [&](Value value) {
      return !isTile(value.getType()) && isComputed(value);
    };
    if (isAccess && dependsOn(&op, isComputedAddress))
      return llvm::createStringError("an address depends on what it computes");
    if (!isAccess && !isMemoryEffectFree(&op))
      return llvm::createStringError(op.getName().getStringRef() +
                                     " must keep its order with the loads");
    if (buffer) {
      if (llvm::is_contained(table.buffers, buffer) ||
          !buffer.getDefiningOp<AllocOp>() ||
          !loop.isDefinedOutsideOfLoop(buffer) ||
          llvm::any_of(buffer.getUsers(), [&](Operation *user) {
            return user->getParentOp() != loop;
          }))
        return llvm::createStringError("a buffer is not its own to fill once");
      if (buffer.getDefiningOp<AllocOp>().getOffset())
        return llvm::createStringError("a buffer has its offset already");
      table.buffers.push_back(buffer);
      llvm::append_range(table.tokens, op.getResults());
    }

    if (isa<MmaOp>(op) || op.getNumRegions() != 0 || dependsOn(&op, isFixed))
      fixed.insert(&op);
    else if (!isAccess && llvm::none_of(op.getResultTypes(), isTile) &&
             !dependsOn(&op, isComputed))
      table.addresses.insert(&op);
  }
  if (phases == 0)
    return llvm::createStringError("it has no mma with phases");
  return llvm::Error::success();
}

/// Where a branch parts the matrix phases, LDS is idle, so the barrier goes
/// there. What is read after it must not be copied, as its token would be of
/// another step than the others.
void Planner::findPause() {
  auto branches = body.getOps<scf::IfOp>();
  if (!llvm::hasSingleElement(branches) || table.buffers.empty())
    return;
  int phase = times.at(*branches.begin()).phase;
  auto suits = [&](Value buffer) {
    int early = 0, late = 0;
    for (Operation *user : buffer.getUsers())
      if (isa<ReadOp>(user))
        ++(times.at(user).phase < phase ? early : late);
    return late == 0 || (early == 0 && llvm::none_of(buffer.getUsers(),
                                                     llvm::IsaPred<CopyOp>));
  };
  if (phase == 0 || phase == phases || !llvm::all_of(table.buffers, suits))
    return;
  pause = phase;
  table.pauses = true;
  for (Operation &op : body.without_terminator()) {
    if (!times.contains(&op) || times.at(&op).phase != pause)
      continue;
    if (isa<MmaOp>(op))
      break;
    if (fixed.contains(&op))
      times[&op].turn = Turn::Pause;
  }
  for (Value buffer : table.buffers)
    origins[buffer] = llvm::any_of(buffer.getUsers(),
                                   [&](Operation *user) {
                                     return isa<ReadOp>(user) &&
                                            times.at(user).phase >= pause;
                                   })
                          ? pause
                          : pause - phases;
}

/// All users have their times already.
Time Planner::getTime(Operation *op) const {
  if (fixed.contains(op))
    return times.at(op);
  int origin = origins.lookup(getFilledBuffer(op));
  if (isa<CopyOp>(op))
    return {origin - schedule.loadLead * phases, Turn::LoadToLds};
  // If its load is in the same step, a write waits until the barrier is near.
  int stagedLead = std::max(schedule.stagedLead, pause ? 2 : 1);
  bool staysInStep = stagedLead == 1;
  if (isa<WriteOp>(op))
    return {origin - (staysInStep ? std::min(phases, 2) : phases), Turn::Write};

  SmallVector<Time> uses;
  for (Operation *user : op->getUsers())
    if (auto use = times.find(body.findAncestorOpInBlock(*user));
        use != times.end())
      uses.push_back(use->second);
  if (uses.empty())
    uses.push_back(times.at(op));
  Time first = *llvm::min_element(uses), last = *llvm::max_element(uses);

  if (isa<LoadOp>(op) && first.turn == Turn::Write)
    return staysInStep
               ? Time{-phases, Turn::UrgentLoad}
               : Time{first.phase - (stagedLead - 1) * phases, Turn::LoadToLds};
  if (isa<LoadOp>(op))
    return {-schedule.loadLead * phases,
            schedule.loadLead == 1 ? Turn::UrgentLoad : Turn::Load};
  // The slot is read between the barrier that fills it and the next.
  if (auto read = dyn_cast<ReadOp>(op)) {
    int barrier = origins.lookup_or(read.getLds(), -1);
    return {std::clamp(first.phase - 1, barrier, barrier + phases - 1),
            pause && first.phase == barrier ? Turn::UrgentRead : Turn::Read};
  }
  // Scaling partial sums takes the registers that widening ahead would.
  if (isa<WidenOp>(op) && llvm::all_of(op->getUsers(), [](Operation *user) {
        return isa<MmaOp>(user) && !cast<MmaOp>(user).getPartialK();
      }))
    return {first.phase - (last.phase + 1 - first.phase), Turn::Widen};
  return first;
}

Timetable Planner::plan() {
  findPause();
  for (Operation &op : llvm::reverse(body.without_terminator()))
    if (times.contains(&op))
      times[&op] = getTime(&op);

  // Entries with equal keys keep their order.
  std::multimap<std::tuple<int, bool, Turn>, Timetable::Entry> entries;
  auto add = [&](Operation *op, Time time) {
    int lead = time.phase < 0 ? llvm::divideCeil(-time.phase, phases) : 0;
    int phase = time.phase + lead * phases;
    // In a step of one phase, the barrier still comes after the loads.
    bool isLoad = time.turn > Turn::Read && time.turn <= Turn::Load;
    // The pause, and the reads that must follow it at once, stand apart.
    int section = time.turn < Turn::Read && pause ? -1 - int(time.turn) : phase;
    entries.insert(
        {{phase, phases > 1 || !isLoad, time.turn}, {op, lead, section}});
  };
  if (!table.buffers.empty())
    add(nullptr, {pause ? pause - phases : -1, Turn::Barrier});
  for (Operation &op : body.without_terminator())
    if (times.contains(&op) && !table.isAddress(&op))
      add(&op, times.at(&op));
  llvm::append_range(table.entries, llvm::make_second_range(entries));
  return std::move(table);
}

llvm::Expected<Timetable> Timetable::get(scf::ForOp loop,
                                         const Schedule &schedule) {
  Planner planner(loop, schedule);
  if (llvm::Error error = planner.classify())
    return error;
  return planner.plan();
}

SmallVector<std::pair<Value, int>> Timetable::getInFlight() const {
  DenseMap<Operation *, int> leads;
  for (const Entry &entry : entries)
    leads[entry.op] = entry.lead;
  Block *body = scf::ForOp(loop).getBody();

  SmallVector<std::pair<Value, int>> inFlight;
  for (Operation &op : body->without_terminator())
    for (Value result : op.getResults()) {
      int made = leads.lookup(&op), used = made;
      if (llvm::is_contained(tokens, result))
        used = leads.at(nullptr);
      else
        for (Operation *user : result.getUsers())
          used =
              std::min(used, leads.lookup(body->findAncestorOpInBlock(*user)));
      for (int step : llvm::seq(used, made))
        inFlight.emplace_back(result, step);
    }
  return inFlight;
}
