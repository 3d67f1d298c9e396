//===- Ordering.h - Happens-before between devices --------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_EMULATOR_CHECKS_ORDERING_H
#define ROCQ_EMULATOR_CHECKS_ORDERING_H

#include "Emulator/Instruction.h"

#include "llvm/ADT/DenseMap.h"

#include <array>
#include <deque>
#include <memory>

namespace rocq::emulator {

class Workgroup;

/// How far an access or a fence reaches.
enum class Scope : uint8_t { Workgroup, Device, System };

/// An immutable vector clock. It counts a rank's launches, a workgroup's
/// barriers and a wave's releases: what came before those is known to be done.
class Clock {
public:
  /// Zero in each field but the first stands for the enclosing level.
  struct Agent {
    uint32_t rank, launch = 0;
    uint64_t workgroup = 0;
    uint32_t wave = 0;

    auto operator<=>(const Agent &) const = default;
  };

  Clock() = default;
  Clock(Agent agent, uint64_t count);

  uint64_t operator[](Agent agent) const;
  void join(const Clock &other);
  /// Drops the entries for launches that are known to be done.
  void prune();

private:
  using Entries = std::vector<std::pair<Agent, uint64_t>>;
  std::shared_ptr<const Entries> entries;
};

/// Who last wrote and read each word of global memory, and what has been
/// released at each address.
class History {
public:
  explicit History(unsigned ranks) : devices(ranks) {}

  void endLaunch(unsigned rank);

private:
  friend class Ordering;

  /// One execution of a memory instruction.
  struct Event {
    Clock::Agent wave;
    uint64_t barriers, releases;
    const Instruction *instruction;
    const std::string *place;
    bool isSystemAtomic;

    bool operator==(const Event &) const = default;
  };
  struct Mark {
    uint32_t event : 28 = 0;
    uint32_t bytes : 4 = 0;
  };
  struct Word {
    /// `otherRead` is the last by a different rank than `read`.
    Mark write, read, otherRead;
  };
  struct Flag {
    Clock system, device;
    unsigned rank = 0;
  };
  struct Device {
    /// What the running launch started with, and what it has learnt.
    Clock start, learnt;
    uint32_t launches = 0;
  };
  static constexpr unsigned pageWords = 1024;
  /// They take 2 GiB, and a mark can number them.
  static constexpr size_t maxEvents = 1 << 25;

  Word &word(uintptr_t index);

  std::vector<Device> devices;
  /// The first one stands for no event.
  std::deque<Event> events = {{}};
  std::deque<std::string> places;
  llvm::DenseMap<uintptr_t, std::unique_ptr<std::array<Word, pageWords>>> pages;
  llvm::DenseMap<const std::byte *, Flag> flags;
};

/// What the waves of one workgroup know of other devices' accesses.
///
/// A write-back of the cache, a wait for earlier stores and an atomic store
/// make a release. An atomic load that sees that store, and then an
/// invalidation of the cache, make an acquire. A barrier passes each stage on
/// to the other waves.
class Ordering {
public:
  Ordering(History &history, const Workgroup &group, uint64_t index);

  void arrive(const Wave &wave);
  void completeBarrier() { published = arrived; }
  void depart(const Wave &wave);
  /// The workgroup has ended.
  void finish();

  void writeBack(const Wave &wave, Scope scope);
  void invalidate(const Wave &wave, Scope scope);

  /// Precedes the lanes of a memory instruction.
  void beginAccess(Wave &wave, Scope scope, bool writes);
  void access(Wave &wave, unsigned lane, const std::byte *data, unsigned size,
              bool reads, bool writes);

private:
  struct View {
    Clock known;
    /// Seen through atomic loads, but not yet acquired.
    Clock seenOnDevice, seenInSystem;
    /// Handed on by the next atomic store.
    Clock releasedToDevice, releasedToSystem;

    void join(const View &other);
  };
  struct WaveState {
    View view;
    uint64_t releases = 0;
    uint32_t lastEvent = 0, lastStore = 0;
    /// A write-back that takes effect when `storesBefore` have completed.
    Clock pending;
    Scope pendingScope = Scope::Workgroup;
    uint32_t storesBefore = 0;
  };

  Clock::Agent agentOf(const Wave &wave) const;
  Clock snapshot(const Wave &wave);
  void settle(const Wave &wave);
  bool conflicts(const Wave &wave, History::Mark mark, unsigned bytes);
  void synchronize(const Wave &wave, const std::byte *data, bool reads,
                   bool writes);

  History &history;
  Clock::Agent self;
  const std::string *place;
  std::vector<WaveState> waves;
  View arrived, published;
  /// Of the instruction that is running.
  Scope scope = Scope::Workgroup;
  uint32_t event = 0, lastOrdered = 0;
};

} // namespace rocq::emulator

#endif // ROCQ_EMULATOR_CHECKS_ORDERING_H
