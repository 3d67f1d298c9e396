//===- ComputeUnit.h - Replays waves in cycles ------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_LIB_EMULATOR_TIMING_COMPUTEUNIT_H
#define ROCQ_LIB_EMULATOR_TIMING_COMPUTEUNIT_H

#include "Emulator/Timing/Placement.h"

#include "llvm/ADT/STLFunctionalExtras.h"

namespace rocq::emulator {

/// Why a wave does not issue.
enum class Stall : uint8_t {
  Matrix,
  Vector,
  Issue,
  Dependency,
  Nop,
  Branch,
  LdsQueue,
  Lds,
  MemoryQueue,
  Memory,
  ScalarMemory,
  Barrier,
  Drain,
  None
};
constexpr unsigned stallCount = unsigned(Stall::None);

llvm::StringRef nameOf(Stall stall);

/// A stretch of one wave's time, in which it issues or stalls.
struct Interval {
  Cycle start, end;
  Stall stall;
  uint32_t instruction;
  /// The number of its assignment, its SIMD, and its place on that.
  uint32_t workgroup;
  uint8_t simd, place;
};

/// Sums over the followed unit's waves, each as often as its weight says.
struct Replay {
  struct Instruction {
    double executions = 0, conflictCycles = 0;
    /// For each reason to stall, and then those of issue.
    std::array<double, stallCount + 1> cycles = {};
  };

  double cycles = 0, matrixCycles = 0;
  std::vector<Instruction> instructions;
};

/// `observe` is called with the intervals of each wave in order.
Replay replay(const Recording &recording, const Placement &placement,
              const Calibration &calibration, double gigahertz,
              llvm::function_ref<void(const Interval &)> observe = nullptr);

} // namespace rocq::emulator

#endif // ROCQ_LIB_EMULATOR_TIMING_COMPUTEUNIT_H
