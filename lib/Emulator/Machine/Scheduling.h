//===- Scheduling.h - How workgroups take turns -----------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_LIB_EMULATOR_MACHINE_SCHEDULING_H
#define ROCQ_LIB_EMULATOR_MACHINE_SCHEDULING_H

#include "Emulator/Machine/Dispatch.h"

#include <atomic>
#include <cfenv>
#include <chrono>

namespace rocq::emulator {

/// Spreads workgroups that do not communicate over the host's cores. Of several
/// findings, it reports that of the first workgroup. It gives up, with no
/// error, once the dispatch's history is in doubt.
llvm::Expected<Counters> runInParallel(Dispatch &dispatch);

/// The launches of one device, in order.
using Dispatches = std::deque<std::unique_ptr<Dispatch>>;

/// Runs workgroups that may wait for each other, on one or more devices, by
/// turns on one host thread.
llvm::Expected<std::vector<Counters>>
runInterleaved(std::vector<Dispatches> ranks, const Options &options);

/// The instructions that a wave executes before the next has its turn.
constexpr uint64_t turnLength = 4096;

/// Undoes a host program's choice of rounding or of flushing denormals.
class DefaultFloatingPoint {
public:
  DefaultFloatingPoint() {
    std::fegetenv(&saved);
    std::fesetenv(FE_DFL_ENV);
  }
  ~DefaultFloatingPoint() { std::fesetenv(&saved); }

private:
  std::fenv_t saved;
};

/// Calls `Options::progress` when it is due.
class Progress {
public:
  static constexpr auto interval = std::chrono::milliseconds(100);

  Progress(const Options &options, uint64_t total)
      : options(options), total(total) {}

  /// Only for the thread that launched.
  void report() {
    if (!options.progress || isCancelled)
      return;
    auto now = std::chrono::steady_clock::now();
    if (now - last < interval)
      return;
    last = now;
    isCancelled = !options.progress(done, total);
  }

  static llvm::Error cancellation() {
    return llvm::createStringError(std::errc::operation_canceled,
                                   "the launch was cancelled");
  }

  std::atomic<uint64_t> done = 0;
  std::atomic<bool> isCancelled = false;

private:
  const Options &options;
  const uint64_t total;
  std::chrono::steady_clock::time_point last = std::chrono::steady_clock::now();
};

} // namespace rocq::emulator

#endif // ROCQ_LIB_EMULATOR_MACHINE_SCHEDULING_H
