//===- Footprint.cpp - The distinct bytes that a launch touches -----------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Emulator/Machine/Footprint.h"

#include "Emulator/Machine/Lanes.h"

#include <atomic>

using namespace llvm;

namespace rocq::emulator {

/// Sets bits `first` to `last`, and returns how many had been clear.
static uint64_t setBits(uint64_t *words, uint64_t first, uint64_t last) {
  uint64_t added = 0;
  for (uint64_t index = first / 64; index <= last / 64; ++index) {
    uint64_t bits = ~uint64_t(0);
    if (index == first / 64)
      bits &= ~lowBits(first % 64);
    if (index == last / 64)
      bits &= lowBits(last % 64 + 1);
    std::atomic_ref word(words[index]);
    if (bits & ~word.load(std::memory_order_relaxed))
      added += std::popcount(bits & ~word.fetch_or(bits));
  }
  return added;
}

Footprint::Footprint(const Region &region)
    : origin(alignDown(region.address, cacheLineBytes)),
      span(region.address + region.size - origin),
      chunks(divideCeil(span, chunkBytes)) {}

void Footprint::touch(uint64_t address, uint64_t size, Traffic &traffic) {
  for (uint64_t at = address - origin, end = at + size; at < end;) {
    Chunk &chunk = chunks[at / chunkBytes];
    std::call_once(chunk.allocated, [&] {
      chunk.bytes.resize(std::min(span, chunkBytes) / 64 + 1);
      chunk.lines.resize(chunk.bytes.size() / cacheLineBytes + 1);
    });
    uint64_t first = at % chunkBytes;
    uint64_t count = std::min(end - at, chunkBytes - first);
    uint64_t last = first + count - 1;
    if (uint64_t added = setBits(chunk.bytes.data(), first, last)) {
      traffic.distinctBytes += added;
      traffic.distinctLines += setBits(
          chunk.lines.data(), first / cacheLineBytes, last / cacheLineBytes);
    }
    at += count;
  }
}

} // namespace rocq::emulator
