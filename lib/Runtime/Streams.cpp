//===- Streams.cpp - Puts a plan's launches in their order ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Runtime/Streams.h"

using namespace llvm;
using namespace rocq;
using namespace rocq::runtime;

Expected<SideStreams> SideStreams::create(Device &device, const Plan &plan) {
  SideStreams side;
  std::vector<bool> isAwaited(plan.launches.size());
  std::array<std::optional<uint32_t>, Plan::maxStreams> lastOnStream;
  for (auto [i, launch] : enumerate(plan.launches)) {
    side.forks.push_back(launch.stream != 0 && !lastOnStream[launch.stream] &&
                         launch.waits.empty());
    lastOnStream[launch.stream] = i;
    for (uint32_t awaited : launch.waits)
      isAwaited[awaited] = true;
  }

  for (auto [stream, last] : enumerate(lastOnStream)) {
    if (stream == 0 || !last)
      continue;
    side.streams.resize(stream + 1);
    if (Error error = device.createStream().moveInto(side.streams.back()))
      return std::move(error);
    if (!isAwaited[*last])
      side.joins.push_back(*last);
    isAwaited[*last] = true;
  }

  side.events.resize(plan.launches.size());
  for (auto [i, event] : enumerate(side.events))
    if (isAwaited[i])
      if (Error error = device.createEvent().moveInto(event))
        return std::move(error);
  if (is_contained(side.forks, true))
    if (Error error = device.createEvent().moveInto(side.callStarted))
      return std::move(error);
  return side;
}

Error SideStreams::issue(Device &device, const Plan &plan, Stream stream,
                         IssueLaunch issueLaunch) {
  std::optional<std::string> failure;
  auto attempt = [&](Error error) {
    if (error && !failure)
      failure = toString(std::move(error));
    else
      consumeError(std::move(error));
  };

  if (callStarted)
    attempt(device.record(callStarted.get(), stream));
  for (auto [i, launch] : enumerate(plan.launches)) {
    Stream own = launch.stream == 0 ? stream : streams[launch.stream].get();
    if (forks[i])
      attempt(device.await(callStarted.get(), own));
    for (uint32_t awaited : launch.waits)
      attempt(device.await(events[awaited].get(), own));
    if (!failure)
      attempt(issueLaunch(i, own));
    if (events[i])
      attempt(device.record(events[i].get(), own));
  }
  for (uint32_t last : joins)
    attempt(device.await(events[last].get(), stream));
  return failure ? createStringError(*failure) : Error::success();
}

void rocq::runtime::mergeNodes(Nodes &nodes, const Nodes &more) {
  for (void *node : more)
    if (!is_contained(nodes, node))
      nodes.push_back(node);
}

Error rocq::runtime::captureLaunches(Device &device, const Plan &plan,
                                     Stream stream, IssueLaunch issueLaunch) {
  Nodes start;
  if (Error error = device.getDependencies(stream).moveInto(start))
    return error;
  // By launch: its node, or if it was skipped, those that it would follow.
  std::vector<Nodes> ends(plan.launches.size());
  std::vector<bool> isFollowed(plan.launches.size());
  std::array<std::optional<uint32_t>, Plan::maxStreams> lastOnStream;
  Nodes current = start;
  auto follow = [&](const Nodes &nodes) {
    return nodes == current ? Error::success()
                            : device.setDependencies(stream, nodes);
  };

  for (auto [i, launch] : enumerate(plan.launches)) {
    SmallVector<uint32_t> earlier(ArrayRef(launch.waits));
    if (std::optional<uint32_t> last =
            std::exchange(lastOnStream[launch.stream], i))
      earlier.push_back(*last);
    Nodes before = earlier.empty() ? start : Nodes();
    for (uint32_t other : earlier) {
      mergeNodes(before, ends[other]);
      isFollowed[other] = true;
    }
    if (Error error = follow(before))
      return error;
    if (Error error = issueLaunch(i, stream))
      return error;
    if (Error error = device.getDependencies(stream).moveInto(current))
      return error;
    ends[i] = current;
  }

  Nodes last = ends.empty() ? start : Nodes();
  for (auto [i, nodes] : enumerate(ends))
    if (!isFollowed[i])
      mergeNodes(last, nodes);
  return follow(last);
}
