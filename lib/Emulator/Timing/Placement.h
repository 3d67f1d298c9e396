//===- Placement.h - Deals workgroups out to compute units ------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_LIB_EMULATOR_TIMING_PLACEMENT_H
#define ROCQ_LIB_EMULATOR_TIMING_PLACEMENT_H

#include "Emulator/Timing/Recording.h"

namespace rocq::emulator {

/// A workgroup of the unit that is followed.
struct Assignment {
  const Trace *trace;
  /// The workgroups of the unit that it stands for.
  double weight = 1;
  /// The units that share the memory's bandwidth while it runs.
  double sharers = 1;
};

struct Placement {
  /// The workgroups that a unit can hold at once.
  unsigned occupancy = 1;
  /// Of the unit that ends last, in the order that they start. Of many rounds,
  /// these are the first, the last and a sample of those between.
  std::vector<Assignment> assignments;
  /// The share of the time for which the mean unit has a workgroup.
  double deviceUse = 0;
};

Placement place(const Recording &recording);

} // namespace rocq::emulator

#endif // ROCQ_LIB_EMULATOR_TIMING_PLACEMENT_H
