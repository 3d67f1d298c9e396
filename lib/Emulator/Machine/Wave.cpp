//===- Wave.cpp - Executes one wavefront ----------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Emulator/Machine/Wave.h"

#include "Emulator/Checks/Errata.h"
#include "Emulator/Machine/Workgroup.h"

#include "llvm/Support/FormatVariadic.h"

using namespace llvm;

namespace rocq::emulator {

/// NaN as an f32, and as either half of two f16 or bf16.
static constexpr uint32_t rubbish = 0x7FF77FF7;

Wave::Wave(Workgroup &group, unsigned index)
    : group(group), program(group.dispatch.program), chip(group.dispatch.chip),
      index(index), lanes(program.lanes), checks(group.dispatch.options.checks),
      vectors(std::make_unique_for_overwrite<Row[]>(
          program.vectorEnd + reg::longestTuple - reg::firstVector)) {}

void Wave::reset() {
  state = State::Running;
  next = program.entry;
  current = &program.instructions[next];
  steps = signalled = passed = 0;
  indexedOperands = 0;
  polls.clear();
  scalars.fill(rubbish);
  scalars[reg::scc] = 0;
  for (unsigned reg = reg::firstVector; reg < program.vectorEnd; ++reg)
    row(reg).fill(rubbish);
  scratch.reset();
  scoreboard.reset();
  if (checks) {
    taint.reset();
    hazards.reset();
  }
}

ROCQ_SIMD static void blend(uint32_t *to, const uint32_t *from, uint64_t mask,
                            uint32_t bits) {
  for (unsigned first = 0; first < maxLanes; first += 32) {
    uint32_t part = mask >> first;
    for (unsigned lane = 0; part && lane < 32; ++lane) {
      uint32_t taken = part >> lane & 1 ? bits : 0;
      to[first + lane] ^= (to[first + lane] ^ from[first + lane]) & taken;
    }
  }
}

void Wave::write(unsigned reg, const Row &values, uint64_t mask,
                 uint32_t bits) {
  if (reg < reg::firstVector)
    return;
  if (mask != allLanes() || bits != ~0u)
    return blend(row(reg).data(), values.data(), mask, bits);
  if (lanes == maxLanes)
    row(reg) = values;
  else
    std::copy_n(values.begin(), 32, row(reg).begin());
}

/// On CDNA an operation stalls while its counter is full, which is a wait.
/// LLVM relies on that (ROCm/rocm-systems#11202).
static void issue(Scoreboard &scoreboard, const Chip &chip, Queue queue) {
  constexpr unsigned mostVmcnt = 63, mostLgkmcnt = 15;
  scoreboard.issue(queue);
  if (chip.isCdna())
    scoreboard.wait(queue, queue == Queue::Load ? mostVmcnt : mostLgkmcnt);
}

void Wave::execute(const Instruction &instruction) {
  if (instruction.queue != Queue::None)
    issue(scoreboard, chip, instruction.queue);
  if (!checks)
    return instruction.run(*this, instruction);
  scoreboard.check(*this, instruction);
  hazards.check(*this, instruction);
  if (!instruction.errata.empty())
    checkErrata(*this, instruction);
  if (state == State::Ended)
    return;
  if (!instruction.isPure || !taint.touches(instruction))
    return instruction.run(*this, instruction);
  taint.propagate(*this, instruction);
  requireDefined(Operand::registers(reg::exec, lanes / 32),
                 "decides which lanes run");
}

void Wave::executeIndexed(const Instruction &instruction) {
  Instruction moved = instruction;
  unsigned offset = scalars[reg::m0], operands = instruction.relativeOperands;
  bool isGlobalMode = operands == 0;
  if (isGlobalMode) {
    offset &= 0xFF;
    operands = indexedOperands;
  }
  for (auto [position, operand] : enumerate(moved.operands)) {
    if (!hasBit(operands, position) || operand.kind != Operand::Register ||
        (isGlobalMode && !operand.isVector()))
      continue;
    unsigned end = program.endOfFile(operand.first);
    operand.first += std::min(offset, 256u);
    if (operand.end() > end)
      return fail(FindingKind::OutOfBounds, "register index " + Twine(offset));
  }
  if (requireDefined(Operand::registers(reg::m0), "indexes registers"))
    execute(moved);
}

/// One that the emulator does not know has no successor to skip to.
bool Wave::skips(const Instruction &instruction) const {
  return mode & mode::skipVectors && chip.isCdna() &&
         !StringRef(instruction.text).starts_with("s_") &&
         instruction.fallsThrough;
}

void Wave::run(uint64_t budget) {
  const Instruction *instructions = program.instructions.data();
  uint64_t *executed = group.tally.executed.data();
  uint64_t limit = group.dispatch.stepLimit(), done = 0;
  budget = std::min(budget, limit - steps);
  for (; done < budget && state == State::Running; ++done) {
    current = &instructions[next++];
    if (skips(*current))
      continue;
    ++executed[current->index];
    if (current->relativeOperands ||
        (indexedOperands && current->unit == Unit::Valu))
      executeIndexed(*current);
    else
      execute(*current);
  }
  steps += done;
  group.tally.steps += done;
  if (steps == limit && state != State::Ended)
    fail(FindingKind::Deadlock,
         formatv("the wave has not ended within the step limit of {0} "
                 "instructions, and may be in an endless loop",
                 limit));
}

void Wave::poll(uint64_t hash) {
  constexpr size_t longestLoop = 64;
  hash += current->index;
  if (!is_contained(polls, hash)) {
    if (polls.size() == longestLoop)
      polls.clear();
    polls.push_back(hash);
  } else if (state == State::Running) {
    state = State::Polling;
    if (group.dispatch.options.realTime)
      steps = 0;
  }
}

Fault Wave::locate(FindingKind kind, const Twine &message,
                   std::optional<unsigned> lane) const {
  return {kind, current->address,
          formatv("{0}: {1}\n  in {2}, wave {3}, lane {4}\n  at {5:x}: {6}",
                  nameOf(kind), message.str(),
                  group.dispatch.describe(group.id), index,
                  lane.value_or(std::countr_zero(exec()) % maxLanes),
                  current->address, current->text)};
}

void Wave::fail(FindingKind kind, const Twine &message,
                std::optional<unsigned> lane) {
  group.fail(locate(kind, message, lane));
  state = State::Ended;
}

bool Wave::report(FindingKind kind, const Twine &message,
                  std::optional<unsigned> lane) {
  if (group.dispatch.ignores(kind))
    return true;
  if (!group.dispatch.options.keepGoing) {
    fail(kind, message, lane);
    return false;
  }
  if (group.isFirstFault(kind, *current))
    group.passedFaults.push_back(locate(kind, message, lane));
  return true;
}

bool Wave::reportTaint(OriginId id, StringRef effect,
                       std::optional<unsigned> lane) {
  const Origin &origin = group.origin(id);
  return report(origin.findingKind(),
                origin.describe() + "; the value " + effect, lane);
}

bool Wave::requireDefined(const Operand &operand, StringRef effect,
                          uint64_t mask) {
  if (!taint.originOf(operand))
    return true;
  for (unsigned reg = operand.first; reg < operand.end(); ++reg)
    for (unsigned lane : LanesOf(operand.isVector() ? mask : mask != 0))
      if (taint.bits(reg, lane))
        return reportTaint(taint.originOf(Operand::registers(reg)), effect,
                           operand.isVector() ? std::optional(lane)
                                              : std::nullopt);
  return true;
}

OriginId Wave::openQuestion(StringRef question, unsigned lane) {
  return group.addOrigin({.kind = Origin::Open,
                          .instruction = current,
                          .wave = index,
                          .lane = lane,
                          .question = question});
}

} // namespace rocq::emulator
