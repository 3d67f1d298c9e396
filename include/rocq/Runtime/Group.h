//===- Group.h - Devices that run collectives -------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_RUNTIME_GROUP_H
#define ROCQ_RUNTIME_GROUP_H

#include "rocq/Runtime/Device.h"

#include <atomic>
#include <mutex>

namespace rocq::runtime {

/// One rank's hold on the peer memory of all ranks. Programs that share a group
/// must be called in the same order on every rank.
class Group {
public:
  /// Gives every rank's message, in order of rank. All have the same length.
  using Exchange = llvm::function_ref<llvm::Expected<std::vector<std::string>>(
      llvm::StringRef message)>;

  /// Joins ranks in other processes of this machine. If one of them cannot,
  /// all fail. A kernel waits `timeoutSeconds` for another rank.
  static llvm::Expected<std::shared_ptr<Group>>
  join(const std::shared_ptr<Device> &device, unsigned rank, unsigned ranks,
       double timeoutSeconds, Exchange exchange);

  /// Makes a rank of each device, all in this process.
  static llvm::Expected<std::vector<std::shared_ptr<Group>>>
  create(llvm::ArrayRef<std::shared_ptr<Device>> devices,
         double timeoutSeconds);

  const std::shared_ptr<Device> &device() const { return owner; }
  unsigned rank() const { return ownRank; }
  unsigned ranks() const { return memories.size(); }
  unsigned rankAt(unsigned distance) const {
    return (ownRank + distance) % ranks();
  }
  void *memoryOf(unsigned rank) const { return memories[rank].get(); }

  /// Puts what `issue` issues after the group's last call, whichever stream had
  /// that: all calls use the same peer memory. A graph cannot wait for work
  /// outside it, so the caller must order its replays.
  llvm::Error takeTurn(const Sequence &sequence,
                       llvm::function_ref<llvm::Error()> issue);

  /// Reports a failure of the collectives that have run on `stream`.
  llvm::Error checkStatus(Stream stream);
  /// After a failure the ranks disagree on what their memories hold.
  void markBroken() { broken = true; }
  bool isBroken() const { return broken; }

private:
  Group() = default;
  llvm::Error allocate(const std::shared_ptr<Device> &device, unsigned rank,
                       unsigned ranks, double timeoutSeconds);

  std::shared_ptr<Device> owner;
  unsigned ownRank = 0;
  double timeout = 0;
  /// By rank, each a `peer::Memory`.
  std::vector<Handle> memories;
  std::atomic<bool> broken = false;

  std::mutex turn;
  /// The last call that ran, and its end.
  std::optional<Sequence> lastRun;
  Handle ended;
  /// The same of the last call that was captured.
  Sequence lastCaptured;
  Nodes endNodes;
};

} // namespace rocq::runtime

#endif // ROCQ_RUNTIME_GROUP_H
