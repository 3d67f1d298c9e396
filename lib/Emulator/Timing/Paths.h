//===- Paths.h - A unit's paths to LDS and to memory ------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Instructions enter a path in the order of time, and each stage serves them
// in that order. So when one issues, the cycle of its completion is known.
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_LIB_EMULATOR_TIMING_PATHS_H
#define ROCQ_LIB_EMULATOR_TIMING_PATHS_H

#include "Emulator/Timing/Placement.h"

#include "llvm/ADT/DenseMap.h"

#include <deque>

namespace rocq::emulator {

/// Remembers a cycle for each of the last `Depth` entries.
template <unsigned Depth>
class Ring {
public:
  void push(Cycle cycle) { cycles[pushed++ % Depth] = cycle; }
  /// That of the entry which has `later` ones after it; 0 if there is none.
  Cycle before(unsigned later) const {
    return later < pushed && later < Depth
               ? cycles[(pushed - 1 - later) % Depth]
               : 0;
  }
  Cycle oldest() const { return before(Depth - 1); }

private:
  std::array<Cycle, Depth> cycles;
  uint64_t pushed = 0;
};

/// Something that serves one instruction at a time.
struct Stage {
  Cycle free = 0;

  /// Returns when it is done.
  Cycle serve(Cycle arrival, unsigned cycles) {
    return free = std::max(free, arrival) + cycles;
  }
};

/// Addresses and data go from a pair of SIMDs to the banks, and data comes
/// back.
class LdsPath {
public:
  explicit LdsPath(const Recording &recording);

  /// When the queue of that SIMD's pair has room.
  Cycle accepts(unsigned simd) const;
  /// Returns when it completes.
  Cycle issue(Cycle now, unsigned simd, const Operation &operation,
              unsigned conflictCycles);
  /// Takes the banks for a load from memory.
  void fill(Cycle now, unsigned simd, unsigned bytes);

private:
  struct Pair {
    Cycle nextIssue = 0;
    Stage toLds, fromLds;
    Ring<ldsQueueDepth> queue;
  };

  const UnitDesign &unit;
  const unsigned lanes, bankBytes;
  std::array<Pair, 2> pairs;
  std::array<Stage, 2> arrays;
};

/// The workgroup for which memory is accessed.
struct Requester {
  const Assignment &assignment;
  /// Workgroups that share a trace have lines of their own all the same.
  uint32_t number;
  /// Whether earlier workgroups have filled the caches.
  bool isWarm;
};

/// The queue, L1 and the unit's share of what lies behind it.
class MemoryPath {
public:
  MemoryPath(const Recording &recording, const Calibration &calibration,
             double gigahertz);

  /// When the queue has room.
  Cycle accepts() const { return queue.oldest(); }
  /// Each returns when the instruction completes.
  Cycle issue(Cycle now, const Requester &requester, const Operation &operation,
              const Access &access);
  Cycle issueScalar(Cycle now, const Requester &requester,
                    const Operation &operation, const Access &access);

private:
  /// What an instruction needs from beyond L1.
  struct Demand {
    unsigned lines = 0;
    /// Unset if it goes past L2.
    std::optional<Cycle> latency;
    double memoryBytes = 0;
  };

  Demand read(const Requester &requester, const Operation &operation,
              const Access &access);
  Demand write(const Access &access) const;
  bool isInL2(const Requester &requester, const Access &access) const;
  Cycle missLatency(Cycle now);
  Cycle waitForRoom(Cycle now, unsigned lines);

  const Recording &recording;
  const UnitDesign &unit;
  const double idleLatency, queueLatency;
  /// Of the whole device.
  const double bytesPerCycle;

  Ring<memoryQueueDepth> queue;
  Stage addresses;
  double memoryFree = 0;
  /// The share of the recent cycles, up to `loadTime`, for which the unit has
  /// used its part of the bandwidth.
  double load = 0;
  Cycle loadTime = 0;
  Cycle lastCompletion = 0;
  /// A line in flight holds its place in L1.
  std::deque<std::pair<Cycle, unsigned>> inFlight;
  unsigned linesInFlight = 0;

  using Line = std::pair<uint64_t, uint32_t>;
  /// For each line, how many others had been fetched when it last was.
  llvm::DenseMap<Line, uint64_t> fetchedAt;
  uint64_t fetches = 0;
  /// When each line reaches the scalar cache.
  llvm::DenseMap<Line, Cycle> scalarLines;
};

} // namespace rocq::emulator

#endif // ROCQ_LIB_EMULATOR_TIMING_PATHS_H
