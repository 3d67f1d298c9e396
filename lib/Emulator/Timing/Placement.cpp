//===- Placement.cpp - Deals workgroups out to compute units --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Emulator/Timing/Placement.h"

#include <queue>

using namespace llvm;

namespace rocq::emulator {

/// Of a larger grid, an even sample of this size is placed.
static constexpr uint64_t maxPlaced = 1 << 18;
/// The work that is replayed of the rounds between the first and the last. It
/// is more if the workgroups differ, as a few then say little of the rest.
static constexpr uint64_t equalMiddleWork = 200'000,
                          unequalMiddleWork = 4'000'000;

namespace {

/// When a workgroup runs, in units of work.
struct Stay {
  const Trace *trace;
  uint64_t start;

  uint64_t end() const { return start + trace->work; }
};

using Stays = std::vector<Stay>;

} // namespace

static unsigned occupancyOf(const Recording &recording) {
  const UnitDesign &unit = recording.device.unit;
  const Program &program = recording.program;
  unsigned registers = alignTo((program.vectorEnd - reg::firstVector) *
                                   program.lanes / unit.slotLanes,
                               unit.registerGranule);
  unsigned waves = recording.waves;
  unsigned count =
      simdsPerUnit *
      std::min(unit.wavesPerSimd, unit.registersPerSimd / registers) / waves;
  if (waves > 1)
    count = std::min(count, unit.barriers);
  if (recording.ldsBytes)
    count = std::min(count, unit.ldsBytes / recording.ldsBytes);
  return std::max(count, 1u);
}

/// The dies take workgroups by turns. Each gives its next one to the first unit
/// that has room.
static std::vector<Stays> deal(const Recording &recording, unsigned occupancy,
                               uint64_t count) {
  const Device &device = recording.device;
  // When a place is free, and its number.
  using Place = std::pair<uint64_t, unsigned>;
  std::vector<std::priority_queue<Place, std::vector<Place>, std::greater<>>>
      dies(device.dies);
  for (unsigned place = 0; place < occupancy * device.units; ++place)
    dies[place % device.dies].emplace(0, place);
  std::vector<Stays> units(device.units);
  for (uint64_t index = 0; index < count; ++index) {
    auto &places = dies[index % device.dies];
    auto [free, place] = places.top();
    places.pop();
    uint64_t workgroup =
        static_cast<unsigned __int128>(index) * recording.workgroups / count;
    Stay stay{&recording.traceOf(workgroup), free};
    units[place % device.units].push_back(stay);
    places.emplace(stay.end(), place);
  }
  return units;
}

static uint64_t endOf(ArrayRef<Stay> stays) {
  uint64_t end = 0;
  for (const Stay &stay : stays)
    end = std::max(end, stay.end());
  return end;
}

static uint64_t workOf(ArrayRef<Stay> stays) {
  uint64_t work = 0;
  for (const Stay &stay : stays)
    work += stay.trace->work;
  return work;
}

static bool hasLessWork(const Stay &a, const Stay &b) {
  return a.trace->work < b.trace->work;
}

/// The workgroups that run at `time`.
static size_t runningAt(ArrayRef<Stay> stays, uint64_t time) {
  return count_if(stays, [&](const Stay &stay) {
    return stay.start <= time && time < stay.end();
  });
}

/// Whole rounds, of which each workgroup is one from an equal part of `stays`.
static Stays sampleRounds(ArrayRef<Stay> stays, unsigned occupancy,
                          uint64_t middleWork) {
  if (stays.empty())
    return {};
  size_t rounds = stays.size() / occupancy;
  size_t count =
      occupancy *
      std::clamp<size_t>(rounds * middleWork / workOf(stays), 1, rounds);
  Stays sample;
  for (size_t index = 0; index < count; ++index) {
    size_t first = index * stays.size() / count;
    size_t end = (index + 1) * stays.size() / count;
    // The longest has the most say in what the time is spent on.
    sample.push_back(
        *max_element(stays.slice(first, end - first), hasLessWork));
  }
  return sample;
}

Placement place(const Recording &recording) {
  Placement placement{occupancyOf(recording)};
  uint64_t count = std::min(recording.workgroups, maxPlaced);
  if (!count)
    return placement;
  std::vector<Stays> units = deal(recording, placement.occupancy, count);

  // A unit's time lies between that of its longest chain and of all its work.
  ArrayRef<Stay> followed;
  uint64_t longest = 0, lastEnd = 0, allEnds = 0;
  std::vector<uint64_t> starts, ends;
  for (const Stays &stays : units) {
    uint64_t end = endOf(stays), length = end + workOf(stays);
    if (length > longest) {
      longest = length;
      followed = stays;
    }
    lastEnd = std::max(lastEnd, end);
    allEnds += end;
    for (const Stay &stay : stays) {
      starts.push_back(stay.start);
      ends.push_back(stay.end());
    }
  }
  placement.deviceUse = double(allEnds) / lastEnd / units.size();
  sort(starts);
  sort(ends);

  auto assign = [&](ArrayRef<Stay> stays, double weight) {
    for (const Stay &stay : stays) {
      uint64_t middle = stay.start + stay.trace->work / 2;
      double running = (upper_bound(starts, middle) - starts.begin()) -
                       (upper_bound(ends, middle) - ends.begin());
      placement.assignments.push_back(
          {stay.trace, weight, running / runningAt(followed, middle)});
    }
  };
  unsigned round = placement.occupancy;
  ArrayRef<Stay> first = followed.take_front(round),
                 rest = followed.drop_front(first.size());
  ArrayRef<Stay> last = rest.take_back((rest.size() + round - 1) % round + 1),
                 middle = rest.drop_back(last.size());
  auto [least, most] =
      std::minmax_element(followed.begin(), followed.end(), hasLessWork);
  bool areUnequal = 2 * most->trace->work > 3 * least->trace->work;
  Stays sample = sampleRounds(middle, round,
                              areUnequal ? unequalMiddleWork : equalMiddleWork);
  double unplaced = double(recording.workgroups) / count - 1;
  assign(first, 1);
  if (!sample.empty())
    assign(sample,
           (workOf(middle) + unplaced * workOf(followed)) / workOf(sample));
  assign(last, 1);
  return placement;
}

} // namespace rocq::emulator
