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
  bool checkAfterStore(Wave &wave, const Operand &operand) const;

  /// In wait states; on RDNA, in vector instructions.
  uint64_t time = 0;
  /// The instruction that last wrote each register, if its timing can matter.
  std::array<Use, reg::end> writes;
  /// The last two stores of more than 8 bytes, which read their data late.
  std::array<Use, 2> wideStores;
};

} // namespace rocq::emulator

#endif // ROCQ_LIB_EMULATOR_CHECKS_HAZARDS_H
