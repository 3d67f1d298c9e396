//===- Launch.cpp - Starts kernels ----------------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Emulator/Checks/History.h"
#include "Emulator/Machine/Scheduling.h"
#include "rocq/Emulator/Timing.h"

using namespace llvm;

namespace rocq::emulator {

static Expected<Counters> run(const Launch &launch, const Memory &memory,
                              const Options &options) {
  auto dispatch = Dispatch::create(launch, memory, options);
  if (!dispatch)
    return dispatch.takeError();
  if (!(*dispatch)->program.communicates) {
    History history(History::Screening);
    if (options.checks)
      history.add(**dispatch);
    Expected<Counters> counters = runInParallel(**dispatch);
    if (!counters || !history.isInDoubt)
      return counters;
    history.undo();
    *dispatch = cantFail(Dispatch::create(launch, memory, options));
  }
  std::vector<Dispatches> ranks(1);
  ranks[0].push_back(std::move(*dispatch));
  auto counters = runInterleaved(std::move(ranks), options);
  if (!counters)
    return counters.takeError();
  return std::move(counters->front());
}

Expected<Counters> launch(const Launch &launch, const Memory &memory,
                          const Options &options) {
  if (!options.timing)
    return run(launch, memory, options);
  Expected<Timing> timing = profile(launch, memory, options);
  if (!timing && (options.timing->only || !timing.errorIsA<Finding>()))
    return timing.takeError();
  Expected<Counters> counters =
      options.timing->only ? Counters() : run(launch, memory, options);
  // A run has checks, which tell more of a fault than the profiler can.
  if (!counters)
    consumeError(timing.takeError());
  else if (!timing)
    return timing.takeError();
  else
    counters->timing = std::make_shared<Timing>(std::move(*timing));
  return counters;
}

Expected<std::vector<Counters>> launchRanks(ArrayRef<std::vector<Launch>> ranks,
                                            const Memory &memory,
                                            const Options &options) {
  if (options.timing)
    return createStringError("the profiler times one device, not several "
                             "ranks that wait for each other");
  std::vector<Dispatches> queues(ranks.size());
  for (auto [launches, queue] : zip(ranks, queues))
    for (const Launch &launch : launches) {
      auto dispatch = Dispatch::create(launch, memory, options);
      if (!dispatch)
        return dispatch.takeError();
      queue.push_back(std::move(*dispatch));
    }
  return runInterleaved(std::move(queues), options);
}

} // namespace rocq::emulator
