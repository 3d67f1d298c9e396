//===- Recording.h - What the workgroups of a launch do ---------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_LIB_EMULATOR_TIMING_RECORDING_H
#define ROCQ_LIB_EMULATOR_TIMING_RECORDING_H

#include "Emulator/Timing/Operation.h"

namespace rocq::emulator {

/// One instruction that a wave executes.
struct Step {
  static constexpr uint32_t skipped = UINT32_MAX;

  uint32_t instruction;
  /// For LDS, the cycles that conflicts add. For other memory, the number of
  /// its access. For a vector instruction that s_setvskip turns off, `skipped`.
  uint32_t detail = 0;
};

/// The global memory that one step touches.
struct Access {
  static constexpr uint32_t noRegion = UINT32_MAX;

  /// The lowest.
  uint64_t address = 0;
  /// Its place among `Trace::lines`.
  uint32_t firstLine = 0;
  uint16_t lineCount = 0;
  uint16_t bytes = 0;
  uint32_t region = noRegion;
  /// Of the widest lane.
  uint8_t laneBytes = 0;
};

/// All that one workgroup does.
struct Trace {
  std::vector<std::vector<Step>> waves;
  std::vector<Access> accesses;
  /// Addresses divided by the size of a cache line.
  std::vector<uint64_t> lines;
  uint64_t matrixCycles = 0;
  /// A rough measure of its time, by which workgroups are grouped and placed.
  uint64_t work = 0;

  llvm::ArrayRef<uint64_t> linesOf(const Access &access) const {
    return llvm::ArrayRef(lines).slice(access.firstLine, access.lineCount);
  }
};

/// One direction of a launch's traffic with one region.
struct Flow {
  /// What the workgroups ask for, each counting a line once.
  double requestedBytes = 0;
  /// The addresses between which the surveyed ones stayed.
  uint64_t low = UINT64_MAX, high = 0;

  /// What the device's memory moves, if caches serve every repeat.
  double memoryBytes() const {
    return low < high ? std::min<double>(requestedBytes, high - low) : 0;
  }
};

struct RegionFlows {
  /// Empty for the code object and for what the emulator adds to a launch.
  std::string name;
  Flow read, written;
  /// Whether its contents decided a branch or an address.
  bool steers = false;
};

struct Recording {
  /// Keeps `program` alive.
  Module module;
  const Program &program;
  Device device;
  std::vector<Operation> operations;
  uint64_t workgroups = 0;
  /// Of each workgroup.
  uint32_t waves = 0, ldsBytes = 0;

  /// One for each group of workgroups that do about the same work.
  std::vector<Trace> traces;
  /// The trace of each surveyed workgroup, by its number in the grid.
  std::map<uint64_t, uint32_t> surveyed;
  std::vector<RegionFlows> regions;
  /// Of all workgroups.
  double matrixCycles = 0;

  /// That of the nearest workgroup that was surveyed.
  const Trace &traceOf(uint64_t workgroup) const;
};

/// Follows a launch's workgroups, or a sample of them. It undoes their stores.
llvm::Expected<std::shared_ptr<const Recording>>
survey(const Launch &launch, const Memory &memory, const Device &device,
       bool surveysAll, const Options &options);

} // namespace rocq::emulator

#endif // ROCQ_LIB_EMULATOR_TIMING_RECORDING_H
