//===- Schedule.h - When the K loop does what -------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The passes that build a pipelined loop and the models that price it both take
// its plan from here. With three stages, step s of the loop is:
//
//                     with copies to LDS       through registers
//     load            weights of s + 2         weights of s + 2
//                                              activations of s + 3
//     into LDS        activations of s + 2     activations of s + 1
//     multiply        s                        s
//     slots in LDS    3                        2
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_PLANNING_SCHEDULE_H
#define ROCQ_PLANNING_SCHEDULE_H

#include "rocq/Planning/Tiling.h"

namespace rocq {

/// What a lane copies to LDS with one instruction.
constexpr int copyBytes = 16;
/// Six-bit elements lie in two planes, so that the 24 bytes of a lane are an
/// access of 16 and one of 8.
constexpr int highPlaneBits = 4, lowPlaneBits = 2;

/// So few accumulators of a lane stay in VGPRs, even on a chip that has AGPRs,
/// and an epilogue can take them from there.
constexpr int fewAccumulators = 16;

struct Schedule {
  static constexpr int maxStages = 8;

  Schedule(const Chip &chip, int stages);

  /// Whether tiles go from memory to LDS without passing through registers.
  bool copiesToLds;
  /// The steps by which loads and copies to LDS run ahead of their use.
  int loadLead;
  /// The same for a load that goes through registers to LDS, where it is
  /// written one step ahead of its use.
  int stagedLead;
  /// How many steps' tiles LDS holds.
  int ldsSlots;
  /// After so many steps, every slot and register is back in its first role.
  int unrolledSteps;
};

/// A step is cut along K into slices, and a slice along M into phases. A phase
/// multiplies a few fragments of activations by all of the wave's weights,
/// while the next phase's activations are read from LDS.
struct Phase {
  Phase(const Chip &chip, const Route &route, const Tiling &tiling);

  /// The most K of a partial sum. A deeper one is scaled less often, but holds
  /// more fragments.
  static int getDeepestSum(const Route &route);

  /// That of a slice.
  int k;
  /// The fragments of activations, along M.
  int fragments;
  /// Whether a slice's weights are widened during the slice before it.
  bool widensAhead;
};

} // namespace rocq

#endif // ROCQ_PLANNING_SCHEDULE_H
