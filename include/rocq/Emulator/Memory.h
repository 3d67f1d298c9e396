//===- Memory.h - The emulated device's memory ------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_EMULATOR_MEMORY_H
#define ROCQ_EMULATOR_MEMORY_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/Support/Error.h"

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace rocq::emulator {

/// Host memory that kernels may access at a device address.
struct Region {
  /// Names the region in findings and counters.
  std::string name;
  std::byte *data = nullptr;
  uint64_t size = 0;
  uint64_t address = 0;
  bool writable = true;
};

/// An address space made of host memory, which is neither copied nor owned.
/// A kernel that touches anything else is out of bounds.
class Memory {
public:
  /// Returns the device address of `data`. Regions are placed gigabytes apart,
  /// so that an overrun of one cannot land in the next.
  llvm::Expected<uint64_t> map(std::string name, void *data, uint64_t size,
                               bool writable = true);
  /// Maps `data` at a chosen address, such as its host address. Fails if that
  /// overlaps a region.
  llvm::Error mapAt(uint64_t address, std::string name, void *data,
                    uint64_t size, bool writable = true);
  /// The region that holds `address`, or null.
  const Region *find(uint64_t address) const;
  /// Ordered by address.
  llvm::ArrayRef<Region> regions() const { return sorted; }

private:
  std::vector<Region> sorted;
};

} // namespace rocq::emulator

#endif // ROCQ_EMULATOR_MEMORY_H
