//===- ComputeUnit.cpp - Replays waves in cycles --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Each wave is queued for the cycle at which it next tries to issue. If it then
// finds something in its way, it is queued again for when that is gone, and the
// cycles between are a stall. No cycle is visited in which nothing happens.
//
//===----------------------------------------------------------------------===//

#include "Emulator/Timing/ComputeUnit.h"

#include "Emulator/Timing/Paths.h"

#include <list>
#include <queue>

using namespace llvm;

namespace rocq::emulator {

StringRef nameOf(Stall stall) {
  static constexpr StringRef names[stallCount] = {
      "matrix",        "vector",    "issue", "dependency",   "nop",
      "branch",        "lds_queue", "lds",   "memory_queue", "memory",
      "scalar_memory", "barrier",   "drain"};
  return names[unsigned(stall)];
}

namespace {

struct TimedGroup;

struct TimedWave {
  TimedGroup *group;
  /// Those that it has yet to issue.
  ArrayRef<Step> steps;
  uint8_t simd = 0, place = 0, priority = 0;
  /// Among waves of one priority, the oldest issues first.
  uint32_t age = 0;
  /// When it came to its next step, and up to when its time is accounted for.
  Cycle arrival = 0, now = 0;
  /// When the operations of each queue complete. No counter goes past 63.
  std::array<Ring<64>, queueCount> completions;
  /// When each register has its value, on a chip that tracks that.
  std::vector<Cycle> ready;
  uint64_t signalled = 0;
  bool isAtBarrier = false;
};

struct TimedGroup {
  Requester requester;
  std::vector<TimedWave> waves;
  uint64_t completedBarriers = 0;
};

/// When each part of a SIMD takes another instruction.
struct Simd {
  Cycle matrix = 0, vector = 0, scalar = 0, memory = 0;
  /// Until when the last matrix instruction keeps others out.
  Cycle registerHold = 0, vectorHold = 0, packedHold = 0;
  /// A bit for each place that a wave has.
  uint64_t places = 0;
};

/// The latest of several things that a wave must wait for.
struct Obstacle {
  Cycle until;
  Stall stall = Stall::None;

  void add(Cycle cycle, Stall reason) {
    if (cycle > until)
      *this = {cycle, reason};
  }
};

class ComputeUnit {
public:
  ComputeUnit(const Recording &recording, const Placement &placement,
              const Calibration &calibration, double gigahertz,
              function_ref<void(const Interval &)> observe)
      : recording(recording), unit(recording.device.unit), placement(placement),
        observe(observe), lds(recording),
        memory(recording, calibration, gigahertz) {
    result.instructions.resize(recording.operations.size());
  }

  Replay run();

private:
  void startWorkgroup(Cycle now);
  void enqueue(TimedWave &wave);
  void spend(TimedWave &wave, Cycle until, Stall stall);
  Obstacle findObstacle(const TimedWave &wave) const;
  void occupyPipes(TimedWave &wave, const Operation &operation, Step step);
  void issue(TimedWave &wave);
  void completeBarrier(TimedGroup &group, Cycle now);
  void end(TimedWave &wave);

  const Recording &recording;
  const UnitDesign &unit;
  const Placement &placement;
  function_ref<void(const Interval &)> observe;

  std::array<Simd, simdsPerUnit> simds;
  LdsPath lds;
  MemoryPath memory;
  std::list<TimedGroup> groups;
  /// By cycle, then priority, then age.
  using Turn = std::pair<uint64_t, TimedWave *>;
  std::priority_queue<Turn, std::vector<Turn>, std::greater<>> turns;
  uint32_t startedGroups = 0, startedWaves = 0;
  Cycle lastEnd = 0;
  Replay result;
};

} // namespace

void ComputeUnit::enqueue(TimedWave &wave) {
  constexpr unsigned ageBits = 18, highestPriority = 3;
  turns.emplace((wave.now << 2 | (highestPriority - wave.priority)) << ageBits |
                    wave.age,
                &wave);
}

void ComputeUnit::startWorkgroup(Cycle now) {
  uint32_t number = startedGroups++;
  const Assignment &assignment = placement.assignments[number];
  TimedGroup &group = groups.emplace_back(
      Requester{assignment, number, number >= placement.occupancy});
  group.waves.reserve(assignment.trace->waves.size());
  result.matrixCycles += assignment.weight * assignment.trace->matrixCycles;
  for (const std::vector<Step> &steps : assignment.trace->waves) {
    Simd &simd = *min_element(simds, [](const Simd &a, const Simd &b) {
      return std::popcount(a.places) < std::popcount(b.places);
    });
    TimedWave &wave = group.waves.emplace_back(&group, steps);
    wave.simd = &simd - simds.data();
    wave.place = std::countr_one(simd.places);
    simd.places |= uint64_t(1) << wave.place;
    wave.age = startedWaves++;
    wave.arrival = wave.now = now;
    wave.ready.resize(unit.vectorLatency ? reg::end : 0);
    enqueue(wave);
  }
}

/// Charges the wave's next step with the time up to `until`.
void ComputeUnit::spend(TimedWave &wave, Cycle until, Stall stall) {
  if (until <= wave.now)
    return;
  const Requester &requester = wave.group->requester;
  uint32_t index = wave.steps.front().instruction;
  result.instructions[index].cycles[unsigned(stall)] +=
      requester.assignment.weight * (until - wave.now);
  if (observe)
    observe({wave.now, until, stall, index, requester.number, wave.simd,
             wave.place});
  wave.now = until;
}

Obstacle ComputeUnit::findObstacle(const TimedWave &wave) const {
  Step step = wave.steps.front();
  const Operation &operation = recording.operations[step.instruction];
  const Simd &simd = simds[wave.simd];
  Obstacle obstacle{wave.now};
  if (step.detail == Step::skipped)
    return obstacle;
  switch (operation.kind) {
  case Operation::Matrix: {
    unsigned scales = operation.isScaled ? unit.slotCycles : 0;
    obstacle.add(std::max(simd.matrix, wave.arrival + scales), Stall::Matrix);
    obstacle.add(simd.vector + scales, Stall::Vector);
    break;
  }
  case Operation::Vector:
    obstacle.add(operation.isPacked ? simd.packedHold : simd.vectorHold,
                 Stall::Matrix);
    obstacle.add(simd.vector, Stall::Vector);
    break;
  case Operation::Lds:
    obstacle.add(simd.registerHold, Stall::Matrix);
    obstacle.add(lds.accepts(wave.simd), Stall::LdsQueue);
    break;
  case Operation::Memory:
    obstacle.add(simd.registerHold, Stall::Matrix);
    obstacle.add(simd.memory, Stall::Issue);
    obstacle.add(memory.accepts(), Stall::MemoryQueue);
    break;
  case Operation::Scalar:
  case Operation::ScalarMemory:
    obstacle.add(simd.scalar, Stall::Issue);
    break;
  case Operation::Wait:
  case Operation::End: {
    static constexpr Stall reasons[queueCount] = {
        Stall::Lds, Stall::Memory, Stall::Memory, Stall::ScalarMemory};
    for (auto [queue, left, reason] :
         zip(wave.completions, operation.waitsFor, reasons))
      obstacle.add(queue.before(left),
                   operation.kind == Operation::End ? Stall::Drain : reason);
    break;
  }
  default:
    break;
  }
  if (!wave.ready.empty())
    for (const Operand &operand :
         recording.program.instructions[step.instruction].operands)
      if (operand.isRead)
        for (unsigned reg = operand.first; reg < operand.end(); ++reg)
          obstacle.add(wave.ready[reg], Stall::Dependency);
  return obstacle;
}

void ComputeUnit::occupyPipes(TimedWave &wave, const Operation &operation,
                              Step step) {
  const Instruction &instruction =
      recording.program.instructions[step.instruction];
  const Requester &requester = wave.group->requester;
  Simd &simd = simds[wave.simd];
  Cycle now = wave.now, free = now + operation.pipeCycles;
  auto access = [&]() -> const Access & {
    return requester.assignment.trace->accesses[step.detail];
  };
  auto completeAt = [&](Cycle cycle) {
    auto &queue = wave.completions[unsigned(instruction.queue)];
    queue.push(std::max(cycle, queue.before(0)));
  };
  switch (operation.kind) {
  case Operation::Matrix:
    simd.matrix = free;
    simd.vector = now + unit.slotCycles;
    simd.registerHold = now + operation.registerHold;
    simd.vectorHold = now + operation.vectorHold;
    simd.packedHold = now + operation.packedHold;
    break;
  case Operation::Vector:
    simd.vector = free;
    break;
  case Operation::Scalar:
    simd.scalar = free;
    wave.priority = operation.priority.value_or(wave.priority);
    break;
  case Operation::Lds:
    completeAt(lds.issue(now, wave.simd, operation, step.detail));
    result.instructions[step.instruction].conflictCycles +=
        requester.assignment.weight * step.detail;
    break;
  case Operation::Memory:
    simd.memory = free;
    completeAt(memory.issue(now, requester, operation, access()));
    if (operation.loadsToLds)
      lds.fill(now, wave.simd, access().bytes);
    break;
  case Operation::ScalarMemory:
    simd.scalar = free;
    completeAt(memory.issueScalar(now, requester, operation, access()));
    break;
  default:
    break;
  }
  if (operation.latency)
    for (const Operand &operand : instruction.operands)
      if (operand.isWritten)
        std::fill_n(&wave.ready[operand.first], operand.count,
                    now + operation.latency);
}

static void advance(TimedWave &wave) {
  wave.steps = wave.steps.drop_front();
  wave.arrival = wave.now;
}

/// Lets the waves go on, if every one that still runs has signalled.
void ComputeUnit::completeBarrier(TimedGroup &group, Cycle now) {
  if (any_of(group.waves, [&](const TimedWave &wave) {
        return !wave.steps.empty() && wave.signalled <= group.completedBarriers;
      }))
    return;
  ++group.completedBarriers;
  for (TimedWave &wave : group.waves)
    if (std::exchange(wave.isAtBarrier, false)) {
      spend(wave, now, Stall::Barrier);
      advance(wave);
      enqueue(wave);
    }
}

void ComputeUnit::end(TimedWave &wave) {
  TimedGroup &group = *wave.group;
  Cycle now = wave.now;
  simds[wave.simd].places &= ~(uint64_t(1) << wave.place);
  if (any_of(group.waves, [](TimedWave &w) { return !w.steps.empty(); }))
    return completeBarrier(group, now);
  result.cycles +=
      group.requester.assignment.weight * (now - std::exchange(lastEnd, now));
  groups.remove_if([&](const TimedGroup &other) { return &other == &group; });
  if (startedGroups < placement.assignments.size())
    startWorkgroup(now);
}

void ComputeUnit::issue(TimedWave &wave) {
  Step step = wave.steps.front();
  const Operation &operation = recording.operations[step.instruction];
  TimedGroup &group = *wave.group;
  result.instructions[step.instruction].executions +=
      group.requester.assignment.weight;
  if (step.detail == Step::skipped) {
    spend(wave, wave.now + unit.slotCycles, Stall::None);
  } else {
    occupyPipes(wave, operation, step);
    spend(wave, wave.now + operation.issueCycles,
          operation.kind == Operation::Nop ? Stall::Nop : Stall::None);
  }
  if (operation.kind == Operation::Branch &&
      wave.steps[1].instruction != step.instruction + 1)
    spend(wave, wave.now - operation.issueCycles + unit.takenBranchCycles,
          Stall::Branch);
  if (operation.signalsBarrier) {
    ++wave.signalled;
    completeBarrier(group, wave.now);
  }
  if (operation.awaitsBarrier && wave.signalled > group.completedBarriers) {
    wave.isAtBarrier = true;
    return;
  }
  advance(wave);
  if (wave.steps.empty())
    end(wave);
  else
    enqueue(wave);
}

Replay ComputeUnit::run() {
  while (startedGroups <
         std::min<size_t>(placement.occupancy, placement.assignments.size()))
    startWorkgroup(0);
  while (!turns.empty()) {
    TimedWave &wave = *turns.top().second;
    turns.pop();
    Obstacle obstacle = findObstacle(wave);
    if (obstacle.stall == Stall::None) {
      issue(wave);
    } else {
      spend(wave, obstacle.until, obstacle.stall);
      enqueue(wave);
    }
  }
  return std::move(result);
}

Replay replay(const Recording &recording, const Placement &placement,
              const Calibration &calibration, double gigahertz,
              function_ref<void(const Interval &)> observe) {
  return ComputeUnit(recording, placement, calibration, gigahertz, observe)
      .run();
}

} // namespace rocq::emulator
