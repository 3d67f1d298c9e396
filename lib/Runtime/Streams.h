//===- Streams.h - Puts a plan's launches in their order --------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_RUNTIME_STREAMS_H
#define ROCQ_RUNTIME_STREAMS_H

#include "rocq/CodeObject/Plan.h"
#include "rocq/Runtime/Device.h"

namespace rocq::runtime {

/// Issues the plan's launch of this position, unless the call skips it.
using IssueLaunch = llvm::function_ref<llvm::Error(size_t, Stream)>;

/// The streams and events that a call needs beside its caller's stream.
class SideStreams {
public:
  static llvm::Expected<SideStreams> create(Device &device, const Plan &plan);

  /// Even after a failure, waiting for `stream` waits for all that was issued.
  llvm::Error issue(Device &device, const Plan &plan, Stream stream,
                    IssueLaunch issueLaunch);

private:
  /// The first is unused: stream 0 is the caller's.
  std::vector<Handle> streams;
  Handle callStarted;
  /// For each launch, its event if anything waits for it.
  std::vector<Handle> events;
  /// The launches that begin a side stream without waiting for another.
  std::vector<bool> forks;
  /// The launches that end a side stream, and that no other waits for.
  std::vector<uint32_t> joins;
};

/// Adds those of `more` that `nodes` lacks.
void mergeNodes(Nodes &nodes, const Nodes &more);

/// Gives the graph that `stream` is capturing the same order as edges, with no
/// other stream and no event.
///
/// HIP notes a stream that waits in a capture as a child of the one it waits
/// for, and recurses over the children at the end (ROCm/rocm-systems#11589), so
/// a cycle crashes it. No schedule could rule that out: if the caller's stream
/// was itself forked, one fork and one join are a cycle.
llvm::Error captureLaunches(Device &device, const Plan &plan, Stream stream,
                            IssueLaunch issueLaunch);

} // namespace rocq::runtime

#endif // ROCQ_RUNTIME_STREAMS_H
