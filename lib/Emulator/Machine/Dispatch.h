//===- Dispatch.h - One launch of a kernel ----------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_LIB_EMULATOR_MACHINE_DISPATCH_H
#define ROCQ_LIB_EMULATOR_MACHINE_DISPATCH_H

#include "Emulator/Decode/Program.h"
#include "Emulator/Machine/Footprint.h"

#include <deque>

namespace rocq::emulator {

class History;
class Wave;

/// What the workgroups of one host thread have done.
struct Tally {
  /// For each instruction of the program.
  std::vector<uint64_t> executed;
  /// For each region of the dispatch's memory.
  std::vector<RegionTraffic> traffic;
  uint64_t workgroups = 0, steps = 0;
  uint64_t ldsReadConflicts = 0, ldsWriteConflicts = 0;
};

/// What the workgroups that run side by side have in common.
struct System {
  /// Grows whenever global memory changes or a workgroup ends.
  uint64_t changes = 0;
  /// In ticks of the real-time counter: how long all waves have waited.
  uint64_t idleTime = 0;
};

/// A launch that has been checked against its kernel, with the memory that a
/// runtime would add to it.
class Dispatch {
public:
  static llvm::Expected<std::unique_ptr<Dispatch>>
  create(const Launch &launch, const Memory &memory, const Options &options);

  /// The workgroups to run, and the position in the grid of each.
  uint64_t size() const;
  Dim3 workgroup(uint64_t index) const;
  /// Such as "kernel 'k', workgroup (1, 0, 0)".
  std::string describe(Dim3 workgroup) const;
  unsigned workItems() const {
    return launch.block[0] * launch.block[1] * launch.block[2];
  }

  /// The instructions that one wave may execute.
  uint64_t stepLimit() const;
  /// How many of `wanted` workgroups the host holds at once.
  unsigned limitResident(unsigned wanted) const;

  bool ignores(FindingKind kind) const {
    return llvm::is_contained(options.ignored, kind);
  }

  Tally emptyTally() const;
  Counters count(const Tally &tally) const;

  const Launch &launch;
  const Program &program;
  const Chip &chip;
  const Options &options;
  unsigned waves = 0;
  uint32_t ldsBytes = 0, scratchBytes = 0;
  std::vector<uint8_t> arguments;
  Memory memory;
  /// For each region, that of reads and then that of writes.
  std::deque<Footprint> footprints;

  /// Null if the workgroups run independently.
  System *system = nullptr;
  /// Set if there are several.
  std::optional<unsigned> rank;
  /// Shows the profiler each access to memory other than LDS, with the address
  /// and the bytes of each lane. If it returns false, the access is left out.
  std::function<bool(const Wave &, uint64_t lanes, const uint64_t *addresses,
                     const uint8_t *sizes)>
      intercept;
  /// `History::add` sets these three, if checks are on.
  History *history = nullptr;
  uint64_t agent = 0;
  /// For each region, whether the kernel could write its bytes, if only through
  /// another region.
  std::vector<bool> mayChange;

private:
  Dispatch(const Launch &launch, const Program &program, const Options &options)
      : launch(launch), program(program), chip(launch.module.image().chip),
        options(options) {}

  llvm::Error checkShape() const;
  void fillArguments();
  llvm::Error mapMemory(const Memory &given);

  /// HSA's kernel dispatch packet.
  struct Packet {
    uint16_t header, dimensions, block[3], reserved;
    uint32_t workItems[3], scratchBytes, ldsBytes;
    uint64_t descriptor, arguments, unused[2];
  } packet = {};
};

} // namespace rocq::emulator

#endif // ROCQ_LIB_EMULATOR_MACHINE_DISPATCH_H
