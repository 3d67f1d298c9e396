//===- Recorder.h - Records the steps of workgroups -------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_LIB_EMULATOR_TIMING_RECORDER_H
#define ROCQ_LIB_EMULATOR_TIMING_RECORDER_H

#include "Emulator/Machine/Workgroup.h"
#include "Emulator/Timing/Recording.h"
#include "Emulator/Timing/Slice.h"

namespace rocq::emulator {

/// Runs the instructions that steer a kernel, and writes down all of them. When
/// it is destroyed, memory is again as it found it.
class Recorder {
public:
  /// It runs only the `steering` instructions.
  Recorder(Dispatch &dispatch, Recording &recording, llvm::BitVector steering);
  ~Recorder();

  /// Gives each wave that can run a turn.
  void takeTurn(Workgroup &group, Trace &trace, StaleState &stale);
  void undoStores();

  /// Whether a workgroup's steps may depend on those of another.
  bool communicates() const;
  /// Adds to `known` the instructions that were passed over, and have turned
  /// out to steer. If there are any, the recording is void.
  bool findMissed(llvm::BitVector &known) const;

  /// Counts only what did run.
  Tally tally;

private:
  void run(Wave &wave, std::vector<Step> &steps, StaleState &stale);
  unsigned ldsConflicts(const Wave &wave, const Instruction &instruction);
  bool intercept(const Wave &wave, uint64_t lanes, const uint64_t *addresses,
                 const uint8_t *sizes);
  void save(uint64_t address, unsigned size);

  Dispatch &dispatch;
  Recording &recording;
  const llvm::BitVector steering;
  /// Whether any of those reads LDS. If not, what is stale there does no harm.
  bool steersByLds = false;
  Trace *current = nullptr;
  llvm::SmallVector<uint32_t> missed;
  /// For each region, the stores to it that were passed over.
  std::vector<llvm::SmallDenseSet<uint32_t>> skippedStores;

  /// An LDS instruction mostly has the same addresses at each execution.
  struct KnownConflicts {
    std::array<uint32_t, maxLanes> addresses;
    uint64_t lanes = 0;
    unsigned cycles = 0;
  };
  llvm::DenseMap<std::pair<uint32_t, unsigned>, KnownConflicts> conflicts;

  struct Overwritten {
    std::byte *place;
    std::array<std::byte, 16> bytes;
    uint8_t size;
  };
  std::vector<Overwritten> overwritten;
};

} // namespace rocq::emulator

#endif // ROCQ_LIB_EMULATOR_TIMING_RECORDER_H
