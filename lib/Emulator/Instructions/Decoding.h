//===- Decoding.h - Gives an instruction its meaning ------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_LIB_EMULATOR_INSTRUCTIONS_DECODING_H
#define ROCQ_LIB_EMULATOR_INSTRUCTIONS_DECODING_H

#include "Emulator/Decode/Syntax.h"

namespace rocq::emulator {

/// What a family of instructions needs to give one of them its meaning.
struct Decoding {
  Syntax &syntax;
  Instruction &instruction;
  const Chip &chip;
  unsigned lanes;
  /// The first four bytes of the machine code.
  uint32_t firstWord;

  llvm::StringRef name() const { return syntax.name; }
  /// Past the last one, this adds absent ones.
  Operand &operand(unsigned index) const {
    if (index >= instruction.operands.size())
      instruction.operands.resize(index + 1);
    return instruction.operands[index];
  }
  /// Adds absent operands until there are `count`.
  void padOperands(unsigned count) const { operand(count - 1); }
  unsigned operandCount() const { return instruction.operands.size(); }
  Operand &addOperand(Operand operand) const {
    return instruction.operands.emplace_back(operand);
  }
  Operand laneMask(unsigned first) const {
    return Operand::registers(first, lanes / 32);
  }
  bool bind(Instruction::Action action) const {
    instruction.run = std::move(action);
    return true;
  }
  bool bindPure(Instruction::Action action) const {
    instruction.isPure = true;
    return bind(std::move(action));
  }
};

// Each returns whether the instruction is of its family.
bool bindControl(const Decoding &decoding);
bool bindScalar(const Decoding &decoding);
bool bindVector(const Decoding &decoding);
bool bindCrossLane(const Decoding &decoding);
bool bindConversion(const Decoding &decoding);
bool bindMatrix(const Decoding &decoding);
bool bindBlockMatrix(const Decoding &decoding);
bool bindLds(const Decoding &decoding);
bool bindScalarMemory(const Decoding &decoding);
bool bindVectorMemory(const Decoding &decoding);
/// The two halves of a VOPD instruction, which read before either writes.
bool bindDual(const Decoding &decoding, Syntax &second);

} // namespace rocq::emulator

#endif // ROCQ_LIB_EMULATOR_INSTRUCTIONS_DECODING_H
