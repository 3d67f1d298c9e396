//===- Hazards.h - Wait states between instructions -------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_EMULATOR_CHECKS_HAZARDS_H
#define ROCQ_EMULATOR_CHECKS_HAZARDS_H

#include "Emulator/Instruction.h"

#include <array>

namespace rocq::emulator {

/// Counts the wait states that hardware leaves to software.
class Hazards {
public:
  void reset();
  void check(Wave &wave, const Instruction &instruction);

private:
  struct Write {
    const Instruction *instruction = nullptr;
    uint64_t time = 0;
  };

  /// In wait states; on RDNA, in vector instructions.
  uint64_t time = 0;
  /// The instruction that last wrote each register, if its timing can matter.
  std::array<Write, reg::end> writes;
};

} // namespace rocq::emulator

#endif // ROCQ_EMULATOR_CHECKS_HAZARDS_H
