//===- Timing.h - Where the cycles of a launch go ---------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The profiler records the instructions and addresses of some workgroups, and
// replays them in cycles on one compute unit. See docs/profiler.md.
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_EMULATOR_TIMING_H
#define ROCQ_EMULATOR_TIMING_H

#include "rocq/Emulator/Emulator.h"

#include <map>
#include <set>

namespace rocq::emulator {

/// The constants of a device that are fitted to measured times.
struct Calibration {
  /// What a launch takes beyond the life of its waves.
  double launchMicroseconds;
  /// The round trip of a line that is in no cache of the unit's die.
  double missNanoseconds;
  /// What queues add to that round trip while the memory is always busy.
  double queueNanoseconds;
  /// The share of the memory's peak bandwidth that can be reached.
  double bandwidthShare;
  /// The clock that the power limit leaves while all matrix cores are busy.
  double loadedGigahertz;
};

/// Cycles by the reason for which a wave waits, such as "barrier".
using Stalls = std::map<std::string, double>;

/// One instruction's part of a launch, for the mean wave.
struct InstructionTiming {
  uint64_t address = 0;
  std::string text;
  double executions = 0;
  /// Those in which it issues or waits to.
  double cycles = 0;
  /// Those for which its bank conflicts hold LDS.
  double conflictCycles = 0;
  Stalls stalls;
};

struct Recording;

/// The simulated time of one launch.
struct Timing {
  std::string kernel, device;
  Calibration calibration = {};
  /// With the cost of the launch. `issueCycles` and `stalls` add up to them.
  uint64_t cycles = 0;
  double issueCycles = 0;
  Stalls stalls;
  double microseconds = 0;
  /// The clock under this load.
  double gigahertz = 0;
  /// From 0 to 1, while waves run: the use of the followed unit's matrix cores,
  /// of the memory's peak bandwidth, and of the device's compute units.
  double matrixUse = 0, bandwidthUse = 0, deviceUse = 0;
  /// Those that reach the device's memory, past all caches.
  uint64_t memoryBytes = 0;
  /// The device's compute units, and its memory's peak at the peak clock.
  unsigned units = 0;
  double peakBytesPerCycle = 0;
  /// In the grid, and of those the ones whose work was followed.
  uint64_t workgroups = 0, surveyedWorkgroups = 0;
  /// The workgroups that a unit can hold, and how often the grid fills them.
  unsigned occupancy = 0;
  double rounds = 0;
  /// In the order of their addresses.
  std::vector<InstructionTiming> instructions;
  /// The regions whose contents decided a branch or an address, and those that
  /// the launch writes.
  std::set<std::string> steeringRegions, writtenRegions;
  std::shared_ptr<const Recording> recording;
};

/// Times a launch without running it: `memory` is left as it was, and only
/// what decides a branch or an address is computed. It surveys a sample of the
/// workgroups, or all of them if `options` would both time and run them all.
llvm::Expected<Timing> profile(const Launch &launch, const Memory &memory,
                               const Options &options = {});

/// The same launch on the same device with other constants, to fit them.
Timing recalibrate(const Timing &timing, const Calibration &calibration);

/// The figures and the stalls, without the instructions.
llvm::json::Value toJSON(const Timing &timing);
llvm::raw_ostream &operator<<(llvm::raw_ostream &os, const Timing &timing);
/// Prints each instruction beside its cycles.
void printDisassembly(llvm::raw_ostream &os, const Timing &timing);
/// Prints the waves of launches, one launch after the other, as JSON for
/// Perfetto. A cycle is shown as a nanosecond.
void printChromeTrace(llvm::raw_ostream &os,
                      llvm::ArrayRef<const Timing *> launches);

} // namespace rocq::emulator

#endif // ROCQ_EMULATOR_TIMING_H
