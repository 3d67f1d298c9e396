//===- Atomic.h - What atomic instructions compute --------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_LIB_EMULATOR_INSTRUCTIONS_ATOMIC_H
#define ROCQ_LIB_EMULATOR_INSTRUCTIONS_ATOMIC_H

#include "llvm/ADT/StringRef.h"

#include <cstdint>
#include <optional>

namespace rocq::emulator {

/// The new value of a location, given its old value and the data. A swap on
/// equality takes the value to expect as `compare`.
using AtomicFunction = uint64_t (*)(uint64_t old, uint64_t data,
                                    uint64_t compare);

struct Atomic {
  AtomicFunction apply;
  unsigned bytes;
  bool hasTwoOperands;

  /// From what follows "ds_" or "_atomic_", without "_rtn".
  static std::optional<Atomic> parse(llvm::StringRef name);
};

} // namespace rocq::emulator

#endif // ROCQ_LIB_EMULATOR_INSTRUCTIONS_ATOMIC_H
