//===- Operation.cpp - What an instruction asks of a unit -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Emulator/Timing/Operation.h"

#include "Emulator/Decode/Syntax.h"
#include "Emulator/Machine/Transfer.h"

using namespace llvm;

namespace rocq::emulator {
namespace {

struct Classifier {
  const Instruction &instruction;
  Syntax &syntax;
  const Chip &chip;
  const UnitDesign &unit;
  unsigned lanes;
  Operation operation = {};

  Operation run();

private:
  StringRef name() const { return syntax.name; }
  unsigned immediate() const {
    return syntax.operands.empty() ? 0 : syntax.operands.front().value;
  }

  void classifyMatrix();
  void classifyVector();
  void classifyLds();
  void classifyMemory();
  void classifyScalar();
};

} // namespace

void Classifier::classifyMatrix() {
  operation.kind = Operation::Matrix;
  operation.pipeCycles = instruction.matrixCycles;
  if (!chip.isCdna()) {
    operation.vectorHold = operation.packedHold = instruction.matrixCycles;
    operation.latency = instruction.matrixCycles;
    return;
  }
  // It reads A and B at four registers a slot.
  unsigned a = instruction.operands[1].count, b = instruction.operands[2].count;
  unsigned slot = unit.slotCycles, whole = instruction.matrixCycles + 2 * slot;
  operation.registerHold = slot * (1 + std::max(a, b) / 4);
  operation.vectorHold =
      instruction.isWideMatrix ? whole : operation.registerHold;
  operation.packedHold = whole + (a >= 4 ? slot : 0);
  operation.isScaled = name().contains("_scale_");
}

void Classifier::classifyVector() {
  using Forwarding = Instruction::Forwarding;
  operation.kind = Operation::Vector;
  operation.isPacked =
      instruction.forwarding == Forwarding::Dot ||
      (name().starts_with("v_pk_") && name().ends_with("_f32"));
  // A conversion of 32 values is as slow as the registers that it moves.
  unsigned slots = 1;
  for (const Operand &operand : instruction.operands)
    slots = std::max(slots, operand.count / 2u);
  bool isTranscendental = instruction.forwarding == Forwarding::Transcendental;
  if (name().contains("_f64"))
    slots = std::max(unit.doubleSlots, isTranscendental ? 4u : 1u);
  else if (isTranscendental)
    slots = unit.transcendentalSlots;
  else if (name().starts_with("v_mul_lo_u32") ||
           name().starts_with("v_mul_hi_") || name().contains("64_u32") ||
           name().contains("64_i32"))
    slots = unit.multiplySlots;
  operation.pipeCycles = slots * unit.slotCycles * lanes / unit.slotLanes;
  if (chip.isCdna())
    operation.issueCycles = operation.pipeCycles;
  else
    operation.latency = unit.vectorLatency + operation.pipeCycles - 1;
}

void Classifier::classifyLds() {
  operation.kind = Operation::Lds;
  for (auto [index, operand] : enumerate(syntax.operands)) {
    bool isResult = instruction.operands[index].isWritten;
    (isResult ? operation.fromLdsBytes : operation.toLdsBytes) +=
        4 * operand.count;
    operation.ldsAddress += isResult;
  }
  if (instruction.isPure)
    return;
  StringRef suffix = name();
  bool isRead = suffix.consume_front("ds_read");
  bool isWrite = suffix.consume_front("ds_write");
  operation.reads = !isWrite;
  operation.writes = !isRead;
  bool isDouble = suffix.consume_front("2");
  unsigned stride = suffix.consume_front("st64") ? 64 : 1;
  std::optional<Element> element = Element::parse(suffix.drop_front());
  operation.elementBytes = element                 ? element->bytes
                           : suffix.contains("64") ? 8
                                                   : 4;
  if (!isDouble)
    return operation.ldsOffsets.push_back(syntax.number("offset").value_or(0));
  for (StringRef key : {"offset0", "offset1"})
    operation.ldsOffsets.push_back(syntax.number(key).value_or(0) * stride *
                                   operation.elementBytes);
}

void Classifier::classifyMemory() {
  bool isScalar = instruction.queue == Queue::Scalar;
  operation.kind = isScalar ? Operation::ScalarMemory : Operation::Memory;
  bool isAtomic = name().contains("_atomic_");
  operation.reads = isAtomic || name().contains("_load_");
  operation.writes = isAtomic || name().contains("_store_");
  operation.loadsToLds = name().contains("_lds_") || syntax.flag("lds");
  operation.bypassesCaches = instruction.communicates && operation.reads;
  if (name().starts_with("flat_"))
    operation.space = Operation::Space::Flat;
  if (name().starts_with("scratch_"))
    operation.space = Operation::Space::Scratch;
  if (operation.writes && !isScalar && !name().starts_with("buffer_"))
    operation.data = 1 + instruction.operands[0].isWritten;
}

void Classifier::classifyScalar() {
  constexpr unsigned sleepCycles = 64;
  operation.latency = unit.scalarLatency;
  if (name() == "s_endpgm") {
    operation.kind = Operation::End;
    operation.waitsFor = {};
  } else if (instruction.target || instruction.jumpsIndirectly) {
    operation.kind = Operation::Branch;
  } else if (name() == "s_sleep") {
    operation.kind = Operation::Nop;
    operation.issueCycles += sleepCycles * (immediate() & 0x7F);
  } else if (name() == "s_setprio") {
    operation.priority = immediate() & 3;
  }
}

Operation Classifier::run() {
  operation.issueCycles = operation.pipeCycles = unit.slotCycles;
  operation.crossesLanes =
      instruction.unit == Unit::Matrix || syntax.encoding == "dpp" ||
      (name().contains("lane") && !name().contains("firstlane")) ||
      (instruction.unit == Unit::Lds && instruction.isPure);
  operation.keepsLanes =
      syntax.encoding == "dpp" || name().contains("writelane");
  if (instruction.unit == Unit::Matrix) {
    classifyMatrix();
  } else if (instruction.unit == Unit::Valu) {
    classifyVector();
  } else if (instruction.unit == Unit::Lds) {
    classifyLds();
  } else if (instruction.queue != Queue::None) {
    classifyMemory();
  } else if (instruction.unit == Unit::Wait) {
    operation.kind = Operation::Wait;
    operation.waitsFor = instruction.waitsFor;
  } else if (instruction.unit == Unit::Barrier) {
    operation.kind = Operation::Barrier;
    operation.signalsBarrier = name() != "s_barrier_wait";
    operation.awaitsBarrier = name() != "s_barrier_signal";
  } else if (instruction.unit == Unit::Nop) {
    // s_delay_alu only announces a wait for a result, which is modelled itself.
    operation.kind = Operation::Nop;
    operation.issueCycles *= name() == "s_nop" ? instruction.waitStates : 0;
  } else {
    classifyScalar();
  }
  return operation;
}

std::vector<Operation> classify(const Program &program, const Chip &chip,
                                const UnitDesign &unit) {
  std::vector<Operation> operations(program.instructions.size());
  for (auto [instruction, operation] : zip(program.instructions, operations)) {
    std::optional<Syntax> syntax =
        Syntax::parse(StringRef(instruction.text).split(" :: ").first);
    // One that the emulator does not know has no successor, and fails if run.
    bool isKnown = instruction.fallsThrough || instruction.unit == Unit::Salu;
    if (syntax && isKnown)
      operation =
          Classifier{instruction, *syntax, chip, unit, program.lanes}.run();
  }
  return operations;
}

} // namespace rocq::emulator
