//===- Workspace.h - Memory that calls use in turn --------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_RUNTIME_WORKSPACE_H
#define ROCQ_RUNTIME_WORKSPACE_H

#include "Runtime/Checks.h"
#include "Runtime/Streams.h"

namespace rocq::runtime {

/// What a program keeps for the calls of one sequence, which run in turn.
class Workspace {
public:
  Workspace(const Plan &plan, Sequence sequence)
      : sequence(sequence), memories(plan.buffers.size()) {}

  /// Makes each of the plan's buffers at least this large, and ready for a call
  /// on the sequence's stream.
  llvm::Error reserve(Device &device, const Plan &plan,
                      llvm::ArrayRef<uint64_t> bytes);
  void *addressOf(size_t buffer) const { return memories[buffer].handle.get(); }
  llvm::Error issue(Device &device, const Plan &plan, IssueLaunch issueLaunch);

  /// Has the next call clear the zeroed buffers again. One that stopped halfway
  /// has not put their zeros back.
  void distrust();

  const Sequence sequence;
  Ledger ledger;

private:
  struct Memory {
    Handle handle;
    uint64_t bytes = 0;
    bool holdsZeros = false;
  };

  std::vector<Memory> memories;
  /// Outgrown memory that the graph still points to.
  std::vector<Handle> retired;
  /// A graph needs none.
  std::optional<SideStreams> sideStreams;
};

} // namespace rocq::runtime

#endif // ROCQ_RUNTIME_WORKSPACE_H
