//===- Ordering.h - Happens-before in global memory -------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_LIB_EMULATOR_CHECKS_ORDERING_H
#define ROCQ_LIB_EMULATOR_CHECKS_ORDERING_H

#include "Emulator/Checks/History.h"
#include "Emulator/Decode/Instruction.h"

namespace rocq::emulator {

/// Which accesses to global memory come before what each wave of one workgroup
/// does next, by "Memory Model" in LLVM's AMDGPU guide.
///
/// A release is a write-back of the cache, a wait for it, and an atomic write.
/// On CDNA that holds within the device too, as another workgroup may have
/// another XCD's L2. RDNA has one L2, so there a wait alone releases to the
/// device. An acquire is an atomic read that sees that write, a wait for it,
/// and an invalidation of the cache. RDNA3 needs no write-back for the system
/// either, and invalidates two caches, the outer one first.
///
/// Between the waves of the workgroup, a barrier or an atomic passes each stage
/// on. If the waves may run on different compute units, an access has to be
/// complete by then, and its reader has to invalidate its own cache.
class Ordering {
public:
  Ordering(const Dispatch &dispatch, uint64_t workgroup);

  void arrive(const Wave &wave) { arrived.join(share(wave)); }
  void completeBarrier() { published = arrived; }
  void depart(const Wave &wave);
  /// The wave has run an atomic on LDS.
  void meetInLds(const Wave &wave);
  /// The workgroup has ended.
  void finish();

  void writeBack(const Wave &wave, Scope scope);
  void invalidate(const Wave &wave, Scope scope);
  /// RDNA3's L1. That acquires nothing until the cache inside it follows.
  void invalidateOuterCache(const Wave &wave);

  /// Precedes the lanes of a memory instruction, and returns its mark.
  Mark beginAccess(Wave &wave, AccessKind kind, Scope scope);
  /// An atomic access takes what was released at these bytes of a line, if it
  /// returns a value, and leaves what the wave has released, if it writes.
  void synchronize(const Wave &wave, const Mark &access, const std::byte *line);

  /// The least scope that holds both the wave and the agent.
  Scope distance(const Wave &wave, Agent agent) const;
  bool isInLaunch(Agent agent) const;

  /// How far an operation has got on its way to a wave.
  enum class Stage : uint8_t { Unknown, Seen, Ordered, Visible };
  Stage stage(const Wave &wave, Agent agent, uint32_t number) const;
  /// Whether another wave may know of the wave's own mark.
  bool wasShared(const Wave &wave, const Mark &mark) const;

  History &history;

private:
  struct Knowledge {
    /// For the workgroup's own agents, which barriers update too often for a
    /// clock.
    llvm::SmallVector<uint32_t, 16> own;
    Clock all;
  };
  /// What a barrier passes on.
  struct View {
    Knowledge ordered;
    /// Seen through atomic reads, but not yet acquired.
    Clock seenOnDevice, seenInSystem;
    /// What had been seen when the outer cache was invalidated.
    Clock inOuterCache;
    /// Handed on by the next atomic write.
    Clock releasedToDevice, releasedToSystem;

    void join(const View &other);
  };
  struct WaveState {
    View view;
    /// What was ordered when it last invalidated its cache.
    Knowledge visible;
    /// For each queue, the last operation that it has shared or released.
    std::array<uint32_t, queueCount> shared = {};
    uint32_t lastWrite = 0;
    /// These two take effect once a wait covers operation `number`.
    struct {
      uint32_t number = 0, lastWrite = 0;
      Scope scope = Scope::Wave;
      Clock covered;
    } writeBack;
    struct {
      uint32_t number = 0;
      Queue queue = Queue::Load;
      Clock onDevice, inSystem;
    } observation;
  };

  Agent agentOf(const Wave &wave, Queue queue) const;
  void noteProgress(const Wave &wave, Knowledge &knowledge, bool mustComplete);
  void release(const Wave &wave, Clock &clock, bool mustComplete);
  void settle(const Wave &wave);
  void completeWriteBack(WaveState &state);
  void checkWriteBack(Wave &wave);
  const View &share(const Wave &wave);
  void publish(const Wave &wave, const Mark &access, const std::byte *line);

  const Dispatch &dispatch;
  /// The workgroup's first agent, and how many it has.
  const Agent first;
  const unsigned agents;
  /// Whether its waves may run on different compute units.
  const bool isSplit;
  bool hasPlainStores = false;
  std::vector<WaveState> waves;
  View arrived, published, inLds;
  /// What its waves have passed on with atomics, by their line.
  llvm::DenseMap<const std::byte *, View> inLines;
};

/// Whether the wave's current memory instruction gives it a value.
bool returnsValue(const Wave &wave, AccessKind kind);

} // namespace rocq::emulator

#endif // ROCQ_LIB_EMULATOR_CHECKS_ORDERING_H
