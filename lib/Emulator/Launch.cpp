//===- Launch.cpp - Starts kernels ----------------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Emulator/Scheduling.h"

using namespace llvm;

namespace rocq::emulator {

Expected<Counters> launch(const Launch &launch, const Memory &memory,
                          const Options &options) {
  auto dispatch = Dispatch::create(launch, memory, options);
  if (!dispatch)
    return dispatch.takeError();
  if (!(*dispatch)->program.communicates)
    return runInParallel(**dispatch);
  std::vector<Dispatches> ranks(1);
  ranks[0].push_back(std::move(*dispatch));
  auto counters = runInterleaved(std::move(ranks), options);
  if (!counters)
    return counters.takeError();
  return std::move(counters->front());
}

Expected<std::vector<Counters>> launchRanks(ArrayRef<std::vector<Launch>> ranks,
                                            const Memory &memory,
                                            const Options &options) {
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
