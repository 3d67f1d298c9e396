//===- Syntax.h - Parses what the disassembler prints -----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_LIB_EMULATOR_DECODE_SYNTAX_H
#define ROCQ_LIB_EMULATOR_DECODE_SYNTAX_H

#include "Emulator/Decode/Instruction.h"

namespace rocq::emulator {

/// An instruction as LLVM prints it. The printed form is the only one whose
/// operands have a meaning that LLVM's public headers give.
class Syntax {
public:
  /// Fails on an operand that the emulator does not model.
  static std::optional<Syntax> parse(llvm::StringRef text);

  /// Without the encoding's suffix, and as CDNA spells it where RDNA only
  /// renamed the instruction.
  std::string name;
  /// "e32", "e64", "sdwa", "dpp" or empty.
  llvm::StringRef encoding;
  llvm::SmallVector<Operand, 6> operands;

  // Each of these takes the modifier away, so that one that nobody understood
  // is noticed.
  bool flag(llvm::StringRef key) { return word(key).has_value(); }
  std::optional<llvm::StringRef> word(llvm::StringRef key);
  std::optional<int64_t> number(llvm::StringRef key);
  llvm::SmallVector<unsigned, 8> list(llvm::StringRef key);
  /// A list of zeros and ones as a mask, with its first entry in bit 0.
  unsigned mask(llvm::StringRef key, unsigned absent = 0);
  void ignoreModifiers() { modifiers.clear(); }
  bool hasModifiers() const { return !modifiers.empty(); }

private:
  llvm::SmallVector<std::pair<llvm::StringRef, llvm::StringRef>, 6> modifiers;
};

} // namespace rocq::emulator

#endif // ROCQ_LIB_EMULATOR_DECODE_SYNTAX_H
