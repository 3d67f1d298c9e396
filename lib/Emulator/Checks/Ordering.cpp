//===- Ordering.cpp - Happens-before between devices ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Emulator/Checks/Ordering.h"

#include "Emulator/Workgroup.h"

#include "llvm/Support/FormatVariadic.h"

using namespace llvm;

namespace rocq::emulator {

Clock::Clock(Agent agent, uint64_t count)
    : entries(std::make_shared<Entries>(Entries{{agent, count}})) {}

uint64_t Clock::operator[](Agent agent) const {
  if (!entries)
    return 0;
  auto found = partition_point(
      *entries, [&](const auto &entry) { return entry.first < agent; });
  return found != entries->end() && found->first == agent ? found->second : 0;
}

void Clock::join(const Clock &other) {
  if (!other.entries || entries == other.entries)
    return;
  if (!entries) {
    entries = other.entries;
    return;
  }
  Entries all, joined;
  std::merge(entries->begin(), entries->end(), other.entries->begin(),
             other.entries->end(), std::back_inserter(all));
  for (const auto &entry : all)
    if (!joined.empty() && joined.back().first == entry.first)
      joined.back() = entry;
    else
      joined.push_back(entry);
  if (joined == *other.entries)
    entries = other.entries;
  else if (joined != *entries)
    entries = std::make_shared<Entries>(std::move(joined));
}

void Clock::prune() {
  Entries kept;
  for (const auto &[agent, count] : *entries)
    if (agent.launch == 0 || agent.launch > (*this)[{agent.rank}])
      kept.emplace_back(agent, count);
  entries = std::make_shared<Entries>(std::move(kept));
}

void History::endLaunch(unsigned rank) {
  Device &device = devices[rank];
  device.learnt.join(Clock({rank}, ++device.launches));
  device.learnt.prune();
  device.start = device.learnt;
}

History::Word &History::word(uintptr_t index) {
  auto &page = pages[index / pageWords];
  if (!page)
    page = std::make_unique<std::array<Word, pageWords>>();
  return (*page)[index % pageWords];
}

void Ordering::View::join(const View &other) {
  for (Clock View::*clock :
       {&View::known, &View::seenOnDevice, &View::seenInSystem,
        &View::releasedToDevice, &View::releasedToSystem})
    (this->*clock).join(other.*clock);
}

Ordering::Ordering(History &history, const Workgroup &group, uint64_t index)
    : history(history), place(&history.places.emplace_back(group.describe())) {
  unsigned rank = *group.dispatch.rank;
  const History::Device &device = history.devices[rank];
  self = {rank, device.launches + 1, index + 1};
  // The end of a kernel releases, and the start of the next acquires.
  waves.assign(group.dispatch.waves, {{.known = device.start,
                                       .releasedToDevice = device.start,
                                       .releasedToSystem = device.start}});
}

Clock::Agent Ordering::agentOf(const Wave &wave) const {
  return {self.rank, self.launch, self.workgroup, wave.index + 1};
}

static Queue storeQueue(const Wave &wave) {
  return wave.chip.isCdna() ? Queue::Load : Queue::Store;
}

Clock Ordering::snapshot(const Wave &wave) {
  WaveState &state = waves[wave.index];
  Clock clock(agentOf(wave), ++state.releases);
  clock.join(Clock(self, wave.passed));
  clock.join(state.view.known);
  return clock;
}

void Ordering::settle(const Wave &wave) {
  WaveState &state = waves[wave.index];
  if (state.pendingScope == Scope::Workgroup ||
      wave.scoreboard.completed(storeQueue(wave)) < state.storesBefore)
    return;
  state.view.releasedToDevice.join(state.pending);
  if (state.pendingScope == Scope::System)
    state.view.releasedToSystem.join(state.pending);
  state.pendingScope = Scope::Workgroup;
}

void Ordering::arrive(const Wave &wave) {
  settle(wave);
  arrived.join(waves[wave.index].view);
}

void Ordering::depart(const Wave &wave) {
  waves[wave.index].view.join(published);
}

void Ordering::finish() {
  Clock &learnt = history.devices[self.rank].learnt;
  learnt.join(arrived.known);
  learnt.join(arrived.seenInSystem);
}

void Ordering::writeBack(const Wave &wave, Scope reach) {
  settle(wave);
  WaveState &state = waves[wave.index];
  state.pending = snapshot(wave);
  state.pendingScope = std::max(state.pendingScope, reach);
  state.storesBefore = state.lastStore;
}

void Ordering::invalidate(const Wave &wave, Scope reach) {
  View &view = waves[wave.index].view;
  if (reach >= Scope::Device)
    view.known.join(view.seenOnDevice);
  if (reach == Scope::System)
    view.known.join(view.seenInSystem);
}

void Ordering::beginAccess(Wave &wave, Scope reach, bool writes) {
  WaveState &state = waves[wave.index];
  if (writes && reach != Scope::Workgroup) {
    settle(wave);
    // RDNA has one cache for the device, so there a wait alone releases to it.
    if (!wave.chip.isCdna() &&
        wave.scoreboard.completed(Queue::Store) >= state.lastStore)
      state.view.releasedToDevice.join(snapshot(wave));
  }
  if (writes && wave.current->queue == storeQueue(wave))
    state.lastStore = wave.scoreboard.issued(storeQueue(wave));
  History::Event added{agentOf(wave), wave.signalled, state.releases,
                       wave.current,  place,          reach == Scope::System};
  if (history.events[state.lastEvent] != added) {
    if (history.events.size() == History::maxEvents)
      return wave.fail(FindingKind::TooLongToCheck,
                       formatv("the ranks have run {0} "
                               "memory instructions; turn the checks off",
                               History::maxEvents));
    state.lastEvent = history.events.size();
    history.events.push_back(added);
  }
  scope = reach;
  event = state.lastEvent;
  lastOrdered = 0;
}

bool Ordering::conflicts(const Wave &wave, History::Mark mark, unsigned bytes) {
  if (!(mark.bytes & bytes) || mark.event == lastOrdered)
    return false;
  const History::Event &other = history.events[mark.event];
  const Clock &known = waves[wave.index].view.known;
  auto [rank, launch, workgroup, number] = other.wave;
  if (rank == self.rank || (other.isSystemAtomic && scope == Scope::System))
    return false;
  if (known[{rank}] < launch &&
      known[{rank, launch, workgroup}] <= other.barriers &&
      known[{rank, launch, workgroup, number}] <= other.releases)
    return true;
  lastOrdered = mark.event;
  return false;
}

void Ordering::synchronize(const Wave &wave, const std::byte *data, bool reads,
                           bool writes) {
  View &view = waves[wave.index].view;
  if (auto found = history.flags.find(data);
      reads && found != history.flags.end()) {
    const History::Flag &flag = found->second;
    if (scope == Scope::System)
      view.seenInSystem.join(flag.system);
    if (flag.rank == self.rank)
      view.seenOnDevice.join(flag.device);
  }
  if (!writes)
    return;
  History::Flag &flag = history.flags[data];
  // An update carries on what earlier writers released; a store does not.
  if (!reads)
    flag = {};
  if (std::exchange(flag.rank, self.rank) != self.rank)
    flag.device = {};
  flag.device.join(view.releasedToDevice);
  if (scope == Scope::System)
    flag.system.join(view.releasedToSystem);
}

void Ordering::access(Wave &wave, unsigned lane, const std::byte *data,
                      unsigned size, bool reads, bool writes) {
  auto report = [&](History::Mark mark, StringRef verb) {
    const History::Event &other = history.events[mark.event];
    return wave.report(
        FindingKind::RaceBetweenRanks,
        formatv("this {0} memory that `{1}` at {2:x} "
                "({3}) {4}, and no release and acquire at system scope "
                "order the two",
                writes ? "writes" : "reads", other.instruction->text,
                other.instruction->address, *other.place, verb),
        lane);
  };
  uintptr_t first = reinterpret_cast<uintptr_t>(data), end = first + size;
  for (uintptr_t at = first & -4; at < end; at += 4) {
    unsigned bytes = lowBits(std::min<uintptr_t>(end - at, 4)) &
                     ~lowBits(std::max(first, at) - at);
    History::Word &word = history.word(at / 4);
    if (conflicts(wave, word.write, bytes) && !report(word.write, "wrote"))
      return;
    auto mark = [&](History::Mark &last) {
      last = {event, last.event == event ? last.bytes | bytes : bytes};
    };
    if (writes) {
      for (History::Mark read : {word.read, word.otherRead})
        if (conflicts(wave, read, bytes) && !report(read, "read"))
          return;
      mark(word.write);
    } else {
      if (history.events[word.read.event].wave.rank != self.rank)
        word.otherRead = word.read;
      mark(word.read);
    }
  }
  if (scope != Scope::Workgroup)
    synchronize(wave, data, reads, writes);
}

} // namespace rocq::emulator
