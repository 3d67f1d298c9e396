//===- KernelCost.h - The time of a kernel's work ---------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The model for kernels that are neither matmuls nor collectives. It knows
// nothing of what they compute. docs/cost-model.md has the method and the
// error.
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_PLANNING_KERNELCOST_H
#define ROCQ_PLANNING_KERNELCOST_H

#include "rocq/Target/Target.h"

namespace rocq {

/// What one wave does.
struct WaveWork {
  /// Issue slots. A transcendental takes several.
  double vectorSlots = 0, scalarSlots = 0;
  /// The cache lines that its accesses touch, each time that they do.
  double touchedLines = 0;
  /// Those of them that are new to it, and so pass between L1 and L2.
  double movedLines = 0;
  /// Its longest chain of waits, in latencies of device memory.
  double latencies = 0;
};

struct BufferTraffic {
  /// Its size, and the whole lines of it that all waves together move.
  double bytes, movedBytes;
};

struct LaunchWork {
  int64_t workgroups;
  /// Of one workgroup.
  int waves;
  /// One that stands for all, and the first, which may do more.
  WaveWork typical, first;
  llvm::SmallVector<BufferTraffic> buffers;
};

/// In microseconds.
double estimateLaunch(const Target &target, const LaunchWork &work);

} // namespace rocq

#endif // ROCQ_PLANNING_KERNELCOST_H
