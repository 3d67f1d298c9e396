//===- Checks.h - Holds a call's data to the plan ---------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A kernel cannot refuse its input, but it stays within its buffers whatever
// they hold. So what the host cannot read is checked after the launches, by
// kernels on the caller's stream. If a check fails, they overwrite the results
// with NaN and leave a report for the next wait.
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_RUNTIME_CHECKS_H
#define ROCQ_RUNTIME_CHECKS_H

#include "Runtime/Scan.h"
#include "rocq/Runtime/Program.h"

#include <atomic>

namespace rocq::runtime {

/// One check of one call.
struct Inspection {
  uint32_t check = 0;
  Scan scan;
  uint64_t tolerated = 0;
  Span data, zeroPoints;
};

using Inspections = std::vector<Inspection>;

/// Where the kernels of calls that run in turn note what they find.
struct Ledger {
  Handle tally, reports;
};

class Checker {
public:
  /// `device` and `plan` must outlive the checker.
  static llvm::Expected<std::unique_ptr<Checker>>
  load(Device &device, const Plan &plan, llvm::StringRef chip);

  /// The checks of the buffers that some preparations and launches use, given
  /// the bytes that they use of each. `launched` is empty if only weights are
  /// prepared.
  llvm::Expected<Inspections> select(llvm::ArrayRef<uint64_t> prepared,
                                     llvm::ArrayRef<uint64_t> launched,
                                     const Symbols &symbols,
                                     llvm::ArrayRef<Tensor> arguments) const;

  /// Runs and removes those that the host can run before any launch.
  llvm::Error runOnHost(Inspections &inspections,
                        llvm::function_ref<llvm::Error()> finishQueued) const;

  /// Gives `ledger` its memory, unless it has some or needs none.
  llvm::Error reserve(Ledger &ledger, const Inspections &inspections,
                      Stream stream, bool isCaptured);

  /// Kernels raise their flags right in the ledger's reports.
  void locateFlags(const Ledger &ledger, const Inspections &inspections,
                   llvm::MutableArrayRef<void *> addresses) const;
  /// Issues the rest, after the launches. This neither allocates nor waits.
  llvm::Error issue(const Ledger &ledger, const Inspections &inspections,
                    llvm::ArrayRef<void *> addresses,
                    llvm::ArrayRef<Tensor> results, Stream stream) const;

  /// Waits for `stream`, and takes the first failure out of the ledger.
  llvm::Error report(const Ledger &ledger, Stream stream) const;
  /// The same for all graphs, which may be replayed on any stream.
  llvm::Error reportGraphs(Stream stream) const;

private:
  Checker(Device &device, const Plan &plan) : device(device), plan(plan) {}

  uint64_t reportBytes() const { return sizeof(uint64_t) * plan.checks.size(); }
  uint64_t tallyBytes() const { return sizeof(uint64_t) + reportBytes(); }
  bool isFlag(const Inspection &inspection) const {
    return plan.checks[inspection.check].kind == Plan::Check::Kind::Flag;
  }
  bool isForHost(const Plan::Check &check) const;
  llvm::Expected<Handle> allocateReports(Stream stream) const;

  Device &device;
  const Plan &plan;
  /// For each check, whether the weights' shapes define its sizes.
  std::vector<bool> followsFromWeights;

  Handle module;
  Kernel scan = nullptr, poison = nullptr;
  /// A graph cannot clear its reports once, so all graphs share these.
  Handle graphReports;
  std::atomic<bool> hasGraphs = false;
};

} // namespace rocq::runtime

#endif // ROCQ_RUNTIME_CHECKS_H
