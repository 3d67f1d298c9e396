//===- Footprint.h - The distinct bytes that a launch touches ---*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_LIB_EMULATOR_MACHINE_FOOTPRINT_H
#define ROCQ_LIB_EMULATOR_MACHINE_FOOTPRINT_H

#include "rocq/Emulator/Counters.h"
#include "rocq/Emulator/Memory.h"

#include <mutex>

namespace rocq::emulator {

constexpr unsigned cacheLineBytes = 128;

/// The bytes of a region that a launch has touched. Threads share it.
class Footprint {
public:
  explicit Footprint(const Region &region);

  /// Adds what is new in the range to the distinct counts of `traffic`.
  void touch(uint64_t address, uint64_t size, Traffic &traffic);

private:
  /// A region may be far larger than the host's memory, so the bits for each
  /// part of it are allocated when that part is first touched.
  struct Chunk {
    std::once_flag allocated;
    std::vector<uint64_t> bytes, lines;
  };
  static constexpr uint64_t chunkBytes = 1 << 20;

  const uint64_t origin, span;
  std::vector<Chunk> chunks;
};

} // namespace rocq::emulator

#endif // ROCQ_LIB_EMULATOR_MACHINE_FOOTPRINT_H
