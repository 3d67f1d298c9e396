//===- Scoreboard.cpp - Outstanding loads ---------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Emulator/Checks/Scoreboard.h"

#include "Emulator/Decode/Program.h"
#include "Emulator/Machine/Wave.h"

#include "llvm/Support/FormatVariadic.h"

using namespace llvm;

namespace rocq::emulator {

void Scoreboard::reset() {
  issuedIn = completedIn = {};
  loads.fill({});
  usedReads.clear();
  racingReads.clear();
}

void Scoreboard::wait(Queue queue, unsigned left) {
  if (left >= issued(queue) || (queue == Queue::Scalar && left > 0))
    return;
  uint32_t &done = completedIn[unsigned(queue)];
  done = std::max(done, issued(queue) - left);
}

void Scoreboard::failIfUsed(uint32_t read,
                            function_ref<std::string()> message) {
  if (racingReads.contains(read))
    return;
  // A read that no register holds any more cannot be used.
  if (racingReads.size() > 4 * reg::end) {
    DenseMap<uint32_t, std::string> held;
    for (const auto &halves : loads)
      for (const Load &load : halves)
        if (load.queue == Queue::Lds && racingReads.contains(load.number))
          held[load.number] = racingReads[load.number];
    racingReads = std::move(held);
  }
  racingReads[read] = message();
}

bool Scoreboard::isPending(const Load &load, const Instruction &user,
                           const Operand &operand) const {
  bool landsInOrder = !operand.isRead && user.queue == load.queue &&
                      load.queue != Queue::Scalar;
  return load.number > completed(load.queue) && !landsInOrder;
}

/// On RDNA3, a load of 16 bits disturbs all of its register until it lands.
void Scoreboard::checkOtherHalf(Wave &wave, const Instruction &instruction,
                                const Operand &operand,
                                const Load &load) const {
  if (!isPending(load, instruction, operand))
    return;
  const Instruction &source = wave.program.instructions[load.instruction];
  wave.report(FindingKind::MissingWait,
              formatv("half of {0} is {1} before a wait covers the load of "
                      "its other half by `{2}` at {3:x} "
                      "(llvm/llvm-project#157795)",
                      operand.name(operand.first),
                      operand.isRead ? "read" : "overwritten", source.text,
                      source.address));
}

void Scoreboard::use(Wave &wave, const Instruction &instruction,
                     const Operand &operand, unsigned reg, const Load &load) {
  if (isPending(load, instruction, operand)) {
    const Instruction &source = wave.program.instructions[load.instruction];
    if (!wave.report(
            FindingKind::MissingWait,
            formatv(
                "{0} is {1} before a wait covers its load by `{2}` at {3:x}",
                operand.name(reg), operand.isRead ? "read" : "overwritten",
                source.text, source.address)))
      return;
  }
  if (!operand.isRead || load.queue != Queue::Lds || wasUsed(load.number))
    return;
  if (load.number >= usedReads.size())
    usedReads.resize(load.number + 1);
  usedReads.set(load.number);
  if (auto race = racingReads.find(load.number); race != racingReads.end())
    wave.report(FindingKind::Race, race->second + "; the value is used here");
}

/// The halves of its registers that `operand` covers, as [first, last].
static std::pair<unsigned, unsigned> halvesOf(const Operand &operand) {
  return {operand.shift / 16, (operand.shift + operand.width - 1) / 16};
}

void Scoreboard::check(Wave &wave, const Instruction &instruction) {
  for (const Operand &operand : instruction.operands) {
    auto [low, high] = halvesOf(operand);
    for (unsigned reg = operand.first; reg < operand.end(); ++reg) {
      const Load &first = loads[reg][low], &last = loads[reg][high];
      if (first.number)
        use(wave, instruction, operand, reg, first);
      if (last.number && last.instruction != first.instruction)
        use(wave, instruction, operand, reg, last);
    }
    if (low == high && operand.count == 1 && wave.chip.isRdna3())
      checkOtherHalf(wave, instruction, operand, loads[operand.first][1 - low]);
  }
  Load load;
  if (instruction.queue != Queue::None)
    load = {issued(instruction.queue), instruction.index, instruction.queue};
  for (const Operand &operand : instruction.operands) {
    if (!operand.isWritten)
      continue;
    auto [low, high] = halvesOf(operand);
    for (unsigned reg = operand.first; reg < operand.end(); ++reg)
      loads[reg][low] = loads[reg][high] = load;
  }
}

} // namespace rocq::emulator
