//===- Survey.cpp - Chooses the workgroups to record ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Workgroups may do unequal work, so many are recorded, and one trace is kept
// for each amount of work.
//
//===----------------------------------------------------------------------===//

#include "Emulator/Checks/FaultLog.h"
#include "Emulator/Machine/Scheduling.h"
#include "Emulator/Timing/Recorder.h"

#include <list>
#include <numbers>
#include <numeric>

using namespace llvm;

namespace rocq::emulator {

/// The work after which a sample is large enough. It is more if the workgroups
/// have turned out to differ, or may do so by what they read.
static constexpr uint64_t sampleWork = 1'500'000,
                          unequalSampleWork = 12'000'000;
static constexpr uint64_t leastSample = 8, leastUnequalSample = 64;
/// The work of a workgroup that does nothing.
static constexpr uint64_t startWork = 1000;
/// Amounts of work that differ by less may share a trace.
static constexpr double sameWork = 1.03;
static constexpr uint64_t maxTraceBytes = uint64_t(2) << 30;

namespace {

/// One attempt to record a launch.
class Survey {
public:
  Survey(Dispatch &dispatch, Recording &recording, BitVector steering,
         bool surveysAll)
      : dispatch(dispatch), recording(recording),
        recorder(dispatch, recording, std::move(steering)),
        progress(dispatch.options, dispatch.size()),
        isInOrder(recorder.communicates()), surveysAll(surveysAll) {}

  /// Returns false if it must be tried again, with what it added to `known`.
  Expected<bool> run(BitVector &known);

private:
  struct Resident {
    uint64_t number;
    std::unique_ptr<Workgroup> group;
    Trace trace;
    StaleState stale;
    /// `System::changes` when it last ran.
    uint64_t lastLook = 0;
  };
  using Residents = std::list<Resident>;

  bool wantsMore() const;
  uint64_t numberOf(uint64_t position) const;
  Residents::iterator start();
  Residents::iterator pick();
  void retire(Residents::iterator resident);

  Dispatch &dispatch;
  Recording &recording;
  Recorder recorder;
  Progress progress;
  /// Workgroups that signal each other all run, in the order of the grid.
  const bool isInOrder, surveysAll;
  Residents residents;
  std::unique_ptr<Workgroup> spare;
  uint64_t started = 0, work = 0, leastWork = UINT64_MAX, mostWork = 0;
  uint64_t keptBytes = 0;
  std::map<int, uint32_t> traceForWork;
  /// When memory last changed.
  uint64_t lastChanges = 0, stepsAtChange = 0;
};

} // namespace

static uint64_t bytesOf(const Trace &trace) {
  uint64_t bytes = trace.accesses.size() * sizeof(Access) +
                   trace.lines.size() * sizeof(uint64_t);
  for (const std::vector<Step> &steps : trace.waves)
    bytes += steps.size() * sizeof(Step);
  return bytes;
}

bool Survey::wantsMore() const {
  if (started == dispatch.size())
    return false;
  if (isInOrder || surveysAll)
    return true;
  bool steersByData = any_of(
      zip(dispatch.memory.regions(), recorder.tally.traffic), [](auto both) {
        auto &[region, traffic] = both;
        return traffic.read.bytes && !isInternal(region);
      });
  if (steersByData || mostWork > leastWork + leastWork / 2)
    return started < leastUnequalSample || work < unequalSampleWork;
  return started < leastSample || work < sampleWork;
}

/// The first and the last workgroup, which bound the addresses, and then the
/// rest in steps of the golden ratio, which no period of the grid keeps up
/// with.
uint64_t Survey::numberOf(uint64_t position) const {
  uint64_t size = dispatch.size();
  if (isInOrder || position == 0)
    return position;
  if (position == 1)
    return size - 1;
  uint64_t rest = size - 1, stride = rest / std::numbers::phi;
  while (std::gcd(stride, rest) != 1)
    ++stride;
  return static_cast<unsigned __int128>(position - 1) * stride % rest;
}

Survey::Residents::iterator Survey::start() {
  if (!spare)
    spare = std::make_unique<Workgroup>(dispatch, recorder.tally);
  Resident &resident =
      residents.emplace_back(numberOf(started++), std::move(spare));
  resident.group->start(resident.number);
  resident.trace.waves.resize(dispatch.waves);
  resident.stale.waves.resize(dispatch.waves);
  return std::prev(residents.end());
}

/// One that can run. There must be a resident one, or one to start.
Survey::Residents::iterator Survey::pick() {
  System &system = *dispatch.system;
  auto found = find_if(residents, [&](const Resident &resident) {
    return resident.group->status() == Workgroup::Status::Runnable ||
           resident.lastLook != system.changes;
  });
  if (found != residents.end()) {
    found->group->wake();
    return found;
  }
  if (wantsMore() &&
      residents.size() <
          dispatch.limitResident(dispatch.options.residentWorkgroups))
    return start();

  // All of them wait, so time passes and they look again by turns.
  constexpr uint64_t idleTicks = 100'000;
  system.idleTime += idleTicks;
  if (std::exchange(lastChanges, system.changes) != system.changes)
    stepsAtChange = recorder.tally.steps;
  residents.splice(residents.end(), residents, residents.begin());
  Workgroup &group = *residents.front().group;
  if (recorder.tally.steps - stepsAtChange > dispatch.stepLimit() / 2)
    group.failWithDeadlock();
  else
    group.wake();
  return residents.begin();
}

void Survey::retire(Residents::iterator resident) {
  Trace &trace = resident->trace;
  trace.work = startWork + trace.lines.size() + trace.matrixCycles / 8;
  for (const std::vector<Step> &steps : trace.waves)
    trace.work += steps.size();
  work += trace.work;
  leastWork = std::min(leastWork, trace.work);
  mostWork = std::max(mostWork, trace.work);
  auto [entry, isNew] = traceForWork.try_emplace(
      int(std::log(trace.work) / std::log(sameWork)), recording.traces.size());
  if (isNew) {
    keptBytes += bytesOf(trace);
    recording.traces.push_back(std::move(trace));
  }
  recording.surveyed[resident->number] = entry->second;
  spare = std::move(resident->group);
  residents.erase(resident);
  if (!isInOrder)
    recorder.undoStores();
  ++progress.done;
}

Expected<bool> Survey::run(BitVector &known) {
  while (!residents.empty() || wantsMore()) {
    auto resident = pick();
    Workgroup &group = *resident->group;
    recorder.takeTurn(group, resident->trace, resident->stale);
    resident->lastLook = dispatch.system->changes;
    if (recorder.findMissed(known))
      return false;
    if (group.finding && group.status() == Workgroup::Status::Done) {
      FaultLog log;
      log.add(group);
      return log.takeError();
    }
    if (keptBytes + bytesOf(resident->trace) > maxTraceBytes)
      return createStringError("kernel '" + dispatch.program.info.name +
                               "' is too long to profile: the record of its "
                               "workgroups passes 2 GiB");
    if (group.status() == Workgroup::Status::Done)
      retire(resident);
    progress.report();
    if (progress.isCancelled)
      return Progress::cancellation();
  }
  for (auto [flows, traffic] : zip(recording.regions, recorder.tally.traffic))
    flows.steers = traffic.read.bytes != 0;
  return true;
}

const Trace &Recording::traceOf(uint64_t workgroup) const {
  auto next = surveyed.lower_bound(workgroup);
  if (next != surveyed.begin() &&
      workgroup - std::prev(next)->first < next->first - workgroup)
    --next;
  return traces[next->second];
}

/// Adds what `count` workgroups with this trace ask of the device.
static void addDemand(Recording &recording, const Trace &trace, double count) {
  recording.matrixCycles += count * trace.matrixCycles;
  DenseSet<uint64_t> seen;
  for (const std::vector<Step> &steps : trace.waves)
    for (Step step : steps) {
      const Operation &operation = recording.operations[step.instruction];
      if (operation.kind != Operation::Memory || step.detail == Step::skipped)
        continue;
      const Access &access = trace.accesses[step.detail];
      if (access.region == Access::noRegion)
        continue;
      RegionFlows &flows = recording.regions[access.region];
      if (operation.writes) {
        flows.written.requestedBytes += count * access.bytes;
        continue;
      }
      for (uint64_t line : trace.linesOf(access))
        if (seen.insert(line).second)
          flows.read.requestedBytes += count * cacheLineBytes;
    }
}

static void addDemands(Recording &recording) {
  // Each surveyed workgroup stands for those that are nearest to it.
  std::vector<double> counts(recording.traces.size());
  auto &surveyed = recording.surveyed;
  uint64_t covered = 0;
  for (auto entry = surveyed.begin(); entry != surveyed.end(); ++entry) {
    auto next = std::next(entry);
    uint64_t end = next == surveyed.end()
                       ? recording.workgroups
                       : entry->first + (next->first - entry->first + 1) / 2;
    counts[entry->second] += end - std::exchange(covered, end);
  }
  for (auto [trace, count] : zip(recording.traces, counts))
    addDemand(recording, trace, count);
}

Expected<std::shared_ptr<const Recording>>
survey(const Launch &launch, const Memory &memory, const Device &device,
       bool surveysAll, const Options &options) {
  Options unchecked = options;
  unchecked.checks = unchecked.countDistinct = unchecked.realTime = false;
  unchecked.workgroups.clear();
  auto created = Dispatch::create(launch, memory, unchecked);
  if (!created)
    return created.takeError();
  Dispatch &dispatch = **created;
  DefaultFloatingPoint environment;
  BitVector known(dispatch.program.instructions.size());
  for (unsigned attempt = 0;; ++attempt) {
    auto recording = std::make_shared<Recording>(
        launch.module, dispatch.program, device,
        classify(dispatch.program, dispatch.chip, device.unit), dispatch.size(),
        dispatch.waves, dispatch.ldsBytes);
    for (const Region &region : dispatch.memory.regions())
      recording->regions.push_back({isInternal(region) ? "" : region.name});
    // Each attempt learns little, so one that keeps failing soon runs it all.
    constexpr unsigned hopefulAttempts = 8, carefulAttempts = 16;
    if (attempt == carefulAttempts)
      known.set();
    BitVector steering = guessSteering(dispatch.program, recording->operations,
                                       known, attempt >= hopefulAttempts);
    System system;
    dispatch.system = &system;
    Expected<bool> isValid =
        Survey(dispatch, *recording, std::move(steering), surveysAll)
            .run(known);
    dispatch.system = nullptr;
    if (!isValid)
      return isValid.takeError();
    if (*isValid) {
      addDemands(*recording);
      return recording;
    }
  }
}

} // namespace rocq::emulator
