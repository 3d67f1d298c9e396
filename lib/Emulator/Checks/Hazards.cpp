//===- Hazards.cpp - Wait states between instructions ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Emulator/Checks/Hazards.h"

#include "Emulator/Program.h"
#include "Emulator/Wave.h"

#include "llvm/Support/FormatVariadic.h"

using namespace llvm;

namespace rocq::emulator {

void Hazards::reset() {
  time = 0;
  writes.fill({});
}

/// Matrix instructions list D, A, B, and then C or a sparse index.
static bool isAccumulator(const Instruction &matrix, const Operand &operand) {
  const Operand &result = matrix.operands[0];
  return &operand == (result.isRead ? &result : &matrix.operands[3]);
}

/// From the table "Required Software-inserted Wait States" of the CDNA manuals.
static unsigned valuWaitStates(const Instruction &writer,
                               const Instruction &user,
                               const Operand &operand) {
  using Forwarding = Instruction::Forwarding;
  if (writer.forwarding == Forwarding::Dot) {
    bool isSame = writer.mnemonic() == user.mnemonic();
    size_t position = &operand - user.operands.data();
    bool isFactor = position == 1 || position == 2;
    if (isSame ? isFactor : operand.isRead || user.unit == Unit::Valu)
      return 3;
  }
  if (user.unit == Unit::Matrix)
    return operand.isRead ? 2 : 0;
  if (user.unit != Unit::Valu)
    return 0;
  bool keepsPart = operand.isWritten && operand.width < 32;
  bool isLate = writer.forwarding == Forwarding::Shifted
                    ? operand.isRead || keepsPart
                    : writer.forwarding == Forwarding::Transcendental &&
                          user.forwarding != writer.forwarding &&
                          operand.isRead;
  return std::max<unsigned>(operand.valuWait, isLate);
}

/// From the same table: vector memory instructions read scalar registers early.
static unsigned scalarWaitStates(const Instruction &writer,
                                 const Instruction &user,
                                 const Operand &operand) {
  if (user.unit != Unit::Load && user.unit != Unit::OtherMemory)
    return 0;
  // The table lists global and scratch loads to LDS, but not a buffer's.
  if (operand.first == reg::m0)
    return writer.unit == Unit::Salu && user.mnemonic().contains("_load_lds_");
  return writer.unit == Unit::Valu ? 5 : 0;
}

/// The wait states between `writer` and the use of its result as `operand`,
/// from the table "VOP3P-Matrix Opcodes Required NOPs" of the CDNA manuals.
static unsigned cdnaWaitStates(const Instruction &writer,
                               const Instruction &user, const Operand &operand,
                               const Chip &chip) {
  bool isMatrix = user.unit == Unit::Matrix;
  if (!operand.isVector())
    return scalarWaitStates(writer, user, operand);
  if (writer.unit == Unit::Valu)
    return valuWaitStates(writer, user, operand);
  if (!operand.isRead && user.unit != Unit::Valu)
    return 0;
  unsigned passes = writer.matrixCycles / 4;
  if (!isMatrix || !isAccumulator(user, operand)) {
    if (writer.isWideMatrix)
      return passes + 2;
    return passes + 3 + (passes > 2 ? chip.extraMatrixWait : 0);
  }
  const Operand &result = writer.operands[0];
  if (result.first == operand.first && result.count == operand.count)
    return 0;
  if (writer.isWideMatrix)
    return user.isWideMatrix ? passes : 0;
  return passes + 1 + chip.extraMatrixWait;
}

/// RDNA interlocks everything but a matrix result that the next matrix
/// instruction multiplies.
static unsigned rdnaWaitStates(const Instruction &writer,
                               const Instruction &user,
                               const Operand &operand) {
  return writer.unit == Unit::Matrix && user.unit == Unit::Matrix &&
         operand.isRead && !isAccumulator(user, operand);
}

void Hazards::check(Wave &wave, const Instruction &instruction) {
  constexpr unsigned longestWait = 20;
  bool isVector =
      instruction.unit == Unit::Valu || instruction.unit == Unit::Matrix;
  for (const Operand &operand : instruction.operands) {
    for (unsigned reg = operand.first; reg < operand.end(); ++reg) {
      const Write &write = writes[reg];
      uint64_t passed = time - write.time;
      if (!write.instruction || passed >= longestWait)
        continue;
      const Instruction &writer = *write.instruction;
      unsigned needed =
          wave.chip.isCdna()
              ? cdnaWaitStates(writer, instruction, operand, wave.chip)
              : rdnaWaitStates(writer, instruction, operand);
      if (passed < needed &&
          !wave.report(FindingKind::Hazard,
                       formatv("{0} is used {1} wait states after `{2}` at "
                               "{3:x} wrote it, and needs {4}",
                               operand.name(reg), passed, writer.text,
                               writer.address, needed)))
        return;
    }
  }
  time += wave.chip.isCdna() ? instruction.waitStates : isVector;
  // An indexed instruction is a temporary copy of the program's.
  const Instruction *writer = &wave.program.instructions[instruction.index];
  for (const Operand &operand : instruction.operands)
    if (operand.isWritten)
      for (unsigned reg = operand.first; reg < operand.end(); ++reg)
        writes[reg] = {isVector || reg == reg::m0 ? writer : nullptr, time};
}

} // namespace rocq::emulator
