//===- LoopShape.h - What a step of the K loop does -------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Thousands of tilings are ranked for each matmul, which is too many to build.
// So a step is described by a list of its activities. The registers of a tiling
// and its cycles are both sums over that list, and a test holds the list to the
// loop that the passes make.
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_PLANNING_LOOPSHAPE_H
#define ROCQ_PLANNING_LOOPSHAPE_H

#include "rocq/Planning/Occupancy.h"
#include "rocq/Planning/Schedule.h"

namespace rocq {

/// One thing that a wave does in every step. It works in batches: a step's
/// loads, a phase's reads, or a slice's widened weights.
struct Activity {
  enum class Kind : uint8_t {
    CopyToLds,
    Load,
    LdsWrite,
    LdsRead,
    Widen,
    Mma,
    ScalePartialSums,
    /// Counters, the barrier and the branch.
    Control,
  };

  Kind kind;
  /// In one step. Accesses are counted in units of 16 bytes a lane.
  double instructions = 0;
  double waits = 0;
  /// The vector registers that one batch fills.
  int registers = 0;
  /// By how many batches it runs ahead of what uses it.
  int lead = 0;
  /// Whether a batch takes the registers of the one in use as they come free.
  bool refills = false;
  /// The vector registers of its addresses and temporaries.
  int scratch = 0;

  int getLiveRegisters() const {
    return registers * (lead + !refills) + scratch;
  }
  bool usesLds() const {
    return kind == Kind::CopyToLds || kind == Kind::LdsWrite ||
           kind == Kind::LdsRead;
  }
};

llvm::StringRef getName(Activity::Kind kind);

struct LoopShape {
  LoopShape(const Chip &chip, const Route &planned, const Tiling &tiling,
            int matmuls);

  /// As this tiling takes it.
  Route route;
  Schedule schedule;
  Phase phase;
  llvm::SmallVector<Activity, 10> activities;

  /// One step's activations, each plane rounded up to whole loads of all waves.
  int64_t slotBytes;
  int64_t ldsBytes;

  int accumulatorRegisters;
  /// Whether the accumulators live in the AGPRs of CDNA.
  bool usesAccumulatorFile;
  /// An estimate that leaves out the AGPRs.
  int vectorRegisters;

  Footprint getFootprint(const Tiling &tiling) const {
    return {tiling.getWaves(),
            vectorRegisters + (usesAccumulatorFile ? accumulatorRegisters : 0),
            ldsBytes};
  }
};

} // namespace rocq

#endif // ROCQ_PLANNING_LOOPSHAPE_H
