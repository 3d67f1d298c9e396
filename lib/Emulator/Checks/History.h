//===- History.h - Who has accessed global memory ---------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_LIB_EMULATOR_CHECKS_HISTORY_H
#define ROCQ_LIB_EMULATOR_CHECKS_HISTORY_H

#include "Emulator/Checks/Clock.h"
#include "Emulator/Machine/Footprint.h"

#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/SmallVector.h"

#include <array>
#include <atomic>
#include <bit>
#include <mutex>
#include <vector>

namespace rocq::emulator {

class Dispatch;

/// How far an access or a fence reaches. A plain access has the least scope.
enum class Scope : uint8_t { Wave, Workgroup, Device, System };

enum class AccessKind : uint8_t { Load, Store, Update };

/// One bit for each byte of a line.
using ByteMask = __uint128_t;
static_assert(8 * sizeof(ByteMask) == cacheLineBytes);

/// What one memory operation did to a line.
struct Mark {
  ByteMask bytes = 0;
  Agent agent = 0;
  /// The operation's number in its queue.
  uint32_t number = 0;
  uint32_t instruction : 24 = 0;
  AccessKind kind : 2 = AccessKind::Load;
  Scope scope : 2 = Scope::Wave;
  /// For an atomic write: a later atomic has returned what it left.
  bool isObserved : 1 = false;
  /// For a store: its workgroup had read or written another value there.
  bool replacesOwn : 1 = false;
  /// For a store on RDNA3: it has a scope only because it could be atomic.
  bool mayBePlain : 1 = false;

  bool writes() const { return kind != AccessKind::Load; }
};

/// What atomic writes have released at some bytes of a line.
struct Flag {
  ByteMask bytes;
  /// The device that `toDevice` is for.
  unsigned rank;
  Clock toDevice, toSystem;
};

/// The accesses to global memory that a later one could race with. It goes by
/// the host's addresses, as two regions may be the same memory, and takes room
/// only for pages that are touched.
class History {
public:
  enum Mode : uint8_t {
    /// For one host thread. Every race is reported where it shows.
    Exact,
    /// For workgroups on many threads. An access that might race is not made,
    /// and raises a doubt. The launch is then undone, to run again exactly.
    /// So no thread meets another's data, and no finding depends on timing.
    Screening
  };

  explicit History(Mode mode, unsigned ranks = 1)
      : mode(mode), devices(ranks) {}

  /// Has the dispatch checked, and numbers its agents: the launch itself, and
  /// then the queues of each wave of each workgroup.
  void add(Dispatch &dispatch);
  const Dispatch &dispatchOf(Agent agent) const;

  /// What a device's running launch started with, and what it has learnt.
  struct Device {
    Clock start, learnt;
  };
  Device &deviceOf(const Dispatch &dispatch);
  void endLaunch(const Dispatch &dispatch);

  using Marks = llvm::SmallVector<Mark, 1>;
  class Line;

  /// How many marks a line may have before those that repeat others go.
  size_t roomInLine() const;
  /// Puts back every byte that a screened launch has written.
  void undo();

  const Mode mode;
  std::atomic<bool> isInDoubt = false;
  /// Whether any instruction could see what another workgroup releases.
  bool hasObservers = false;
  /// By the address of their line. Only for the exact mode.
  llvm::DenseMap<const std::byte *, llvm::SmallVector<Flag, 1>> flags;

private:
  static constexpr unsigned pageBytes = 4096, shardCount = 128;

  /// What the written bytes of a page first held.
  struct Original {
    std::array<ByteMask, pageBytes / cacheLineBytes> written = {};
    std::array<std::byte, pageBytes> bytes;
  };
  struct Page {
    /// Those of each line, oldest first.
    std::array<Marks, pageBytes / cacheLineBytes> marks;
    /// Only when screening, and once the page is written.
    std::unique_ptr<Original> original;
  };
  struct alignas(64) Shard {
    std::mutex mutex;
    llvm::DenseMap<std::byte *, std::unique_ptr<Page>> pages;
  };

  std::vector<Device> devices;
  std::vector<const Dispatch *> dispatches;
  Agent nextAgent = 0;
  /// Counted only in the exact mode.
  size_t markCount = 0;
  std::array<Shard, shardCount> shards;
};

/// Holds a line against other threads while it lives.
class History::Line {
public:
  Line(History &history, std::byte *start);
  ~Line();

  Marks &marks() { return page->marks[offset / cacheLineBytes]; }
  /// Keeps for `undo` the value of those bytes that have not been written yet.
  void save(ByteMask bytes);

private:
  History &history;
  std::byte *const start;
  const size_t offset;
  std::unique_lock<std::mutex> lock;
  Page *page;
  size_t marksBefore;
};

/// `count` bytes of a line, from `first` on.
inline ByteMask byteRange(unsigned first, unsigned count) {
  return count ? ~ByteMask(0) >> (cacheLineBytes - count) << first : 0;
}

/// The position of the first byte in a mask that is not empty.
inline unsigned firstByte(ByteMask bytes) {
  return uint64_t(bytes) ? std::countr_zero(uint64_t(bytes))
                         : 64 + std::countr_zero(uint64_t(bytes >> 64));
}

} // namespace rocq::emulator

#endif // ROCQ_LIB_EMULATOR_CHECKS_HISTORY_H
