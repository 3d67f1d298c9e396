//===- Group.cpp - Devices that run collectives ---------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "rocq/Runtime/Group.h"
#include "Runtime/Signature.h"
#include "Runtime/Streams.h"
#include "rocq/CodeObject/PeerMemory.h"

#include <cmath>
#include <cstring>

using namespace llvm;
using namespace rocq;
using namespace rocq::runtime;

namespace {

/// What each rank tells the others.
struct Message {
  uint32_t version = Plan::version;
  uint32_t succeeded = 0;
  uint32_t rank = 0;
  uint32_t isEmulated = 0;
  SharedName memory = {};
};

} // namespace

/// Sends `own` even after a failure, so that no rank is left waiting.
static Expected<std::vector<Message>>
agree(Message own, Error outcome, unsigned ranks, Group::Exchange exchange) {
  own.succeeded = !outcome;
  Expected<std::vector<std::string>> texts =
      exchange({reinterpret_cast<const char *>(&own), sizeof(own)});
  if (Error error = joinErrors(std::move(outcome), texts.takeError()))
    return std::move(error);
  if (texts->size() != ranks)
    return fail("the exchange gave {0} messages for {1} ranks", texts->size(),
                ranks);

  std::vector<Message> messages(ranks);
  for (auto [rank, text, message] : enumerate(*texts, messages)) {
    std::memcpy(&message, text.data(), std::min(text.size(), sizeof(message)));
    if (text.size() != sizeof(message) || message.version != own.version)
      return fail("rank {0} did not send what this release of rocq sends",
                  rank);
    if (!message.succeeded)
      return createStringError("rank %zu could not join the group", rank);
    if (message.rank != rank)
      return fail("the message of rank {0} came in place {1} of the exchange",
                  message.rank, rank);
    if (message.isEmulated != own.isEmulated)
      return fail("of ranks {0} and {1}, only one is on the emulator", own.rank,
                  rank);
  }
  return messages;
}

static Span spanOf(void *memory, size_t offset, size_t bytes) {
  return {static_cast<char *>(memory) + offset, bytes};
}

static Error checkRankCount(unsigned ranks) {
  if (!peer::isRankCount(ranks))
    return fail("a group has 2, 4 or 8 ranks, not {0}", ranks);
  return Error::success();
}

Error Group::allocate(const std::shared_ptr<Device> &device, unsigned rank,
                      unsigned ranks, double timeoutSeconds) {
  if (rank >= ranks)
    return fail("there is no rank {0} among {1}", rank, ranks);
  constexpr int day = 24 * 60 * 60;
  if (std::isnan(timeoutSeconds) || timeoutSeconds <= 0 || timeoutSeconds > day)
    return fail("the timeout must be above 0 and at most {0} seconds", day);

  owner = device;
  ownRank = rank;
  timeout = timeoutSeconds;
  memories.resize(ranks);
  if (Error error = owner->createEvent().moveInto(ended))
    return error;
  if (Error error =
          owner->allocateShared(sizeof(peer::Memory)).moveInto(memories[rank]))
    return error;
  peer::Header header{.timeoutTicks = static_cast<uint64_t>(
                          std::ceil(timeout * peer::ticksPerSecond)),
                      .rank = rank};
  if (Error error =
          owner->upload(spanOf(memoryOf(rank), offsetof(peer::Memory, header),
                               sizeof(header)),
                        &header, nullptr))
    return error;
  std::vector<uint8_t> poison(peer::slotBytes, 0xFF);
  return owner->upload(
      spanOf(memoryOf(rank), offsetof(peer::Memory, poison), poison.size()),
      poison.data(), nullptr);
}

Expected<std::shared_ptr<Group>>
Group::join(const std::shared_ptr<Device> &device, unsigned rank,
            unsigned ranks, double timeoutSeconds, Exchange exchange) {
  // An exchange makes room for as many messages as this claims.
  if (Error error = checkRankCount(ranks))
    return std::move(error);
  std::shared_ptr<Group> group(new Group);
  Message own{.rank = rank, .isEmulated = device->usesHostMemory()};
  Error offered = group->allocate(device, rank, ranks, timeoutSeconds);
  if (!offered)
    offered = device->nameShared(group->memories[rank]).moveInto(own.memory);
  Expected<std::vector<Message>> messages =
      agree(own, std::move(offered), ranks, exchange);
  if (!messages)
    return messages.takeError();

  Error opened = Error::success();
  for (auto [message, memory] : zip(*messages, group->memories))
    if (!opened && !memory)
      opened = device->openShared(message.memory).moveInto(memory);
  // No rank may go on, and perhaps exit, before all have opened its memory.
  if (Error error = agree(own, std::move(opened), ranks, exchange).takeError())
    return std::move(error);
  return group;
}

Expected<std::vector<std::shared_ptr<Group>>>
Group::create(ArrayRef<std::shared_ptr<Device>> devices,
              double timeoutSeconds) {
  if (Error error = checkRankCount(devices.size()))
    return std::move(error);
  std::vector<std::shared_ptr<Group>> groups;
  for (auto [rank, device] : enumerate(devices)) {
    groups.emplace_back(new Group);
    if (Error error = groups.back()->allocate(device, rank, devices.size(),
                                              timeoutSeconds))
      return std::move(error);
  }
  for (const std::shared_ptr<Group> &group : groups) {
    for (auto [rank, other] : enumerate(groups)) {
      if (Error error = group->owner->reach(*other->owner))
        return std::move(error);
      group->memories[rank] = other->memories[rank];
    }
  }
  return groups;
}

Error Group::takeTurn(const Sequence &sequence, function_ref<Error()> issue) {
  std::lock_guard lock(turn);
  Stream stream = sequence.stream;
  if (!sequence.capture) {
    if (std::exchange(lastRun, sequence).value_or(sequence) != sequence)
      if (Error error = owner->await(ended.get(), stream))
        return error;
    if (Error error = issue())
      return error;
    return owner->record(ended.get(), stream);
  }

  if (lastCaptured.capture == sequence.capture && lastCaptured != sequence) {
    Nodes nodes;
    if (Error error = owner->getDependencies(stream).moveInto(nodes))
      return error;
    mergeNodes(nodes, endNodes);
    if (Error error = owner->setDependencies(stream, nodes))
      return error;
  }
  if (Error error = issue())
    return error;
  lastCaptured = sequence;
  return owner->getDependencies(stream).moveInto(endNodes);
}

Error Group::checkStatus(Stream stream) {
  auto read = [&](auto &value, size_t offset) {
    return owner->download(
        &value, spanOf(memoryOf(ownRank), offset, sizeof(value)), stream);
  };
  peer::Header header{};
  if (Error error = read(header, offsetof(peer::Memory, header)))
    return error;
  if (header.alarm == 0)
    return Error::success();
  peer::Channel channel{};
  if (Error error = read(channel, offsetof(peer::Memory, channel) +
                                      (header.alarm - 1) % peer::channels *
                                          sizeof(channel)))
    return error;

  // A rank that disagrees explains more than one that is late.
  std::optional<size_t> late;
  for (auto [rank, seen] :
       enumerate(ArrayRef(channel.seen).take_front(ranks()))) {
    uint64_t values = seen >> peer::valuesShift;
    uint64_t ownValues = channel.wanted >> peer::valuesShift;
    if (((seen ^ channel.wanted) & peer::roundMask) != 0)
      late = late.value_or(rank);
    else if (values != ownValues)
      return createStringError(formatv("rank {0} came to a collective with {1} "
                                       "values, but rank {2} with {3}",
                                       ownRank, ownValues, rank, values));
    else if (seen != channel.wanted)
      return createStringError(formatv(
          "ranks {0} and {1} came to different collectives", ownRank, rank));
  }
  if (!late)
    return createStringError("a collective failed on rank %u", ownRank);
  return createStringError(
      "rank %u timed out: rank %zu did not arrive within %g seconds", ownRank,
      *late, timeout);
}
