//===- Counters.h - What a launch did ---------------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_EMULATOR_COUNTERS_H
#define ROCQ_EMULATOR_COUNTERS_H

#include "llvm/Support/JSON.h"

#include <cstdint>
#include <map>
#include <memory>
#include <string>

namespace rocq::emulator {

struct Timing;

/// One direction of the traffic of vector and scalar memory instructions.
struct Traffic {
  /// Summed over the lanes that were in range.
  uint64_t bytes = 0;
  /// 128-byte cache lines, each counted once per instruction.
  uint64_t lines = 0;
  /// Each counted once per launch. Zero without `Options::countDistinct`.
  uint64_t distinctBytes = 0;
  uint64_t distinctLines = 0;

  Traffic &operator+=(const Traffic &other);
};

struct RegionTraffic {
  Traffic read;
  Traffic written;
};

/// Counts over the workgroups that ran. An instruction counts once per wave.
struct Counters {
  uint64_t workgroups = 0;
  uint64_t waves = 0;
  /// By class: "matrix", "valu", "salu", "lds", "load", "other_memory", "wait",
  /// "barrier" and "nop".
  std::map<std::string, uint64_t> instructions;
  /// By mnemonic, without a suffix for the encoding.
  std::map<std::string, uint64_t> opcodes;
  /// Cycles for which a SIMD's matrix core is busy.
  uint64_t matrixCycles = 0;
  /// Cycles that LDS accesses lose to bank conflicts.
  uint64_t ldsReadConflicts = 0;
  uint64_t ldsWriteConflicts = 0;
  /// By the name of the region. Regions that were not touched are left out.
  std::map<std::string, RegionTraffic> regions;
  /// Set if it was asked for. A sum of counters has none.
  std::shared_ptr<Timing> timing;

  Counters &operator+=(const Counters &other);
};

llvm::json::Value toJSON(const Counters &counters);
/// Prints a table for people.
llvm::raw_ostream &operator<<(llvm::raw_ostream &os, const Counters &counters);

} // namespace rocq::emulator

#endif // ROCQ_EMULATOR_COUNTERS_H
