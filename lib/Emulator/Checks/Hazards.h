//===- Hazards.h - Wait states between instructions -------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_LIB_EMULATOR_CHECKS_HAZARDS_H
#define ROCQ_LIB_EMULATOR_CHECKS_HAZARDS_H

#include "Emulator/Decode/Instruction.h"

#include <array>

namespace rocq::emulator {

/// Wait states that the manuals ask for, or else an erratum's source.
struct RequiredWait {
  unsigned states = 0;
  llvm::StringRef erratum;
};

/// An operand that its instruction goes on reading after it has issued.
struct LateRead {
  const Instruction *reader;
  const Operand *operand;
  /// Before a vector instruction may overwrite it.
  RequiredWait needed;
  uint64_t time;
};

/// Counts the wait states that hardware leaves to software.
class Hazards {
public:
  void reset();
  void check(Wave &wave, const Instruction &instruction);

private:
  struct Use {
    const Instruction *instruction = nullptr;
    uint64_t time = 0;
  };

  bool checkAfterWrite(Wave &wave, const Instruction &user,
                       const Operand &operand, unsigned reg) const;
  bool checkAfterRead(Wave &wave, const Instruction &writer,
                      const Operand &operand) const;
  bool checkExec(Wave &wave, const Instruction &user) const;
  bool checkTranscendentals(Wave &wave, const Instruction &user) const;
  void followTranscendentals(const Instruction &instruction);

  /// In wait states; on RDNA, in vector instructions.
  uint64_t time = 0;
  /// The instruction that last wrote each register, if its timing can matter.
  std::array<Use, reg::end> writes;
  /// Those that may still be going on.
  llvm::SmallVector<LateRead, 4> lateReads;
  /// The last two transcendentals, unless a wait has covered them since.
  std::array<Use, 2> transcendentals;
};

} // namespace rocq::emulator

#endif // ROCQ_LIB_EMULATOR_CHECKS_HAZARDS_H
