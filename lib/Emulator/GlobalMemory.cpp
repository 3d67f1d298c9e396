//===- GlobalMemory.cpp - Accesses to global and scratch memory -----------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Emulator/GlobalMemory.h"

#include "Emulator/Workgroup.h"

#include "llvm/Support/FormatVariadic.h"

#include <atomic>

using namespace llvm;

namespace rocq::emulator {

GlobalAccess::GlobalAccess(Wave &wave, Kind kind, Scope scope)
    : wave(wave), kind(kind), scope(scope),
      ordering(wave.group.ordering.get()) {
  if (ordering)
    ordering->beginAccess(wave, scope, kind != Load);
}

GlobalAccess::~GlobalAccess() { countLines(); }

void GlobalAccess::countRun() {
  if (runStart == runEnd)
    return;
  Dispatch &dispatch = wave.group.dispatch;
  size_t index = region - dispatch.memory.regions().data();
  RegionTraffic &both = wave.group.tally.traffic[index];
  auto count = [&](Traffic &traffic, size_t footprint) {
    traffic.bytes += runEnd - runStart;
    if (dispatch.options.countDistinct)
      dispatch.footprints[footprint].touch(runStart, runEnd - runStart,
                                           traffic);
  };
  if (kind != Store)
    count(both.read, 2 * index);
  if (kind != Load)
    count(both.written, 2 * index + 1);
  for (uint64_t line = runStart / cacheLineBytes;
       line * cacheLineBytes < runEnd; ++line)
    if (lines.empty() || lines.back() != line)
      lines.push_back(line);
  runStart = runEnd = 0;
}

void GlobalAccess::countLines() {
  countRun();
  if (lines.empty())
    return;
  if (!is_sorted(lines))
    std::sort(lines.begin(), lines.end());
  size_t count = unique(lines) - lines.begin();
  RegionTraffic &both =
      wave.group.tally
          .traffic[region - wave.group.dispatch.memory.regions().data()];
  both.read.lines += kind != Store ? count : 0;
  both.written.lines += kind != Load ? count : 0;
  lines.clear();
}

void GlobalAccess::failOutOfBounds(uint64_t address, unsigned size,
                                   unsigned lane) {
  constexpr uint64_t reach = uint64_t(4) << 30;
  std::string place =
      formatv("address {0:x}, where nothing is mapped", address);
  uint64_t nearest = reach;
  for (const Region &near : wave.group.dispatch.memory.regions()) {
    uint64_t end = near.address + near.size;
    uint64_t distance = address < near.address ? near.address - address
                        : address > end        ? address - end
                                               : 0;
    if (distance > nearest)
      continue;
    nearest = distance;
    place = formatv("byte {0} of '{1}', which has {2} bytes",
                    int64_t(address - near.address), near.name, near.size);
  }
  wave.fail(formatv("out of bounds: a {0} of {1} bytes at {2}",
                    kind == Load ? "read" : "write", size, place),
            lane);
}

std::byte *GlobalAccess::locate(uint64_t address, unsigned size,
                                unsigned lane) {
  if (!region || address - region->address >= region->size) {
    countLines();
    region = wave.group.dispatch.memory.find(address);
  }
  if (!region || address + size > region->address + region->size) {
    failOutOfBounds(address, size, lane);
    return nullptr;
  }
  if (kind != Load && !region->writable) {
    wave.fail("out of bounds: a write to '" + region->name +
                  "', which is read-only",
              lane);
    return nullptr;
  }
  if (address != runEnd) {
    countRun();
    runStart = address;
  }
  runEnd = address + size;
  std::byte *data = region->data + (address - region->address);
  if (ordering && region->writable)
    ordering->access(wave, lane, data, size, kind != Store, kind != Load);
  return data;
}

void GlobalAccess::noteChange() {
  wave.polls.clear();
  if (System *system = wave.group.dispatch.system)
    ++system->changes;
}

void GlobalAccess::poll(const Transfer &transfer) {
  constexpr uint64_t multiplier = 0x9E3779B97F4A7C15;
  uint64_t hash = 0;
  for (unsigned lane : LanesOf(transfer.lanes)) {
    hash = (hash + transfer.address[lane]) * multiplier;
    for (unsigned word = 0; 4 * word < transfer.bytes; ++word)
      hash = (hash + transfer.data[lane][word]) * multiplier;
  }
  wave.poll(hash);
}

void GlobalAccess::load(Transfer &transfer, const Sizes &sizes) {
  for (unsigned lane : LanesOf(transfer.lanes)) {
    transfer.data[lane] = {};
    if (!sizes[lane])
      continue;
    const std::byte *data = locate(transfer.address[lane], sizes[lane], lane);
    if (!data)
      return;
    copyBytes(&transfer.data[lane], data, sizes[lane]);
  }
  if (scope != Scope::Workgroup && transfer.lanes)
    poll(transfer);
}

bool GlobalAccess::requireDefined(const Transfer &transfer, unsigned lane,
                                  unsigned size) {
  for (unsigned word = 0; transfer.origin && 4 * word < size; ++word)
    if (transfer.undefined[lane][word]) {
      wave.failWithTaint(transfer.origin, "is stored to global memory", lane);
      return false;
    }
  return true;
}

void GlobalAccess::store(const Transfer &transfer, const Sizes &sizes) {
  for (unsigned lane : LanesOf(transfer.lanes)) {
    if (!sizes[lane])
      continue;
    std::byte *data = locate(transfer.address[lane], sizes[lane], lane);
    if (!data || !requireDefined(transfer, lane, sizes[lane]))
      return;
    copyBytes(data, &transfer.data[lane], sizes[lane]);
  }
  if (transfer.lanes)
    noteChange();
}

/// Another process may share the memory. Returns the old and the new value.
template <typename T>
static std::pair<uint64_t, uint64_t>
updateOnHost(std::byte *data, const Atomic &atomic,
             const Transfer::Data &operands) {
  T given[2];
  std::memcpy(given, operands.data(), sizeof(given));
  T *location = reinterpret_cast<T *>(data);
  T old, result;
  std::memcpy(&old, data, sizeof(T));
  if (reinterpret_cast<uintptr_t>(data) % sizeof(T)) {
    result = atomic.apply(old, given[0], given[1]);
    std::memcpy(data, &result, sizeof(T));
    return {old, result};
  }
  do
    result = atomic.apply(old, given[0], given[1]);
  while (!std::atomic_ref(*location).compare_exchange_weak(old, result));
  return {old, result};
}

void GlobalAccess::update(const Atomic &atomic, Transfer &transfer,
                          const Sizes &sizes) {
  bool changed = false;
  for (unsigned lane : LanesOf(transfer.lanes)) {
    Transfer::Data operands = std::exchange(transfer.data[lane], {});
    if (sizes[lane] < atomic.bytes)
      continue;
    if (transfer.address[lane] % atomic.bytes)
      return wave.fail(
          formatv("misaligned: an atomic of {0} bytes at address {1:x}",
                  atomic.bytes, transfer.address[lane]),
          lane);
    std::byte *data = locate(transfer.address[lane], atomic.bytes, lane);
    if (!data ||
        !requireDefined(transfer, lane, atomic.bytes << atomic.hasTwoOperands))
      return;
    auto [old, result] = atomic.bytes == 8
                             ? updateOnHost<uint64_t>(data, atomic, operands)
                             : updateOnHost<uint32_t>(data, atomic, operands);
    changed |= old != result;
    transfer.data[lane] = {uint32_t(old), uint32_t(old >> 32)};
  }
  transfer.origin = 0;
  if (changed)
    noteChange();
  else if (transfer.lanes)
    poll(transfer);
}

void accessScratch(Wave &wave, Transfer &transfer, bool isStore) {
  size_t size = wave.group.dispatch.scratchBytes;
  if (isStore && transfer.origin) {
    wave.scratchTaint.resize(wave.scratch.size());
    wave.scratchOrigin = transfer.origin;
  }
  for (unsigned lane : LanesOf(transfer.lanes)) {
    if (transfer.address[lane] + transfer.bytes > size)
      return wave.fail(
          formatv("out of bounds: {0} bytes at byte {1} of scratch "
                  "memory, of which a lane has {2}",
                  transfer.bytes, transfer.address[lane], size),
          lane);
    size_t at = lane * size + transfer.address[lane];
    if (isStore)
      copyBytes(&wave.scratch[at], &transfer.data[lane], transfer.bytes);
    else
      copyBytes(&transfer.data[lane], &wave.scratch[at], transfer.bytes);
    if (!wave.scratchOrigin)
      continue;
    uint8_t *undefined = &wave.scratchTaint[at];
    if (!isStore)
      transfer.taint(lane, 0, transfer.bytes, wave.scratchOrigin, undefined);
    else if (transfer.origin)
      std::memcpy(undefined, &transfer.undefined[lane], transfer.bytes);
    else
      std::memset(undefined, 0, transfer.bytes);
  }
}

} // namespace rocq::emulator
