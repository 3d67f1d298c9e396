//===- History.cpp - Who has accessed global memory -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Emulator/Checks/History.h"

#include "Emulator/Machine/Dispatch.h"

#include <cstring>

using namespace llvm;

namespace rocq::emulator {

void History::add(Dispatch &dispatch) {
  // Far more than any run gets to start.
  constexpr uint64_t mostWorkgroups = uint64_t(1) << 36;
  dispatch.history = this;
  dispatch.agent = nextAgent;
  nextAgent += (1 + std::min(dispatch.size(), mostWorkgroups)) *
               dispatch.waves * queueCount;
  dispatches.push_back(&dispatch);
  ArrayRef<Region> regions = dispatch.memory.regions();
  for (const Region &region : regions)
    dispatch.mayChange.push_back(any_of(regions, [&](const Region &other) {
      return other.writable && other.data < region.data + region.size &&
             region.data < other.data + other.size;
    }));
  hasObservers |=
      any_of(dispatch.program.instructions, [](const Instruction &each) {
        return each.communicates && !each.operands.empty() &&
               each.operands[0].isWritten;
      });
}

const Dispatch &History::dispatchOf(Agent agent) const {
  return *partition_point(dispatches, [&](const Dispatch *dispatch) {
    return dispatch->agent <= agent;
  })[-1];
}

History::Device &History::deviceOf(const Dispatch &dispatch) {
  return devices[dispatch.rank.value_or(0)];
}

void History::endLaunch(const Dispatch &dispatch) {
  Device &device = deviceOf(dispatch);
  device.learnt.raise(dispatch.agent, 1);
  device.start = device.learnt;
}

size_t History::roomInLine() const {
  // Where workgroups cannot be ordered, any two that share a byte show all of
  // its races. Otherwise each one counts, as far as memory allows.
  constexpr size_t generous = 64, budget = 1 << 20;
  return hasObservers && markCount < budget ? generous : 0;
}

static void copyMasked(std::byte *to, const std::byte *from, ByteMask bytes) {
  while (bytes) {
    unsigned first = firstByte(bytes);
    ByteMask after = ~bytes & ~byteRange(0, first);
    unsigned end = after ? firstByte(after) : cacheLineBytes;
    std::memcpy(to + first, from + first, end - first);
    bytes &= ~byteRange(0, end);
  }
}

void History::undo() {
  for (Shard &shard : shards)
    for (auto &[start, page] : shard.pages)
      for (unsigned at = 0; page->original && at < pageBytes;
           at += cacheLineBytes)
        copyMasked(start + at, &page->original->bytes[at],
                   page->original->written[at / cacheLineBytes]);
}

History::Line::Line(History &history, std::byte *start)
    : history(history), start(start),
      offset(reinterpret_cast<uintptr_t>(start) % pageBytes) {
  // An odd multiplier spreads rows that lie a power of two apart.
  uint64_t hash =
      reinterpret_cast<uintptr_t>(start) / pageBytes * 0x9E3779B97F4A7C15;
  Shard &shard = history.shards[(hash >> 48) % shardCount];
  lock = std::unique_lock(shard.mutex);
  std::unique_ptr<Page> &slot = shard.pages[start - offset];
  if (!slot)
    slot = std::make_unique<Page>();
  page = slot.get();
  marksBefore = marks().size();
}

History::Line::~Line() {
  if (history.mode == Exact)
    history.markCount += marks().size() - marksBefore;
}

void History::Line::save(ByteMask bytes) {
  if (!page->original)
    page->original = std::make_unique_for_overwrite<Original>();
  ByteMask &written = page->original->written[offset / cacheLineBytes];
  copyMasked(&page->original->bytes[offset], start, bytes & ~written);
  written |= bytes;
}

} // namespace rocq::emulator
