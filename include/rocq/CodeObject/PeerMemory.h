//===- PeerMemory.h - What the ranks of a node share ------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Each rank owns one such block, which the other ranks write to. The kernels
// and the runtime both follow this layout, so a change to it needs a new
// `Plan::version`. No offset depends on the size of a message.
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_CODEOBJECT_PEERMEMORY_H
#define ROCQ_CODEOBJECT_PEERMEMORY_H

#include <array>
#include <cstddef>
#include <cstdint>

namespace rocq::peer {

constexpr int maxRanks = 8;
/// Workgroup b of every collective uses channel b, and its two slots in turn.
constexpr int channels = 240;
/// Holds 16384 bytes from each of 8 ranks, with a 16-bit scale for every 32.
constexpr int64_t slotBytes = int64_t(maxRanks) * 512 * 34;
/// Of the device's real-time counter.
constexpr double ticksPerSecond = 1e8;

constexpr bool isRankCount(int64_t ranks) {
  return ranks == 2 || ranks == 4 || ranks == maxRanks;
}

/// A flag says that a rank's piece of a round has arrived. From its low end, it
/// holds the round, a hash of what the kernel does, and the message's values.
using Flag = uint64_t;
constexpr int roundBits = 8, hashBits = 16;
constexpr Flag roundMask = (1 << roundBits) - 1;
constexpr int valuesShift = roundBits + hashBits;

struct alignas(128) Channel {
  /// By the parity of the round, and by sender.
  std::array<std::array<Flag, maxRanks>, 2> flags;
  /// The last round, and whether one has ever failed.
  uint32_t round, failed;
  /// Of the round that failed: this rank's flag, and those of the senders.
  Flag wanted;
  std::array<Flag, maxRanks> seen;
};

struct alignas(128) Header {
  uint64_t timeoutTicks;
  uint64_t rank;
  /// One more than a channel that failed, or zero.
  uint64_t alarm;
};

struct Memory {
  using Slot = std::array<uint8_t, slotBytes>;

  Header header;
  std::array<Channel, channels> channel;
  /// All ones, which is NaN in every codec. A channel that failed reads this.
  Slot poison;
  std::array<std::array<Slot, 2>, channels> slots;
};

static_assert(sizeof(Memory) <= size_t(64) << 20);

} // namespace rocq::peer

#endif // ROCQ_CODEOBJECT_PEERMEMORY_H
