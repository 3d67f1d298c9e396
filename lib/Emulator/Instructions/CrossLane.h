//===- CrossLane.h - Data-parallel primitives -------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_LIB_EMULATOR_INSTRUCTIONS_CROSSLANE_H
#define ROCQ_LIB_EMULATOR_INSTRUCTIONS_CROSSLANE_H

#include "Emulator/Instructions/Decoding.h"
#include "Emulator/Machine/Lanes.h"

namespace rocq::emulator {

/// The wait states that CDNA needs before a new value can cross lanes.
constexpr uint8_t crossingWait = 2;

/// The lane from which each lane takes a value.
struct Shuffle {
  static constexpr int8_t nowhere = -1;

  std::array<int8_t, maxLanes> from;
  /// The lanes that may be written.
  uint64_t enabled = ~uint64_t(0);
  /// Whether a lane with no source reads zero, instead of being left alone.
  bool fillsZero = false;
  bool readsInactive = false;

  /// From the modifiers of a DPP instruction.
  static std::optional<Shuffle> parse(Syntax &syntax);
  /// Returns the lanes to write.
  uint64_t apply(const Row &source, uint64_t exec, Row &result) const;
};

} // namespace rocq::emulator

#endif // ROCQ_LIB_EMULATOR_INSTRUCTIONS_CROSSLANE_H
