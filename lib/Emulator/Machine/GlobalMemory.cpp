//===- GlobalMemory.cpp - Accesses to global memory -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Emulator/Machine/GlobalMemory.h"

#include "Emulator/Machine/Workgroup.h"

#include "llvm/Support/FormatVariadic.h"

#include <atomic>

using namespace llvm;

namespace rocq::emulator {

GlobalAccess::GlobalAccess(Wave &wave, Kind kind, Scope scope)
    : wave(wave), kind(kind), scope(scope) {}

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

void GlobalAccess::reportOutOfBounds(uint64_t address, unsigned size,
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
  wave.report(FindingKind::OutOfBounds,
              formatv("a {0} of {1} bytes at {2}",
                      kind == Load ? "read" : "write", size, place),
              lane);
}

/// The host's copy of these bytes, or null if they are out of bounds.
std::byte *GlobalAccess::locate(uint64_t address, unsigned size,
                                unsigned lane) {
  const Dispatch &dispatch = wave.group.dispatch;
  if (!region || address - region->address >= region->size) {
    countLines();
    region = dispatch.memory.find(address);
    mayRace |= region && dispatch.history &&
               dispatch.mayChange[region - dispatch.memory.regions().data()];
  }
  if (!region || address + size > region->address + region->size) {
    reportOutOfBounds(address, size, lane);
    return nullptr;
  }
  if (kind != Load && !region->writable) {
    wave.report(FindingKind::OutOfBounds,
                "a write to '" + region->name + "', which is read-only", lane);
    return nullptr;
  }
  if (address != runEnd) {
    countRun();
    runStart = address;
  }
  runEnd = address + size;
  return region->data + (address - region->address);
}

/// Looks for races, and returns whether the wave goes on.
bool GlobalAccess::check(ArrayRef<LaneAccess> lanes) {
  if (mayRace && wave.state != Wave::State::Ended)
    checkRaces(wave, kind, scope, lanes);
  return wave.state != Wave::State::Ended;
}

/// The lanes that go ahead. All are checked before any touches memory.
ArrayRef<LaneAccess> GlobalAccess::admit(const Transfer &transfer,
                                         const Sizes &sizes) {
  LaneAccess *end = admitted.data();
  for (unsigned lane : LanesOf(transfer.lanes)) {
    uint64_t address = transfer.address[lane];
    if (std::byte *data =
            sizes[lane] ? locate(address, sizes[lane], lane) : nullptr)
      *end++ = {data, &transfer.data[lane], address, sizes[lane], lane};
  }
  ArrayRef<LaneAccess> lanes(admitted.data(), end);
  return check(lanes) ? lanes : ArrayRef<LaneAccess>();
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

/// Whether the host has an atomic for these bytes.
static bool isHostWord(const std::byte *data, unsigned size) {
  return has_single_bit(size) && size <= 8 &&
         reinterpret_cast<uintptr_t>(data) % size == 0;
}

/// Calls `use` with the word at `data` as an atomic of its size.
template <typename Use>
static void asAtomic(std::byte *data, unsigned size, Use use) {
  if (size == 8)
    use(std::atomic_ref(*reinterpret_cast<uint64_t *>(data)));
  else if (size == 4)
    use(std::atomic_ref(*reinterpret_cast<uint32_t *>(data)));
  else if (size == 2)
    use(std::atomic_ref(*reinterpret_cast<uint16_t *>(data)));
  else
    use(std::atomic_ref(*reinterpret_cast<uint8_t *>(data)));
}

static Transfer::Data split(uint64_t value) {
  return {uint32_t(value), uint32_t(value >> 32)};
}

bool GlobalAccess::isAtomicOnHost(const LaneAccess &access) const {
  // On RDNA3, any store may be an atomic one.
  bool mayBeAtomic =
      scope >= Scope::Device || (kind == Store && wave.chip.isRdna3());
  return mayBeAtomic && isHostWord(access.data, access.size);
}

void GlobalAccess::load(uint64_t address, unsigned size, uint32_t *words) {
  std::byte *data = locate(address, size, 0);
  if (data && check(LaneAccess{data, nullptr, address, size, 0}))
    std::memcpy(words, data, size);
}

void GlobalAccess::load(Transfer &transfer, const Sizes &sizes) {
  for (unsigned lane : LanesOf(transfer.lanes))
    transfer.data[lane] = {};
  for (const LaneAccess &access : admit(transfer, sizes)) {
    Transfer::Data &words = transfer.data[access.lane];
    if (isAtomicOnHost(access))
      asAtomic(access.data, access.size,
               [&](auto word) { words = split(word); });
    else
      copyBytes(&words, access.data, access.size);
  }
  if (scope >= Scope::Device && transfer.lanes)
    poll(transfer);
}

bool GlobalAccess::requireDefined(const Transfer &transfer, unsigned lane,
                                  unsigned size) {
  for (unsigned word = 0; transfer.origin && 4 * word < size; ++word)
    if (transfer.undefined[lane][word])
      return wave.reportTaint(transfer.origin, "is stored to global memory",
                              lane);
  return true;
}

void GlobalAccess::store(const Transfer &transfer, const Sizes &sizes) {
  for (const LaneAccess &access : admit(transfer, sizes)) {
    if (!requireDefined(transfer, access.lane, access.size))
      return;
    const Transfer::Data &words = transfer.data[access.lane];
    if (isAtomicOnHost(access))
      asAtomic(access.data, access.size, [&](auto word) {
        word.store(Make_64(access.size == 8 ? words[1] : 0, words[0]),
                   std::memory_order_release);
      });
    else
      copyBytes(access.data, &words, access.size);
  }
  if (transfer.lanes)
    noteChange();
}

/// Returns the old and the new value.
static std::pair<uint64_t, uint64_t>
updateOnHost(std::byte *data, const Atomic &atomic,
             const Transfer::Data &operands) {
  uint64_t given = 0, compare = 0, old = 0, result = 0;
  std::memcpy(&given, operands.data(), atomic.bytes);
  if (atomic.hasTwoOperands)
    std::memcpy(&compare, &operands[atomic.bytes / 4], atomic.bytes);
  if (!isHostWord(data, atomic.bytes)) {
    std::memcpy(&old, data, atomic.bytes);
    result = atomic.apply(old, given, compare);
    std::memcpy(data, &result, atomic.bytes);
    return {old, result};
  }
  asAtomic(data, atomic.bytes, [&](auto word) {
    auto seen = word.load();
    do
      result = atomic.apply(old = seen, given, compare);
    while (!word.compare_exchange_weak(seen, result));
  });
  return {old, result};
}

void GlobalAccess::update(const Atomic &atomic, Transfer &transfer,
                          const Sizes &sizes) {
  Sizes whole = {};
  for (unsigned lane : LanesOf(transfer.lanes)) {
    if (sizes[lane] < atomic.bytes)
      continue;
    whole[lane] = atomic.bytes;
    if (transfer.address[lane] % atomic.bytes &&
        !wave.report(FindingKind::Misaligned,
                     formatv("an atomic of {0} bytes at address {1:x}",
                             atomic.bytes, transfer.address[lane]),
                     lane))
      return;
  }
  auto operands = std::exchange(transfer.data, {});
  bool changed = false;
  for (const LaneAccess &access : admit(transfer, whole)) {
    if (!requireDefined(transfer, access.lane,
                        atomic.bytes << atomic.hasTwoOperands))
      return;
    auto [old, result] =
        updateOnHost(access.data, atomic, operands[access.lane]);
    changed |= old != result;
    transfer.data[access.lane] = split(old);
  }
  transfer.origin = 0;
  if (changed)
    noteChange();
  else if (transfer.lanes)
    poll(transfer);
}

} // namespace rocq::emulator
