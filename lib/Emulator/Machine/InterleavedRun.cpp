//===- InterleavedRun.cpp - Workgroups that wait for each other -----------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Emulator/Checks/FaultLog.h"
#include "Emulator/Checks/Ordering.h"
#include "Emulator/Machine/Scheduling.h"
#include "Emulator/Machine/Workgroup.h"

#include <random>
#include <thread>

using namespace llvm;

namespace rocq::emulator {

namespace {

class InterleavedRun {
public:
  InterleavedRun(std::vector<Dispatches> ranks, const Options &options)
      : options(options), devices(ranks.size()),
        history(History::Exact, ranks.size()),
        progress(options, countWorkgroups(ranks)), random(options.seed),
        isAdversarial(ranks.size() > 1) {
    for (auto [rank, device] : enumerate(devices)) {
      device.queue = std::move(ranks[rank]);
      for (const auto &dispatch : device.queue) {
        dispatch->system = &system;
        if (isAdversarial)
          dispatch->rank = rank;
        if (options.checks)
          history.add(*dispatch);
      }
      if (!device.queue.empty())
        device.tally = device.queue.front()->emptyTally();
    }
  }

  Expected<std::vector<Counters>> run();

private:
  struct Device {
    Dispatches queue;
    /// Of the first dispatch.
    Tally tally;
    uint64_t started = 0;
    std::vector<std::unique_ptr<Workgroup>> resident, spare;
    /// `System::changes` when its polling waves last looked.
    uint64_t lastLook = 0;
    Counters counters;
  };

  static uint64_t countWorkgroups(ArrayRef<Dispatches> ranks) {
    uint64_t total = 0;
    for (const Dispatches &queue : ranks)
      for (const auto &dispatch : queue)
        total += dispatch->size();
    return total;
  }

  /// A number below `limit`; always 0 for a single device.
  uint64_t choose(uint64_t limit) {
    return isAdversarial ? random() % limit : 0;
  }
  /// From 1 to `limit`, with each order of magnitude as likely as the next.
  uint64_t chooseLength(uint64_t limit) {
    return limit >> choose(std::bit_width(limit));
  }

  Workgroup *pick(Device &device);
  bool advance(Device &device);
  void retire(Device &device, Workgroup &group);
  void wake(Device &device);
  void passTime();

  const Options &options;
  std::vector<Device> devices;
  /// The history still refers to these.
  Dispatches ended;
  System system;
  History history;
  Progress progress;
  std::mt19937_64 random;
  const bool isAdversarial;
  FaultLog faults;
  /// Since memory last changed.
  struct Idleness {
    uint64_t changes = 0, rounds = 0, steps = 0, jump = 1;
  } idle;
};

} // namespace

void InterleavedRun::wake(Device &device) {
  device.lastLook = system.changes;
  for (const auto &group : device.resident)
    group->wake();
}

Workgroup *InterleavedRun::pick(Device &device) {
  Dispatch &dispatch = *device.queue.front();
  auto runnable = [&]() -> Workgroup * {
    size_t count = device.resident.size();
    for (size_t i = 0, first = choose(count + 1); i < count; ++i)
      if (Workgroup *group = device.resident[(first + i) % count].get();
          group->status() == Workgroup::Status::Runnable)
        return group;
    return nullptr;
  };
  Workgroup *group = runnable();
  bool hasRoom = device.started < dispatch.size() &&
                 device.resident.size() <
                     dispatch.limitResident(options.residentWorkgroups);
  bool startsEarly = device.resident.size() < 8 && choose(4) == 1;
  if (hasRoom && (!group || startsEarly)) {
    if (device.spare.empty())
      device.spare.push_back(
          std::make_unique<Workgroup>(dispatch, device.tally));
    group = device.resident.emplace_back(std::move(device.spare.back())).get();
    device.spare.pop_back();
    group->start(device.started++);
  }
  if (device.lastLook != system.changes && (!group || choose(16) == 1))
    wake(device);
  return group ? group : runnable();
}

void InterleavedRun::retire(Device &device, Workgroup &group) {
  if (group.ordering)
    group.ordering->finish();
  auto slot = find_if(device.resident,
                      [&](auto &held) { return held.get() == &group; });
  device.spare.push_back(std::move(*slot));
  device.resident.erase(slot);
  ++system.changes;
  ++progress.done;
}

/// Gives one wave a turn. Returns false if the device has none that can run.
bool InterleavedRun::advance(Device &device) {
  if (device.queue.empty())
    return false;
  Dispatch &dispatch = *device.queue.front();
  if (device.resident.empty() && device.started == dispatch.size()) {
    device.counters += dispatch.count(device.tally);
    history.endLaunch(dispatch);
    device.started = 0;
    device.spare.clear();
    dispatch.footprints.clear();
    ended.push_back(std::move(device.queue.front()));
    device.queue.pop_front();
    if (!device.queue.empty())
      device.tally = device.queue.front()->emptyTally();
    return true;
  }
  Workgroup *group = pick(device);
  if (!group)
    return false;
  uint64_t before = device.tally.steps;
  group->takeTurn(chooseLength(turnLength), choose(dispatch.waves));
  idle.steps += device.tally.steps - before;
  faults.add(*group);
  if (group->status() == Workgroup::Status::Done)
    retire(device, *group);
  return true;
}

/// Every wave waits. Simulated time runs ahead ever faster, so that a time-out
/// of any length fires within some hundred rounds.
void InterleavedRun::passTime() {
  constexpr uint64_t longestJump = uint64_t(1) << 48, roundsForAnyTimeOut = 256;
  if (idle.changes != system.changes)
    idle = {system.changes};
  if (options.realTime)
    std::this_thread::sleep_for(std::chrono::microseconds(100));
  system.idleTime += idle.jump;
  idle.jump = std::min(idle.jump + idle.jump / 4 + 1, longestJump);
  // A wave may also count its tries, which takes steps rather than time.
  bool isTimeUp = !options.realTime && ++idle.rounds > roundsForAnyTimeOut;
  for (Device &device : devices) {
    if (isTimeUp && !device.resident.empty() &&
        idle.steps > device.queue.front()->stepLimit() / 2) {
      device.resident.front()->failWithDeadlock();
      faults.add(*device.resident.front());
      return;
    }
    wake(device);
  }
}

Expected<std::vector<Counters>> InterleavedRun::run() {
  DefaultFloatingPoint environment;
  auto isBusy = [](const Device &device) { return !device.queue.empty(); };
  auto isStopped = [&] { return faults.hasEnded() || progress.isCancelled; };
  while (any_of(devices, isBusy) && !isStopped()) {
    // One device runs for a single turn, or far ahead of the others.
    bool advanced = false;
    size_t first = choose(devices.size());
    for (size_t i = 0; i < devices.size() && !advanced; ++i) {
      Device &device = devices[(first + i) % devices.size()];
      for (uint64_t turns = chooseLength(1 << 12);
           turns > 0 && !isStopped() && advance(device); --turns) {
        advanced = true;
        progress.report();
      }
    }
    if (!advanced)
      passTime();
  }
  if (progress.isCancelled)
    return Progress::cancellation();
  if (Error error = faults.takeError())
    return error;
  std::vector<Counters> counters;
  for (Device &device : devices)
    counters.push_back(std::move(device.counters));
  return counters;
}

Expected<std::vector<Counters>> runInterleaved(std::vector<Dispatches> ranks,
                                               const Options &options) {
  return InterleavedRun(std::move(ranks), options).run();
}

} // namespace rocq::emulator
