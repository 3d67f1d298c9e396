//===- Races.h - Finds races in global memory -------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_LIB_EMULATOR_CHECKS_RACES_H
#define ROCQ_LIB_EMULATOR_CHECKS_RACES_H

#include "Emulator/Checks/History.h"

#include "llvm/ADT/ArrayRef.h"

namespace rocq::emulator {

class Wave;

/// The bytes that one lane is about to access.
struct LaneAccess {
  std::byte *data;
  /// What a store will write there.
  const void *stored;
  uint64_t address;
  unsigned size, lane;
};

/// Checks the wave's current instruction against the history of its bytes, and
/// adds it to that. If this ends the wave, it must not touch them.
void checkRaces(Wave &wave, AccessKind kind, Scope scope,
                llvm::ArrayRef<LaneAccess> lanes);

} // namespace rocq::emulator

#endif // ROCQ_LIB_EMULATOR_CHECKS_RACES_H
