//===- ScheduleStreams.cpp - Spreads launches over streams ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Plays the call forward in modelled time. Whenever launches end, those that
// are ready start in order of the longest path that hangs on them, for as long
// as a stream is free and the policy's limits hold.
//
// Side streams never wait for one another in a cycle, since HIP crashes at the
// end of a capture in which they did (ROCm/rocm-systems#11589).
//
//===----------------------------------------------------------------------===//

#include "Dialect/Plan/Transforms/Schedule.h"
#include "rocq/Dialect/Plan/Transforms/Passes.h"
#include "rocq/Dialect/Rocq/IR/RocqDialect.h"
#include "rocq/Target/Target.h"

#include <bitset>
#include <set>

namespace rocq::plan {
#define GEN_PASS_DEF_SCHEDULESTREAMSPASS
#include "rocq/Dialect/Plan/Transforms/Passes.h.inc"
} // namespace rocq::plan

using namespace mlir;
using namespace rocq;
using namespace rocq::plan;

namespace {

struct Task {
  LaunchOp launch;
  bool isIdle = false;
  double microseconds = 0;
  SmallVector<unsigned, 2> predecessors, successors;
  unsigned unfinishedPredecessors = 0;
  /// The microseconds from its start to the end of the longest chain after it.
  double criticalPath = 0;
  /// Its place in the new order.
  unsigned position = 0;
};

class Scheduler {
public:
  Scheduler(ArrayRef<LaunchOp> launches, const StreamPolicy &policy);
  void run();
  void rewrite();

private:
  struct Running {
    unsigned task;
    double end;
  };

  void makeReady(unsigned task);
  void finish(unsigned task);
  bool fits(unsigned task);
  bool startOne();
  /// Fails if every free stream would close a cycle. Stream 0 never does.
  bool start(unsigned task);
  bool closesCycle(unsigned stream, ArrayRef<unsigned> waits) const;
  void noteWaits(unsigned stream, ArrayRef<unsigned> waits);
  SmallVector<unsigned> findWaits(unsigned task, unsigned stream) const;
  void advance();

  StreamPolicy policy;
  std::vector<Task> tasks;
  /// Idle variants first, then by critical path, then in program order.
  std::set<std::tuple<bool, double, unsigned>> ready;
  /// By stream.
  SmallVector<std::optional<Running>> running;
  /// By side stream, those that it waits for, directly or through others.
  SmallVector<std::bitset<plan::maxStreams>> awaitedStreams;
  double now = 0;
  /// The positions of the launches that ended at `now`.
  SmallVector<unsigned> justEnded;
  std::vector<unsigned> started;
  Order order;
  Timeline timeline;
};

} // namespace

Scheduler::Scheduler(ArrayRef<LaunchOp> launches, const StreamPolicy &policy)
    : policy(policy), tasks(launches.size()), running(policy.maxStreams),
      awaitedStreams(policy.maxStreams), order(policy.maxStreams),
      timeline(policy.staggerMicroseconds) {
  std::vector<bool> idle = findIdleVariants(launches);
  for (auto [i, dependences] : llvm::enumerate(findDependences(launches))) {
    Task &task = tasks[i];
    task.launch = launches[i];
    task.isIdle = idle[i];
    if (!task.isIdle)
      task.microseconds = task.launch.getMicroseconds().convertToDouble();
    task.unfinishedPredecessors = dependences.size();
    for (const Dependence &dependence : dependences) {
      task.predecessors.push_back(dependence.launch);
      tasks[dependence.launch].successors.push_back(i);
    }
  }
  for (Task &task : llvm::reverse(tasks)) {
    for (unsigned successor : task.successors)
      task.criticalPath =
          std::max(task.criticalPath, tasks[successor].criticalPath);
    task.criticalPath += task.microseconds;
  }
}

void Scheduler::makeReady(unsigned task) {
  ready.emplace(!tasks[task].isIdle, -tasks[task].criticalPath, task);
}

void Scheduler::finish(unsigned task) {
  for (unsigned successor : tasks[task].successors)
    if (--tasks[successor].unfinishedPredecessors == 0)
      makeReady(successor);
}

bool Scheduler::fits(unsigned task) {
  double fill = tasks[task].launch.getFill().convertToDouble();
  uint64_t wavefronts = tasks[task].launch.getWavefronts();
  bool isAlone = true;
  for (const std::optional<Running> &other : running) {
    if (!other)
      continue;
    isAlone = false;
    LaunchOp launch = tasks[other->task].launch;
    fill += launch.getFill().convertToDouble();
    wavefronts = llvm::SaturatingAdd(wavefronts, launch.getWavefronts());
  }
  constexpr double roundoff = 1e-9;
  return isAlone || tasks[task].isIdle ||
         (fill <= policy.occupancyCeiling + roundoff &&
          (policy.maxWavefronts == 0 ||
           std::cmp_less_equal(wavefronts, policy.maxWavefronts)));
}

SmallVector<unsigned> Scheduler::findWaits(unsigned task,
                                           unsigned stream) const {
  SmallVector<unsigned> earlier;
  for (unsigned predecessor : tasks[task].predecessors)
    earlier.push_back(tasks[predecessor].position);
  if (tasks[task].isIdle || justEnded.empty())
    return order.findWaits(stream, earlier);

  // The device knows nothing of the limits. A launch that they held back has to
  // follow one of those that made room for it, or it would start early.
  std::optional<SmallVector<unsigned>> fewest;
  size_t needed = order.findWaits(stream, earlier).size();
  for (unsigned ended : justEnded) {
    earlier.push_back(ended);
    SmallVector<unsigned> waits = order.findWaits(stream, earlier);
    earlier.pop_back();
    if (!fewest || waits.size() < fewest->size())
      fewest = std::move(waits);
    if (fewest->size() <= needed)
      break;
  }
  return fewest.value_or(SmallVector<unsigned>());
}

bool Scheduler::closesCycle(unsigned stream, ArrayRef<unsigned> waits) const {
  return llvm::any_of(waits, [&](unsigned awaited) {
    return awaitedStreams[order.getStream(awaited)][stream];
  });
}

void Scheduler::noteWaits(unsigned stream, ArrayRef<unsigned> waits) {
  for (unsigned awaited : waits) {
    unsigned other = order.getStream(awaited);
    if (stream == 0 || other == 0)
      continue;
    for (auto [waiter, streams] : llvm::enumerate(awaitedStreams))
      if (waiter == stream || streams[stream])
        (streams |= awaitedStreams[other]).set(other);
  }
}

bool Scheduler::start(unsigned task) {
  // Fewer events are better, and of two streams the one that ran a predecessor.
  auto continuesChain = [&](unsigned stream) {
    return llvm::any_of(tasks[task].predecessors, [&](unsigned predecessor) {
      return order.getStream(tasks[predecessor].position) == stream;
    });
  };
  std::optional<unsigned> chosen;
  SmallVector<unsigned> waits;
  std::pair<size_t, bool> lowest = {SIZE_MAX, true};
  for (unsigned candidate : llvm::seq<unsigned>(running.size())) {
    if (running[candidate])
      continue;
    SmallVector<unsigned> needed = findWaits(task, candidate);
    std::pair<size_t, bool> cost = {needed.size(), !continuesChain(candidate)};
    if (cost < lowest && !closesCycle(candidate, needed)) {
      lowest = cost;
      chosen = candidate;
      waits = std::move(needed);
    }
  }
  if (!chosen)
    return false;

  unsigned stream = *chosen;
  noteWaits(stream, waits);
  tasks[task].position = started.size();
  started.push_back(task);
  order.append(stream, waits);
  if (tasks[task].isIdle)
    finish(task);
  else
    running[stream] = {
        task, timeline.append(stream, now, tasks[task].microseconds).end};
  return true;
}

bool Scheduler::startOne() {
  // Looking no further for a launch that fits keeps the pass near-linear.
  constexpr size_t lookAhead = 16;
  if (llvm::all_of(running, [](const auto &slot) { return slot.has_value(); }))
    return false;
  auto entry = ready.begin();
  for (size_t i = 0; i < std::min(lookAhead, ready.size()); ++i, ++entry) {
    unsigned task = std::get<2>(*entry);
    if (fits(task) && start(task)) {
      ready.erase(entry);
      return true;
    }
  }
  return false;
}

void Scheduler::advance() {
  now = std::numeric_limits<double>::infinity();
  for (const std::optional<Running> &slot : running)
    if (slot)
      now = std::min(now, slot->end);
  justEnded.clear();
  for (std::optional<Running> &slot : running) {
    if (slot && slot->end == now) {
      justEnded.push_back(tasks[slot->task].position);
      finish(slot->task);
      slot.reset();
    }
  }
}

void Scheduler::run() {
  for (auto [i, task] : llvm::enumerate(tasks))
    if (task.unfinishedPredecessors == 0)
      makeReady(i);
  while (started.size() < tasks.size())
    if (!startOne())
      advance();
}

void Scheduler::rewrite() {
  for (Task &task : tasks) {
    task.launch.getAfterMutable().clear();
    task.launch.removeStreamAttr();
  }
  // On one stream a new order gains nothing, and keeps more values alive.
  if (llvm::all_of(tasks, [&](const Task &task) {
        return order.getStream(task.position) == 0;
      }))
    return;
  for (auto [position, task] : llvm::enumerate(started)) {
    LaunchOp launch = tasks[task].launch;
    launch->moveBefore(launch->getBlock(), launch->getBlock()->end());
    if (order.getStream(position) != 0)
      launch.setStream(order.getStream(position));
    for (unsigned awaited : order.getWaits(position))
      launch.getAfterMutable().append(tasks[started[awaited]].launch.getDone());
  }
}

namespace {

struct ScheduleStreams : plan::impl::ScheduleStreamsPassBase<ScheduleStreams> {
  using Base::Base;

  void runOnOperation() override {
    getOperation()->removeAttr(RocqDialect::unscheduledAttrName);
    for (ProgramOp program : getOperation().getOps<ProgramOp>()) {
      StreamPolicy policy;
      if (failed(findPolicy(program, policy)))
        return signalPassFailure();
      for (WorkspaceOp workspace : program.getOps<WorkspaceOp>())
        workspace.removeSlotAttr();
      SmallVector<LaunchOp> launches = getLaunches(program);
      Scheduler scheduler(launches, policy);
      scheduler.run();
      scheduler.rewrite();

      program.removeStaggerAttr();
      if (policy.staggerMicroseconds > 0 &&
          llvm::any_of(launches, [](LaunchOp op) { return op.getStream(); }))
        program.setStagger(APFloat(policy.staggerMicroseconds));
    }
  }

  LogicalResult findPolicy(ProgramOp program, StreamPolicy &policy) {
    llvm::Expected<const Target *> target = findTarget(program.getTarget());
    if (!target)
      return emitError(program.getLoc(), toString(target.takeError()));
    policy = (*target)->device.policy;
    if (maxStreams != -1)
      policy.maxStreams = maxStreams;
    if (maxWavefronts != -1)
      policy.maxWavefronts = maxWavefronts;
    if (occupancyCeiling != -1)
      policy.occupancyCeiling = occupancyCeiling;
    if (stagger != -1)
      policy.staggerMicroseconds = stagger;

    auto check = [&](StringRef option, double value, double min, double max) {
      if (value >= min && value <= max)
        return true;
      emitError(program.getLoc(),
                llvm::formatv("{0} is {1}, but must be from {2} to {3}", option,
                              llvm::format("%g", value),
                              llvm::format("%g", min), llvm::format("%g", max))
                    .str());
      return false;
    };
    return success(
        check("max-streams", policy.maxStreams, 1, plan::maxStreams) &&
        check("max-wavefronts", static_cast<double>(policy.maxWavefronts), 0,
              1e18) &&
        check("occupancy-ceiling", policy.occupancyCeiling, 0, 1) &&
        check("stagger", policy.staggerMicroseconds, 0, maxStagger));
  }
};

} // namespace
