//===- Slice.cpp - The instructions that steer a kernel -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Emulator/Timing/Slice.h"

#include <bitset>

using namespace llvm;

namespace rocq::emulator {
namespace {

/// The registers whose values are wanted at some point of the program.
struct Wanted {
  using Registers = std::bitset<reg::end>;
  /// A vector instruction writes only the active lanes, so it supplies what is
  /// read under the same EXEC, but may not supply what is read under another.
  Registers inActiveLanes, inAnyLane;

  bool operator==(const Wanted &) const = default;
  void operator|=(const Wanted &other) {
    inActiveLanes |= other.inActiveLanes;
    inAnyLane |= other.inAnyLane;
  }
  bool contains(const Operand &operand) const {
    for (unsigned reg = operand.first; reg < operand.end(); ++reg)
      if (inActiveLanes[reg] || inAnyLane[reg])
        return true;
    return false;
  }
};

class Slicer {
public:
  Slicer(const Program &program, ArrayRef<Operation> operations,
         const BitVector &stores)
      : program(program), operations(operations), needed(stores),
        before(operations.size()) {}

  BitVector run();

private:
  bool isNeeded(const Instruction &instruction, const Wanted &after) const;
  bool visit(const Instruction &instruction);

  const Program &program;
  ArrayRef<Operation> operations;
  BitVector needed;
  std::vector<Wanted> before;
  /// Whether something that was read from there is wanted.
  bool wantsLds = false, wantsScratch = false;
};

} // namespace

static bool writesExec(const Instruction &instruction) {
  return any_of(instruction.operands, [](const Operand &operand) {
    return operand.isWritten && operand.first <= reg::exec + 1 &&
           operand.end() > reg::exec;
  });
}

/// Whether it may read inactive lanes, or leave active ones unwritten.
static bool crossesLanes(const Instruction &instruction) {
  StringRef name = StringRef(instruction.text).split(' ').first;
  return instruction.unit == Unit::Matrix || name.contains("lane") ||
         name.ends_with("_dpp") ||
         (instruction.unit == Unit::Lds && instruction.isPure);
}

static bool usesLds(const Operation &operation) {
  return operation.kind == Operation::Lds ||
         operation.space == Operation::Space::Flat;
}

static bool usesScratch(const Operation &operation) {
  return operation.space != Operation::Space::Global;
}

bool Slicer::isNeeded(const Instruction &instruction,
                      const Wanted &after) const {
  const Operation &operation = operations[instruction.index];
  if (!instruction.fallsThrough || writesExec(instruction) ||
      any_of(instruction.operands, [&](const Operand &operand) {
        return operand.isWritten && after.contains(operand);
      }))
    return true;
  switch (operation.kind) {
  case Operation::Lds:
  case Operation::Memory:
    return (wantsLds && operation.loadsToLds) ||
           (operation.writes && ((wantsLds && usesLds(operation)) ||
                                 (wantsScratch && usesScratch(operation))));
  case Operation::Scalar:
    return !instruction.isPure;
  case Operation::Branch:
  case Operation::Barrier:
    return true;
  default:
    return false;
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
  bool isNew = !needed[instruction.index] && isNeeded(instruction, wanted);
  bool runs = needed[instruction.index] = needed[instruction.index] || isNew;
  wantsLds |= runs && operation.reads && usesLds(operation);
  wantsScratch |= runs && operation.reads && usesScratch(operation);

  bool crosses = runs && crossesLanes(instruction);
  for (const Operand &operand : instruction.operands)
    if (operand.isWritten && operand.width == 32 && !crosses)
      for (unsigned reg = operand.first; reg < operand.end(); ++reg)
        wanted.inActiveLanes[reg] = false;
  if (writesExec(instruction)) {
    Wanted::Registers vectors = ~Wanted::Registers() << reg::firstVector;
    wanted.inAnyLane |= wanted.inActiveLanes & vectors;
  }

  auto isAddress = [&](unsigned index) {
    if (operation.kind == Operation::Lds)
      return index == operation.ldsAddress && !operation.ldsOffsets.empty();
    return (operation.reads || operation.writes) &&
           !(operation.writes && index == operation.data);
  };
  for (auto [index, operand] : enumerate(instruction.operands))
    if (operand.isRead && (runs || isAddress(index)))
      for (unsigned reg = operand.first; reg < operand.end(); ++reg)
        (crosses && operand.isVector() ? wanted.inAnyLane
                                       : wanted.inActiveLanes)[reg] = true;
  wanted |= before[instruction.index];
  return std::exchange(before[instruction.index], wanted) != wanted || isNew;
}

BitVector Slicer::run() {
  // Computed jumps and register numbers hide where a value goes.
  if (any_of(program.instructions, [](const Instruction &instruction) {
        return instruction.jumpsIndirectly || instruction.relativeOperands ||
               instruction.mnemonic() == "s_set_gpr_idx_on";
      }))
    return needed.set();
  for (bool changed = true; changed;) {
    changed = false;
    for (const Instruction &instruction : reverse(program.instructions))
      changed |= visit(instruction);
  }
  return needed;
}

BitVector sliceSteering(const Program &program, ArrayRef<Operation> operations,
                        const BitVector &stores) {
  return Slicer(program, operations, stores).run();
}

} // namespace rocq::emulator
