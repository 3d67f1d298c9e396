//===- ParallelRun.cpp - Workgroups on all of the host's cores ------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Emulator/Checks/FaultLog.h"
#include "Emulator/Checks/History.h"
#include "Emulator/Machine/Scheduling.h"
#include "Emulator/Machine/Workgroup.h"

#include "llvm/Support/Threading.h"

#include <future>

using namespace llvm;

namespace rocq::emulator {

namespace {

class ParallelRun {
public:
  explicit ParallelRun(Dispatch &dispatch)
      : dispatch(dispatch), progress(dispatch.options, dispatch.size()),
        end(dispatch.size()) {}

  Expected<Counters> run() {
    constexpr unsigned maxThreads = 256;
    unsigned wanted =
        hardware_concurrency(std::min(dispatch.options.threads, maxThreads))
            .compute_thread_count();
    uint64_t threads =
        std::min<uint64_t>(dispatch.limitResident(wanted), dispatch.size());
    std::vector<std::future<Counters>> helpers;
    for (uint64_t i = 1; i < threads; ++i)
      helpers.push_back(std::async(std::launch::async,
                                   [this] { return work(/*reports=*/false); }));
    Counters counters = work(/*reports=*/true);
    for (std::future<Counters> &helper : helpers) {
      while (helper.wait_for(Progress::interval) != std::future_status::ready)
        progress.report();
      counters += helper.get();
    }
    if (progress.isCancelled)
      return Progress::cancellation();
    if (isInDoubt())
      return counters;
    if (Error error = faults.takeError())
      return error;
    return counters;
  }

private:
  bool isInDoubt() const {
    return dispatch.history && dispatch.history->isInDoubt;
  }

  Counters work(bool reports) {
    DefaultFloatingPoint environment;
    Tally tally = dispatch.emptyTally();
    Workgroup group(dispatch, tally);
    auto isWanted = [&](uint64_t index) {
      return index < end && !progress.isCancelled && !isInDoubt();
    };
    for (uint64_t index = next++; isWanted(index); index = next++) {
      group.start(index);
      while (group.status() != Workgroup::Status::Done && isWanted(index)) {
        group.takeTurn(turnLength);
        if (reports)
          progress.report();
      }
      ++progress.done;
      if (!group.finding && group.passedFaults.empty())
        continue;
      std::scoped_lock lock(mutex);
      faults.add(group, index);
      if (group.finding && index < end)
        end = index;
    }
    return dispatch.count(tally);
  }

  Dispatch &dispatch;
  Progress progress;
  std::atomic<uint64_t> next = 0, end;
  std::mutex mutex;
  FaultLog faults;
};

} // namespace

Expected<Counters> runInParallel(Dispatch &dispatch) {
  return ParallelRun(dispatch).run();
}

} // namespace rocq::emulator
