//===- GlobalMemory.h - Accesses to global memory ---------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_LIB_EMULATOR_MACHINE_GLOBALMEMORY_H
#define ROCQ_LIB_EMULATOR_MACHINE_GLOBALMEMORY_H

#include "Emulator/Checks/Races.h"
#include "Emulator/Instructions/Atomic.h"
#include "Emulator/Machine/Transfer.h"
#include "rocq/Emulator/Memory.h"

namespace rocq::emulator {

/// The accesses of one instruction to global memory. It checks them, and counts
/// them when it goes out of scope. Another thread or process may run a peer, so
/// an access that reaches beyond the workgroup is atomic on the host too.
class GlobalAccess {
public:
  using Kind = AccessKind;
  using enum AccessKind;

  GlobalAccess(Wave &wave, Kind kind, Scope scope);
  ~GlobalAccess();

  /// A scalar load. Leaves `words` alone after a finding.
  void load(uint64_t address, unsigned size, uint32_t *words);

  /// Each lane moves as many of its bytes as `sizes` says.
  using Sizes = std::array<uint8_t, maxLanes>;
  void load(Transfer &transfer, const Sizes &sizes);
  void store(const Transfer &transfer, const Sizes &sizes);
  /// Leaves the old values in `transfer`.
  void update(const Atomic &atomic, Transfer &transfer, const Sizes &sizes);

private:
  std::byte *locate(uint64_t address, unsigned size, unsigned lane);
  bool check(llvm::ArrayRef<LaneAccess> lanes);
  llvm::ArrayRef<LaneAccess> admit(const Transfer &transfer,
                                   const Sizes &sizes);
  bool isAtomicOnHost(const LaneAccess &access) const;
  void reportOutOfBounds(uint64_t address, unsigned size, unsigned lane);
  bool requireDefined(const Transfer &transfer, unsigned lane, unsigned size);
  void noteChange();
  void poll(const Transfer &transfer);
  void countRun();
  void countLines();

  Wave &wave;
  const Kind kind;
  const Scope scope;
  /// Whether any of its bytes are such that a kernel could write.
  bool mayRace = false;
  std::array<LaneAccess, maxLanes> admitted;
  const Region *region = nullptr;
  /// Consecutive bytes of `region` that have yet to be counted.
  uint64_t runStart = 0, runEnd = 0;
  /// The cache lines of `region` that it has touched.
  llvm::SmallVector<uint64_t, 2 * maxLanes> lines;
};

} // namespace rocq::emulator

#endif // ROCQ_LIB_EMULATOR_MACHINE_GLOBALMEMORY_H
