//===- Errata.h - Instructions that a chip gets wrong -----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_LIB_EMULATOR_CHECKS_ERRATA_H
#define ROCQ_LIB_EMULATOR_CHECKS_ERRATA_H

#include "Emulator/Decode/Instruction.h"

namespace rocq::emulator {

/// A form of an instruction that does not do on some chip what its manual says.
struct Erratum {
  /// How the names of its chips start.
  llvm::StringRef chips;
  bool (*matches)(const Instruction &);
  /// Whether it goes wrong this time. Null if it always may.
  bool (*strikes)(const Wave &, const Instruction &);
  llvm::StringRef effect, source;
  llvm::StringRef advice = "";
};

llvm::SmallVector<const Erratum *, 0> findErrata(const Instruction &instruction,
                                                 const Chip &chip);

/// Reports those of the instruction's errata that strike.
void checkErrata(Wave &wave, const Instruction &instruction);

} // namespace rocq::emulator

#endif // ROCQ_LIB_EMULATOR_CHECKS_ERRATA_H
