//===- Occupancy.h - How many workgroups share a unit -----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_PLANNING_OCCUPANCY_H
#define ROCQ_PLANNING_OCCUPANCY_H

#include "rocq/Target/Target.h"

namespace rocq {

/// What one workgroup holds while it runs.
struct Footprint {
  int waves;
  /// Per lane, accumulator registers included.
  int registers;
  int64_t ldsBytes;
};

struct Occupancy {
  /// Zero if not even one fits.
  int workgroupsPerUnit;
  /// On the fullest SIMD.
  int wavesPerSimd;
  /// "registers", "LDS" or "wave slots".
  llvm::StringRef limit;
};

Occupancy computeOccupancy(const Chip &chip, const Footprint &footprint);

} // namespace rocq

#endif // ROCQ_PLANNING_OCCUPANCY_H
