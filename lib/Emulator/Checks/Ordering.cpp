//===- Ordering.cpp - Happens-before in global memory ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Emulator/Checks/Ordering.h"

#include "Emulator/Machine/Workgroup.h"

using namespace llvm;

namespace rocq::emulator {

static bool spansComputeUnits(const Dispatch &dispatch) {
  using namespace amdhsa;
  const kernel_descriptor_t &descriptor = dispatch.program.descriptor;
  return dispatch.chip.isCdna()
             ? descriptor.compute_pgm_rsrc3 & COMPUTE_PGM_RSRC3_GFX90A_TG_SPLIT
             : descriptor.compute_pgm_rsrc1 &
                   COMPUTE_PGM_RSRC1_GFX10_PLUS_WGP_MODE;
}

static Queue storeQueue(const Wave &wave) {
  return wave.chip.isCdna() ? Queue::Load : Queue::Store;
}

bool returnsValue(const Wave &wave, AccessKind kind) {
  return kind == AccessKind::Load ||
         (kind == AccessKind::Update && wave.current->operands[0].isWritten);
}

void Ordering::View::join(const View &other) {
  ordered.own.resize(std::max(ordered.own.size(), other.ordered.own.size()));
  for (auto [mine, theirs] : zip(ordered.own, other.ordered.own))
    mine = std::max(mine, theirs);
  ordered.all.join(other.ordered.all);
  for (Clock View::*clock :
       {&View::seenOnDevice, &View::seenInSystem, &View::inOuterCache,
        &View::releasedToDevice, &View::releasedToSystem})
    (this->*clock).join(other.*clock);
}

Ordering::Ordering(const Dispatch &dispatch, uint64_t workgroup)
    : history(*dispatch.history), dispatch(dispatch),
      first(dispatch.agent + (1 + workgroup) * dispatch.waves * queueCount),
      agents(dispatch.waves * queueCount),
      isSplit(spansComputeUnits(dispatch)) {
  // The end of a kernel releases, and the start of the next acquires.
  const Clock &start = history.deviceOf(dispatch).start;
  Knowledge known{SmallVector<uint32_t, 16>(agents), start};
  waves.assign(dispatch.waves,
               {{.ordered = known, .releasedToSystem = start}, known});
}

Agent Ordering::agentOf(const Wave &wave, Queue queue) const {
  return first + wave.index * queueCount + unsigned(queue);
}

bool Ordering::isInLaunch(Agent agent) const {
  return agent >= dispatch.agent &&
         (agent < first || &history.dispatchOf(agent) == &dispatch);
}

Scope Ordering::distance(const Wave &wave, Agent agent) const {
  if (agent - first < agents)
    return (agent - first) / queueCount == wave.index ? Scope::Wave
                                                      : Scope::Workgroup;
  return !dispatch.rank || history.dispatchOf(agent).rank == dispatch.rank
             ? Scope::Device
             : Scope::System;
}

Ordering::Stage Ordering::stage(const Wave &wave, Agent agent,
                                uint32_t number) const {
  bool isOwn = agent - first < agents;
  if (isOwn && (agent - first) / queueCount == wave.index)
    return Stage::Visible;
  auto isIn = [&](const Clock &clock) {
    return !clock.empty() &&
           (clock[agent] >= number || clock[history.dispatchOf(agent).agent]);
  };
  auto isKnown = [&](const Knowledge &known) {
    return (isOwn && known.own[agent - first] >= number) || isIn(known.all);
  };
  const WaveState &state = waves[wave.index];
  if (isKnown(state.view.ordered))
    return !isSplit || isKnown(state.visible) ? Stage::Visible : Stage::Ordered;
  return isIn(state.view.seenOnDevice) || isIn(state.view.seenInSystem)
             ? Stage::Seen
             : Stage::Unknown;
}

bool Ordering::wasShared(const Wave &wave, const Mark &mark) const {
  return mark.number <=
         waves[wave.index].shared[(mark.agent - first) % queueCount];
}

/// Adds the wave's own operations: all, or those that a wait has covered.
void Ordering::noteProgress(const Wave &wave, Knowledge &knowledge,
                            bool mustComplete) {
  for (Queue queue : {Queue::Load, Queue::Store, Queue::Scalar}) {
    uint32_t issued = wave.scoreboard.issued(queue);
    waves[wave.index].shared[unsigned(queue)] = issued;
    // The model has no wait for scalar loads, which are for constant memory.
    knowledge.own[agentOf(wave, queue) - first] =
        mustComplete && queue != Queue::Scalar
            ? wave.scoreboard.completed(queue)
            : issued;
  }
}

/// Adds to `clock` all that comes before the wave's current instruction.
void Ordering::release(const Wave &wave, Clock &clock, bool mustComplete) {
  if (!history.hasObservers)
    return;
  Knowledge known = waves[wave.index].view.ordered;
  noteProgress(wave, known, mustComplete);
  clock.join(known.all);
  for (auto [index, count] : enumerate(known.own))
    clock.raise(first + index, count);
}

void Ordering::completeWriteBack(WaveState &state) {
  state.view.releasedToDevice.join(state.writeBack.covered);
  if (state.writeBack.scope == Scope::System)
    state.view.releasedToSystem.join(state.writeBack.covered);
  state.writeBack.scope = Scope::Wave;
  state.writeBack.number = 0;
}

/// Lets take effect what the wave's waits have covered.
void Ordering::settle(const Wave &wave) {
  WaveState &state = waves[wave.index];
  if (state.writeBack.number &&
      wave.scoreboard.completed(storeQueue(wave)) >= state.writeBack.number)
    completeWriteBack(state);
  auto &seen = state.observation;
  if (seen.number && wave.scoreboard.completed(seen.queue) >= seen.number) {
    state.view.seenOnDevice.join(seen.onDevice);
    state.view.seenInSystem.join(seen.inSystem);
    seen = {};
  }
}

const Ordering::View &Ordering::share(const Wave &wave) {
  settle(wave);
  View &view = waves[wave.index].view;
  noteProgress(wave, view.ordered, isSplit || !wave.chip.isCdna());
  return view;
}

void Ordering::depart(const Wave &wave) {
  waves[wave.index].view.join(published);
}

void Ordering::meetInLds(const Wave &wave) {
  inLds.join(share(wave));
  if (wave.current->operands[0].isWritten)
    waves[wave.index].view.join(inLds);
}

void Ordering::finish() {
  Clock &learnt = history.deviceOf(dispatch).learnt;
  learnt.join(arrived.ordered.all);
  learnt.join(arrived.seenInSystem);
}

void Ordering::writeBack(const Wave &wave, Scope scope) {
  if (scope < Scope::Device)
    return;
  settle(wave);
  WaveState &state = waves[wave.index];
  release(wave, state.writeBack.covered, /*mustComplete=*/false);
  state.writeBack.scope = std::max(state.writeBack.scope, scope);
  state.writeBack.number = wave.scoreboard.issued(storeQueue(wave));
  state.writeBack.lastWrite = state.lastWrite;
}

void Ordering::invalidate(const Wave &wave, Scope scope) {
  settle(wave);
  WaveState &state = waves[wave.index];
  if (scope >= Scope::Device)
    state.view.ordered.all.join(state.view.seenOnDevice);
  if (scope == Scope::System)
    state.view.ordered.all.join(state.view.seenInSystem);
  state.view.ordered.all.join(state.view.inOuterCache);
  if (isSplit && scope >= Scope::Workgroup)
    state.visible = state.view.ordered;
}

void Ordering::invalidateOuterCache(const Wave &wave) {
  settle(wave);
  View &view = waves[wave.index].view;
  view.inOuterCache.join(view.seenOnDevice);
  view.inOuterCache.join(view.seenInSystem);
}

/// LLVM 22 drops the wait after `buffer_wbl2` if nothing else is outstanding.
/// That has a finding of its own, so that such a kernel's races can be checked.
void Ordering::checkWriteBack(Wave &wave) {
  WaveState &state = waves[wave.index];
  if (!state.writeBack.number ||
      wave.scoreboard.completed(Queue::Load) < state.writeBack.lastWrite)
    return;
  if (hasPlainStores)
    wave.report(FindingKind::Erratum,
                "no wait covers the `buffer_wbl2` before this, so the release "
                "can overtake its data (llvm/llvm-project#178316)");
  completeWriteBack(state);
}

Mark Ordering::beginAccess(Wave &wave, AccessKind kind, Scope scope) {
  settle(wave);
  WaveState &state = waves[wave.index];
  Queue queue = wave.current->queue;
  Mark mark{.agent = agentOf(wave, queue),
            .number = wave.scoreboard.issued(queue),
            .instruction = wave.current->index,
            .kind = kind,
            .scope = scope};
  if (!mark.writes())
    return mark;
  // RDNA3 has one instruction for plain and atomic stores. It counts as atomic
  // wherever something could observe it.
  if (wave.chip.isRdna3() && scope == Scope::Wave &&
      (history.hasObservers || dispatch.options.realTime)) {
    mark.scope = Scope::System;
    mark.mayBePlain = true;
  }
  if (mark.scope < Scope::Device)
    hasPlainStores = true;
  else if (wave.chip.isCdna())
    checkWriteBack(wave);
  else
    release(wave, state.view.releasedToDevice, /*mustComplete=*/true);
  if (wave.chip.isRdna3())
    state.view.releasedToSystem.join(state.view.releasedToDevice);
  if (queue == Queue::Load)
    state.lastWrite = mark.number;
  return mark;
}

void Ordering::publish(const Wave &wave, const Mark &access,
                       const std::byte *line) {
  const View &view = waves[wave.index].view;
  Flag own{access.bytes, dispatch.rank.value_or(0), view.releasedToDevice,
           access.scope == Scope::System ? view.releasedToSystem : Clock()};
  bool releases = !own.toDevice.empty() || !own.toSystem.empty();
  if (!releases && !history.flags.contains(line))
    return;
  SmallVector<Flag, 1> &flags = history.flags[line];
  SmallVector<Flag, 1> added;
  for (Flag &flag : flags) {
    ByteMask common = flag.bytes & access.bytes;
    flag.bytes &= ~common;
    // An update carries on what earlier writers released; a store does not.
    if (!common || access.kind == AccessKind::Store)
      continue;
    Flag &joined = added.emplace_back(own);
    joined.bytes = common;
    joined.toSystem.join(flag.toSystem);
    if (flag.rank == own.rank)
      joined.toDevice.join(flag.toDevice);
    own.bytes &= ~common;
  }
  if (releases)
    added.push_back(std::move(own));
  flags.append(added);
  erase_if(flags, [](const Flag &flag) { return !flag.bytes; });
}

void Ordering::synchronize(const Wave &wave, const Mark &access,
                           const std::byte *line) {
  WaveState &state = waves[wave.index];
  bool observes = returnsValue(wave, access.kind);
  if (waves.size() > 1) {
    if (auto left = inLines.find(line); observes && left != inLines.end())
      state.view.join(left->second);
    if (access.writes())
      inLines[line].join(share(wave));
  }
  if (access.scope < Scope::Device || !history.hasObservers)
    return;
  if (auto found = history.flags.find(line);
      observes && found != history.flags.end()) {
    auto &seen = state.observation;
    seen.number = access.number;
    seen.queue = wave.current->queue;
    for (const Flag &flag : found->second) {
      if (!(flag.bytes & access.bytes))
        continue;
      if (access.scope == Scope::System)
        seen.inSystem.join(flag.toSystem);
      if (flag.rank == dispatch.rank.value_or(0))
        seen.onDevice.join(flag.toDevice);
    }
  }
  if (access.writes())
    publish(wave, access, line);
}

} // namespace rocq::emulator
