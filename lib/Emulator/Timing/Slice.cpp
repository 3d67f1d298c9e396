//===- Slice.cpp - The instructions that steer a kernel -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Emulator/Timing/Slice.h"

#include "Emulator/Machine/Workgroup.h"

#include <bitset>

using namespace llvm;

namespace rocq::emulator {
namespace {

/// The registers whose values are wanted at some point of the program.
using Wanted = std::bitset<reg::end>;

/// Walks backwards from branches and addresses, as if all lanes were active.
class Slicer {
public:
  Slicer(const Program &program, ArrayRef<Operation> operations,
         const BitVector &known, bool throughData)
      : program(program), operations(operations), throughData(throughData),
        needed(known), before(operations.size()) {}

  BitVector run();

private:
  bool writesWantedMemory(const Operation &operation) const;
  bool isNeeded(const Instruction &instruction, const Wanted &after) const;
  bool visit(const Instruction &instruction);

  const Program &program;
  ArrayRef<Operation> operations;
  const bool throughData;
  BitVector needed;
  std::vector<Wanted> before;
  /// Whether something is wanted that was read from LDS, from scratch memory,
  /// or by a flat address, which may be in either.
  bool wantsLds = false, wantsScratch = false, wantsFlat = false;
};

} // namespace

static bool isExec(const Operand &operand) {
  return operand.first <= reg::exec + 1 && operand.end() > reg::exec;
}

static bool writesExec(const Instruction &instruction) {
  return any_of(instruction.operands, [](const Operand &operand) {
    return operand.isWritten && isExec(operand);
  });
}

static bool isAddress(const Operation &operation, unsigned operand) {
  if (operation.kind == Operation::Lds)
    return operand == operation.ldsAddress && !operation.ldsOffsets.empty();
  return operation.writes ? operand != operation.data : operation.reads;
}

static bool usesLds(const Operation &operation) {
  return operation.kind == Operation::Lds ||
         operation.space == Operation::Space::Flat;
}

static bool usesScratch(const Operation &operation) {
  return operation.space != Operation::Space::Global;
}

bool Slicer::writesWantedMemory(const Operation &operation) const {
  // `StaleLds` finds the LDS writes that matter, but sees no flat read.
  if (operation.kind == Operation::Lds)
    return operation.writes && (throughData ? wantsLds : wantsFlat);
  return (wantsLds && operation.loadsToLds) ||
         (operation.writes && ((wantsLds && usesLds(operation)) ||
                               (wantsScratch && usesScratch(operation))));
}

bool Slicer::isNeeded(const Instruction &instruction,
                      const Wanted &after) const {
  const Operation &operation = operations[instruction.index];
  bool isWanted = any_of(instruction.operands, [&](const Operand &operand) {
    for (unsigned reg = operand.first; reg < operand.end(); ++reg)
      if (operand.isWritten && after[reg])
        return true;
    return false;
  });
  if (!instruction.fallsThrough || writesExec(instruction))
    return true;
  switch (operation.kind) {
  case Operation::Matrix:
  case Operation::Lds:
  case Operation::Memory:
    return (isWanted && throughData) || writesWantedMemory(operation);
  case Operation::Scalar:
    return isWanted || !instruction.isPure;
  case Operation::Branch:
  case Operation::Barrier:
    return true;
  default:
    return isWanted;
  }
}

/// Returns whether anything more is wanted than at its last visit.
bool Slicer::visit(const Instruction &instruction) {
  const Operation &operation = operations[instruction.index];
  Wanted wanted;
  if (instruction.fallsThrough)
    wanted = before[instruction.index + 1];
  if (instruction.target)
    wanted |= before[instruction.targetIndex];
  bool runs = needed[instruction.index] || isNeeded(instruction, wanted);
  needed[instruction.index] = runs;
  std::tuple wantedMemory(wantsLds, wantsScratch, wantsFlat);
  if (runs && operation.reads) {
    wantsLds |= usesLds(operation);
    wantsScratch |= usesScratch(operation);
    wantsFlat |= operation.space == Operation::Space::Flat;
  }

  for (const Operand &operand : instruction.operands)
    if (operand.isWritten && operand.width == 32 && !operation.keepsLanes)
      for (unsigned reg = operand.first; reg < operand.end(); ++reg)
        wanted[reg] = false;
  for (auto [index, operand] : enumerate(instruction.operands))
    if (operand.isRead && (runs || isAddress(operation, index)))
      for (unsigned reg = operand.first; reg < operand.end(); ++reg)
        wanted[reg] = true;
  return std::exchange(before[instruction.index], wanted) != wanted ||
         wantedMemory != std::tuple(wantsLds, wantsScratch, wantsFlat);
}

BitVector Slicer::run() {
  // Computed jumps and register numbers hide where a value goes.
  if (any_of(program.instructions, [](const Instruction &instruction) {
        return instruction.jumpsIndirectly || instruction.relativeOperands ||
               StringRef(instruction.text).starts_with("s_set_gpr_idx_on");
      }))
    return needed.set();
  for (bool changed = true; changed;) {
    changed = false;
    for (const Instruction &instruction : reverse(program.instructions))
      changed |= visit(instruction);
  }
  return needed;
}

BitVector guessSteering(const Program &program, ArrayRef<Operation> operations,
                        const BitVector &known, bool throughData) {
  return Slicer(program, operations, known, throughData).run();
}

void StaleValues::follow(const Instruction &instruction,
                         const Operation &operation, bool runs,
                         const Wave &wave, SmallVectorImpl<uint32_t> &missed) {
  uint64_t exec = wave.exec(), allLanes = wave.allLanes();
  auto lanesOf = [&](const Operand &operand) {
    return operand.isVector() && !operation.crossesLanes ? exec : allLanes;
  };
  std::optional<uint32_t> cause;
  if (!runs)
    cause = instruction.index;
  if (runs || operation.reads || operation.writes)
    for (auto [index, operand] : enumerate(instruction.operands)) {
      if (!operand.isRead || (!runs && !isAddress(operation, index)))
        continue;
      for (unsigned reg = operand.first; reg < operand.end(); ++reg) {
        if (!(lanes[reg] & lanesOf(operand)))
          continue;
        // A wrong value does no harm while it stays in ordinary registers.
        if (instruction.isPure && !writesExec(instruction))
          cause = causes[reg];
        else
          missed.push_back(causes[reg]);
      }
    }
  for (const Operand &operand : instruction.operands) {
    if (!operand.isWritten)
      continue;
    for (unsigned reg = operand.first; reg < operand.end(); ++reg)
      if (cause) {
        lanes[reg] |= lanesOf(operand);
        causes[reg] = *cause;
      } else if (operand.width == 32 && !operation.keepsLanes) {
        lanes[reg] &= operand.isVector() ? ~exec : 0;
      }
  }
}

void StaleLds::follow(const Instruction &instruction,
                      const Operation &operation, bool runs, const Wave &wave,
                      SmallVectorImpl<uint32_t> &missed) {
  if (!runs && !operation.writes)
    return;
  causes.resize(divideCeil(wave.group.dispatch.ldsBytes, 4), fresh);
  const Row &base = wave.row(instruction.operands[operation.ldsAddress].first);
  for (uint32_t offset : operation.ldsOffsets)
    for (unsigned lane : LanesOf(wave.exec())) {
      // As in the instruction, the sum wraps at 32 bits.
      uint64_t start = base[lane] + offset;
      uint64_t end = start + operation.elementBytes;
      bool coversDwords = start % 4 == 0 && end % 4 == 0;
      for (uint64_t i = start / 4; 4 * i < end && i < causes.size(); ++i) {
        if (!runs)
          causes[i] = instruction.index;
        else if (operation.reads && causes[i] != fresh)
          missed.push_back(causes[i]);
        else if (coversDwords)
          causes[i] = fresh;
      }
    }
}

} // namespace rocq::emulator
