//===- Scratch.h - The private memory of a wave's lanes ---------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_LIB_EMULATOR_MACHINE_SCRATCH_H
#define ROCQ_LIB_EMULATOR_MACHINE_SCRATCH_H

#include "Emulator/Machine/Transfer.h"

#include <vector>

namespace rocq::emulator {

/// Each lane's addresses count from the start of its own part. A part takes
/// host memory only as far as the lane has reached into it.
class Scratch {
public:
  void reset();
  void read(Wave &wave, Transfer &transfer);
  void write(Wave &wave, const Transfer &transfer);

private:
  /// Returns false after a finding.
  bool reach(Wave &wave, const Transfer &transfer);

  struct Part {
    std::vector<uint8_t> bytes;
    /// The undefined bits of what was spilled.
    std::vector<uint8_t> undefined;
  };
  std::array<Part, maxLanes> parts;
  OriginId origin = 0;
};

} // namespace rocq::emulator

#endif // ROCQ_LIB_EMULATOR_MACHINE_SCRATCH_H
