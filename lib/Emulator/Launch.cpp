//===- Launch.cpp - Schedules workgroups ----------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Emulator/Ordering.h"
#include "Emulator/Workgroup.h"

#include "llvm/Support/Threading.h"

#include <atomic>
#include <cfenv>
#include <chrono>
#include <future>
#include <random>
#include <thread>

using namespace llvm;
using namespace std::chrono_literals;

namespace rocq::emulator {

char Finding::ID;

/// The instructions that a wave executes before the next has its turn.
static constexpr uint64_t turnLength = 4096;

namespace {

/// Undoes a host program's choice of rounding or of flushing denormals.
class DefaultFloatingPoint {
public:
  DefaultFloatingPoint() {
    std::fegetenv(&saved);
    std::fesetenv(FE_DFL_ENV);
  }
  ~DefaultFloatingPoint() { std::fesetenv(&saved); }

private:
  std::fenv_t saved;
};

/// Calls `Options::progress` when it is due.
class Progress {
public:
  static constexpr auto interval = 100ms;

  Progress(const Options &options, uint64_t total)
      : options(options), total(total) {}

  /// Only for the thread that launched.
  void report() {
    if (!options.progress || isCancelled)
      return;
    auto now = std::chrono::steady_clock::now();
    if (now - last < interval)
      return;
    last = now;
    isCancelled = !options.progress(done, total);
  }

  static Error cancellation() {
    return createStringError(std::errc::operation_canceled,
                             "the launch was cancelled");
  }

  std::atomic<uint64_t> done = 0;
  std::atomic<bool> isCancelled = false;

private:
  const Options &options;
  const uint64_t total;
  std::chrono::steady_clock::time_point last = std::chrono::steady_clock::now();
};

/// Spreads workgroups that do not communicate over the host's cores. Of several
/// findings, it reports that of the first workgroup.
class ParallelRun {
public:
  explicit ParallelRun(Dispatch &dispatch)
      : dispatch(dispatch), progress(dispatch.options, dispatch.size()),
        end(dispatch.size()) {}

  Expected<Counters> run() {
    uint64_t threads = std::min<uint64_t>(
        hardware_concurrency(dispatch.options.threads).compute_thread_count(),
        dispatch.size());
    std::vector<std::future<Counters>> helpers;
    for (uint64_t i = 1; i < threads; ++i)
      helpers.push_back(std::async(std::launch::async,
                                   [this] { return work(/*reports=*/false); }));
    Counters counters = work(/*reports=*/true);
    for (std::future<Counters> &helper : helpers) {
      while (helper.wait_for(Progress::interval) != std::future_status::ready)
        progress.report();
      counters += helper.get();
    }
    if (progress.isCancelled)
      return Progress::cancellation();
    if (finding)
      return make_error<Finding>(*finding);
    return counters;
  }

private:
  Counters work(bool reports) {
    DefaultFloatingPoint environment;
    Tally tally = dispatch.emptyTally();
    Workgroup group(dispatch, tally);
    auto isWanted = [&](uint64_t index) {
      return index < end && !progress.isCancelled;
    };
    for (uint64_t index = next++; isWanted(index); index = next++) {
      group.start(index);
      while (group.status() != Workgroup::Status::Done && isWanted(index)) {
        group.step(turnLength);
        if (reports)
          progress.report();
      }
      ++progress.done;
      if (!group.finding)
        continue;
      std::scoped_lock lock(mutex);
      if (index < end) {
        end = index;
        finding = std::move(group.finding);
      }
    }
    return dispatch.count(tally);
  }

  Dispatch &dispatch;
  Progress progress;
  std::atomic<uint64_t> next = 0, end;
  std::mutex mutex;
  std::optional<std::string> finding;
};

/// Runs workgroups that may wait for each other, on one or more devices, by
/// turns on one host thread.
class InterleavedRun {
public:
  using Dispatches = std::deque<std::unique_ptr<Dispatch>>;

  InterleavedRun(std::vector<Dispatches> ranks, const Options &options)
      : options(options), devices(ranks.size()), history(ranks.size()),
        progress(options, countWorkgroups(ranks)), random(options.seed),
        isAdversarial(ranks.size() > 1) {
    if (isAdversarial && options.checks)
      system.history = &history;
    for (auto [rank, device] : enumerate(devices)) {
      device.queue = std::move(ranks[rank]);
      for (const auto &dispatch : device.queue) {
        dispatch->system = &system;
        if (isAdversarial)
          dispatch->rank = rank;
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
  System system;
  History history;
  Progress progress;
  std::mt19937_64 random;
  const bool isAdversarial;
  std::optional<std::string> finding;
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
  bool hasRoom =
      device.started < dispatch.size() &&
      device.resident.size() < std::max(options.residentWorkgroups, 1u);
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
  const Dispatch &dispatch = *device.queue.front();
  if (device.resident.empty() && device.started == dispatch.size()) {
    device.counters += dispatch.count(device.tally);
    history.endLaunch(&device - devices.data());
    device.started = 0;
    device.spare.clear();
    device.queue.pop_front();
    if (!device.queue.empty())
      device.tally = device.queue.front()->emptyTally();
    return true;
  }
  Workgroup *group = pick(device);
  if (!group)
    return false;
  uint64_t before = device.tally.steps;
  group->step(chooseLength(turnLength), choose(dispatch.waves));
  idle.steps += device.tally.steps - before;
  if (group->status() == Workgroup::Status::Done) {
    finding = std::move(group->finding);
    retire(device, *group);
  }
  return true;
}

/// Every wave waits. Simulated time runs ahead ever faster, so that a time-out
/// of any length fires within some hundred rounds.
void InterleavedRun::passTime() {
  constexpr uint64_t longestJump = uint64_t(1) << 48, roundsForAnyTimeOut = 256;
  if (idle.changes != system.changes)
    idle = {system.changes};
  if (options.realTime)
    std::this_thread::sleep_for(100us);
  system.idleTime += idle.jump;
  idle.jump = std::min(idle.jump + idle.jump / 4 + 1, longestJump);
  // A wave may also count its tries, which takes steps rather than time.
  bool isDeadlock = !options.realTime && ++idle.rounds > roundsForAnyTimeOut &&
                    idle.steps > options.stepLimit / 2;
  for (Device &device : devices) {
    if (isDeadlock && !device.resident.empty()) {
      device.resident.front()->failWithDeadlock();
      finding = device.resident.front()->finding;
      return;
    }
    wake(device);
  }
}

Expected<std::vector<Counters>> InterleavedRun::run() {
  DefaultFloatingPoint environment;
  auto isBusy = [](const Device &device) { return !device.queue.empty(); };
  auto isStopped = [&] { return finding || progress.isCancelled; };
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
  if (finding)
    return make_error<Finding>(*finding);
  std::vector<Counters> counters;
  for (Device &device : devices)
    counters.push_back(std::move(device.counters));
  return counters;
}

Expected<Counters> launch(const Launch &launch, const Memory &memory,
                          const Options &options) {
  auto dispatch = Dispatch::create(launch, memory, options);
  if (!dispatch)
    return dispatch.takeError();
  if (!(*dispatch)->program.communicates)
    return ParallelRun(**dispatch).run();
  std::vector<InterleavedRun::Dispatches> ranks(1);
  ranks[0].push_back(std::move(*dispatch));
  auto counters = InterleavedRun(std::move(ranks), options).run();
  if (!counters)
    return counters.takeError();
  return std::move(counters->front());
}

Expected<std::vector<Counters>> launchRanks(ArrayRef<std::vector<Launch>> ranks,
                                            const Memory &memory,
                                            const Options &options) {
  std::vector<InterleavedRun::Dispatches> queues(ranks.size());
  for (auto [launches, queue] : zip(ranks, queues))
    for (const Launch &launch : launches) {
      auto dispatch = Dispatch::create(launch, memory, options);
      if (!dispatch)
        return dispatch.takeError();
      queue.push_back(std::move(*dispatch));
    }
  return InterleavedRun(std::move(queues), options).run();
}

} // namespace rocq::emulator
