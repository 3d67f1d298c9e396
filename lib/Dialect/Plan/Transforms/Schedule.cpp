//===- Schedule.cpp - What orders a program's launches --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/Plan/Transforms/Schedule.h"

using namespace mlir;

namespace rocq::plan {

SmallVector<LaunchOp> getLaunches(ProgramOp program) {
  return llvm::filter_to_vector(
      program.getOps<LaunchOp>(),
      [](LaunchOp launch) { return !launch.getPrepare(); });
}

/// The same for two buffers exactly if they are the same memory.
static const void *identifyMemory(Value buffer) {
  auto workspace = buffer.getDefiningOp<WorkspaceOp>();
  if (workspace && workspace.getSlotAttr())
    return workspace.getSlotAttr().getAsOpaquePointer();
  return buffer.getAsOpaquePointer();
}

std::vector<SmallVector<Dependence, 2>>
findDependences(ArrayRef<LaunchOp> launches) {
  struct Uses {
    std::optional<unsigned> writer;
    SmallVector<unsigned> readers;
  };
  DenseMap<const void *, Uses> memories;
  std::vector<SmallVector<Dependence, 2>> dependences(launches.size());
  for (unsigned i : llvm::seq<unsigned>(launches.size())) {
    LaunchOp launch = launches[i];
    for (auto [buffer, written] :
         llvm::zip(launch.getBuffers(), launch.getWritten())) {
      Uses &uses = memories[identifyMemory(buffer)];
      if (uses.writer && *uses.writer != i)
        dependences[i].push_back({*uses.writer, buffer});
      if (!written) {
        uses.readers.push_back(i);
        continue;
      }
      for (unsigned reader : uses.readers)
        if (reader != i)
          dependences[i].push_back({reader, buffer});
      uses = {i, {}};
    }
  }
  return dependences;
}

Order::Order(ArrayRef<LaunchOp> launches) {
  for (LaunchOp launch : launches)
    if (launch.getStream() >= lastOnStream.size())
      lastOnStream.resize(launch.getStream() + 1);
  DenseMap<Value, unsigned> positions;
  for (LaunchOp launch : launches) {
    append(launch.getStream(),
           llvm::map_to_vector(launch.getAfter(), [&](Value event) {
             return positions.at(event);
           }));
    positions[launch.getDone()] = streams.size() - 1;
  }
}

SmallVector<unsigned> Order::findWaits(unsigned stream,
                                       ArrayRef<unsigned> earlier) const {
  SmallVector<unsigned> candidates(earlier);
  llvm::sort(candidates, std::greater<>());
  SmallVector<unsigned> followed;
  if (std::optional<unsigned> last = lastOnStream[stream])
    followed.push_back(*last);
  size_t implicit = followed.size();
  for (unsigned candidate : candidates)
    if (llvm::none_of(followed, [&](unsigned launch) {
          return candidate == launch || precedes(candidate, launch);
        }))
      followed.push_back(candidate);
  return llvm::to_vector(llvm::reverse(llvm::drop_begin(followed, implicit)));
}

void Order::append(unsigned stream, ArrayRef<unsigned> waits) {
  Clock clock(getStreamCount());
  auto follow = [&](unsigned launch) {
    for (auto [mine, theirs] : llvm::zip(clock, clocks[launch]))
      mine = std::max(mine, theirs);
    clock[streams[launch]] = std::max(clock[streams[launch]], launch + 1);
  };
  if (std::optional<unsigned> last = lastOnStream[stream])
    follow(*last);
  llvm::for_each(waits, follow);

  lastOnStream[stream] = streams.size();
  streams.push_back(stream);
  clocks.push_back(std::move(clock));
  waitLists.emplace_back(waits);
}

std::vector<bool> findIdleVariants(ArrayRef<LaunchOp> launches) {
  DenseMap<Attribute, int64_t> modelled;
  for (LaunchOp launch : launches) {
    if (RangeAttr when = launch.getWhenAttr()) {
      auto entry = modelled.try_emplace(when.getSize(), when.getMax()).first;
      entry->second = std::min(entry->second, when.getMax());
    }
  }
  std::vector<bool> idle;
  for (LaunchOp launch : launches) {
    RangeAttr when = launch.getWhenAttr();
    idle.push_back(when && modelled[when.getSize()] < when.getMin());
  }
  return idle;
}

Timeline::Interval Timeline::append(unsigned stream, double ready,
                                    double microseconds) {
  double start = ready;
  if (stream != previousStream && stagger > 0)
    start = std::max(start, std::min(previous.start + stagger, previous.end));
  previousStream = stream;
  previous = {start, start + microseconds};
  return previous;
}

std::vector<std::optional<double>> modelStarts(ProgramOp program) {
  SmallVector<LaunchOp> launches = getLaunches(program);
  std::vector<bool> idle = findIdleVariants(launches);
  Order order(launches);
  Timeline timeline(program.getStagger().convertToDouble());

  std::vector<std::optional<double>> starts(launches.size());
  std::vector<double> ends(launches.size()), streamEnds(order.getStreamCount());
  for (auto [i, launch] : llvm::enumerate(launches)) {
    double &now = streamEnds[launch.getStream()];
    for (unsigned awaited : order.getWaits(i))
      now = std::max(now, ends[awaited]);
    if (!idle[i]) {
      Timeline::Interval interval = timeline.append(
          launch.getStream(), now, launch.getMicroseconds().convertToDouble());
      starts[i] = interval.start;
      now = interval.end;
    }
    ends[i] = now;
  }
  return starts;
}

} // namespace rocq::plan
