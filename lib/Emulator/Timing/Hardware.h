//===- Hardware.h - The rates and sizes of chips and devices ----*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_LIB_EMULATOR_TIMING_HARDWARE_H
#define ROCQ_LIB_EMULATOR_TIMING_HARDWARE_H

#include "rocq/Emulator/Timing.h"

namespace rocq::emulator {

using Cycle = uint64_t;

constexpr unsigned simdsPerUnit = 4;
/// Two SIMDs share a path to LDS, which queues this many instructions.
constexpr unsigned ldsQueueDepth = 8;
/// The vector memory instructions that can wait for room in L1.
constexpr unsigned memoryQueueDepth = 12;

/// A chip's compute unit. On RDNA that is a workgroup processor.
struct UnitDesign {
  llvm::StringRef chip;
  /// A wave issues at most once in each slot of this many cycles.
  unsigned slotCycles;
  /// The lanes of a vector instruction that one slot serves.
  unsigned slotLanes;
  /// In slots.
  unsigned transcendentalSlots, multiplySlots, doubleSlots;
  /// Until a result can be used. Zero where the next slot can always use it.
  unsigned vectorLatency, scalarLatency;
  unsigned takenBranchCycles;

  unsigned wavesPerSimd, barriers;
  /// In registers of `slotLanes` lanes.
  unsigned registersPerSimd, registerGranule;

  /// One array of banks serves all SIMDs, or each pair has its own.
  unsigned ldsBytes, ldsArrays;
  /// The bytes a cycle between a pair of SIMDs and LDS, in each direction.
  unsigned toLdsBytes, fromLdsBytes;

  unsigned l1Bytes, l1BytesPerCycle, l2Bytes;
  /// Of one dword from an idle memory, in cycles.
  unsigned ldsLatency, scalarCacheLatency, l1Latency, l2Latency;
};

struct Device {
  llvm::StringRef name;
  const UnitDesign &unit;
  /// Each die has its own L2, and takes every so many workgroups.
  unsigned units, dies;
  double gigahertz, terabytesPerSecond;
  Calibration calibration;
};

/// The device of that name, or a chip's usual one, with other units if the name
/// ends as in `:units=28`. Fails unless it has `chip`.
llvm::Expected<Device> findDevice(llvm::StringRef name, llvm::StringRef chip);

} // namespace rocq::emulator

#endif // ROCQ_LIB_EMULATOR_TIMING_HARDWARE_H
