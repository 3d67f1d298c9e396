//===- Workgroup.h - The waves that share LDS and a barrier -----*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_LIB_EMULATOR_MACHINE_WORKGROUP_H
#define ROCQ_LIB_EMULATOR_MACHINE_WORKGROUP_H

#include "Emulator/Machine/Dispatch.h"
#include "Emulator/Machine/Lds.h"

#include "llvm/ADT/DenseSet.h"

namespace rocq::emulator {

class Ordering;

/// The state of one workgroup. It is used again for the next.
class Workgroup {
public:
  enum class Status : uint8_t {
    Runnable,
    /// No wave can go on until memory changes or time passes.
    Polling,
    Done
  };

  Workgroup(Dispatch &dispatch, Tally &tally);
  ~Workgroup();

  /// Sets up the dispatch's workgroup number `index` as hardware would.
  void start(uint64_t index);
  /// Gives a turn of `budget` instructions to the next wave that can run, after
  /// skipping `skip` of them. Waves that run in step share the turn.
  void takeTurn(uint64_t budget, unsigned skip = 0);
  /// Lets polling waves look again.
  void wake();
  Status status() const { return current; }
  /// Makes it a finding that a wave polls.
  void failWithDeadlock();

  void signalBarrier(Wave &wave);
  void waitForBarrier(Wave &wave);
  void end(Wave &wave);

  Wave &wave(unsigned index) { return waves[index]; }
  /// Returns 0 if its kind is not checked.
  OriginId addOrigin(const Origin &origin);
  const Origin &origin(OriginId id) const { return origins[id - 1]; }
  /// Stops the waves. After a read of unwritten LDS the others go on to the
  /// next barrier, as the true fault may be a race with a write that is yet to
  /// come.
  void fail(Fault fault);
  /// True once for each kind and instruction, over all the workgroups it runs.
  bool isFirstFault(FindingKind kind, const Instruction &instruction) {
    return knownFaults.insert({unsigned(kind), instruction.index}).second;
  }

  Dispatch &dispatch;
  Tally &tally;
  Dim3 id = {};
  Lds lds;
  /// Set if checks are on.
  std::unique_ptr<Ordering> ordering;
  /// The fault that stopped it, and those that it went past.
  std::optional<Fault> finding;
  std::vector<Fault> passedFaults;

private:
  void initializeScalars(Wave &wave) const;
  void initializeLanes(Wave &wave) const;
  Wave *nextRunning();
  void arrive(Wave &wave);
  void depart(Wave &wave);
  void stop();
  void updateStatus();

  std::deque<Wave> waves;
  Status current = Status::Done;
  unsigned turn = 0;
  uint64_t completedBarriers = 0;
  llvm::DenseSet<std::pair<unsigned, uint32_t>> knownFaults;
  std::vector<Origin> origins;
  llvm::DenseMap<uint64_t, OriginId> knownOrigins;
};

} // namespace rocq::emulator

#endif // ROCQ_LIB_EMULATOR_MACHINE_WORKGROUP_H
