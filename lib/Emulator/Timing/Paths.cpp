//===- Paths.cpp - A unit's paths to LDS and to memory --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Emulator/Timing/Paths.h"

#include "Emulator/Machine/Footprint.h"

using namespace llvm;

namespace rocq::emulator {

LdsPath::LdsPath(const Recording &recording)
    : unit(recording.device.unit), lanes(recording.program.lanes),
      bankBytes(4 * recording.module.image().chip.ldsBanks) {}

Cycle LdsPath::accepts(unsigned simd) const {
  const Pair &pair = pairs[simd % 2];
  return std::max(pair.nextIssue, pair.queue.oldest());
}

Cycle LdsPath::issue(Cycle now, unsigned simd, const Operation &operation,
                     unsigned conflictCycles) {
  auto cycles = [&](unsigned laneBytes, unsigned width) {
    return unsigned(divideCeil(lanes * laneBytes, width));
  };
  Pair &pair = pairs[simd % 2];
  pair.nextIssue = now + unit.slotCycles;
  unsigned accesses = std::max<unsigned>(operation.ldsOffsets.size(), 1) *
                      (operation.reads && operation.writes ? 2 : 1);
  unsigned bankCycles =
      accesses *
      cycles(std::max<unsigned>(operation.elementBytes, 4), bankBytes);
  Cycle at =
      pair.toLds.serve(now, cycles(operation.toLdsBytes, unit.toLdsBytes));
  at = arrays[simd % unit.ldsArrays].serve(at, bankCycles + conflictCycles);
  at =
      pair.fromLds.serve(at, cycles(operation.fromLdsBytes, unit.fromLdsBytes));
  pair.queue.push(at);
  // The published latency is that of a dword, with its time in these stages.
  return at + unit.ldsLatency - cycles(4, unit.toLdsBytes) -
         cycles(4, bankBytes) - cycles(4, unit.fromLdsBytes);
}

void LdsPath::fill(Cycle now, unsigned simd, unsigned bytes) {
  arrays[simd % unit.ldsArrays].serve(now, divideCeil(bytes, bankBytes));
}

MemoryPath::MemoryPath(const Recording &recording,
                       const Calibration &calibration, double gigahertz)
    : recording(recording), unit(recording.device.unit),
      idleLatency(calibration.missNanoseconds * gigahertz),
      queueLatency(calibration.queueNanoseconds * gigahertz),
      bytesPerCycle(recording.device.terabytesPerSecond * 1000 *
                    calibration.bandwidthShare / gigahertz) {}

/// The share of a flow's requests that no cache can serve.
static double memoryShare(const Flow &flow) {
  return flow.requestedBytes ? flow.memoryBytes() / flow.requestedBytes : 0;
}

static ArrayRef<uint64_t> linesOf(const Requester &requester,
                                  const Access &access) {
  return requester.assignment.trace->linesOf(access);
}

/// Whether other workgroups have left it there: it is small, and every die
/// reads it more than once. Lines that workgroups want at the same time do not
/// count, as all of them wait for the one miss.
bool MemoryPath::isInL2(const Requester &requester,
                        const Access &access) const {
  if (access.region == Access::noRegion)
    return true;
  const Flow &flow = recording.regions[access.region].read;
  return requester.isWarm && flow.high - flow.low <= unit.l2Bytes / 2 &&
         memoryShare(flow) * recording.device.dies <= 0.5;
}

MemoryPath::Demand MemoryPath::read(const Requester &requester,
                                    const Operation &operation,
                                    const Access &access) {
  const Device &device = recording.device;
  double neighbours = std::max(requester.assignment.sharers / device.dies, 1.0);
  uint64_t l1Lines = unit.l1Bytes / cacheLineBytes;
  uint64_t l2Lines = unit.l2Bytes / neighbours / cacheLineBytes;
  Demand demand{.latency = unit.l1Latency};
  unsigned misses = 0;
  for (uint64_t line : linesOf(requester, access)) {
    auto [entry, isNew] = fetchedAt.try_emplace({line, requester.number});
    uint64_t age = isNew || operation.bypassesCaches ? UINT64_MAX
                                                     : fetches - entry->second;
    if (age <= l1Lines)
      continue;
    entry->second = fetches++;
    ++demand.lines;
    demand.latency = unit.l2Latency;
    misses += age > l2Lines;
  }
  if (misses && (operation.bypassesCaches || !isInL2(requester, access)))
    demand.latency.reset();
  if (access.region != Access::noRegion)
    demand.memoryBytes = misses * cacheLineBytes *
                         memoryShare(recording.regions[access.region].read);
  return demand;
}

MemoryPath::Demand MemoryPath::write(const Access &access) const {
  if (access.region == Access::noRegion)
    return {access.lineCount, unit.l2Latency};
  return {access.lineCount, std::nullopt,
          access.bytes * memoryShare(recording.regions[access.region].written)};
}

Cycle MemoryPath::missLatency(Cycle now) {
  if (now > loadTime)
    load *= std::exp(-double(now - std::exchange(loadTime, now)) / idleLatency);
  return idleLatency + queueLatency * std::min(load, 1.0);
}

Cycle MemoryPath::waitForRoom(Cycle now, unsigned lines) {
  while (!inFlight.empty() &&
         (inFlight.front().first <= now ||
          (linesInFlight + lines) * cacheLineBytes > unit.l1Bytes)) {
    now = std::max(now, inFlight.front().first);
    linesInFlight -= inFlight.front().second;
    inFlight.pop_front();
  }
  return now;
}

Cycle MemoryPath::issue(Cycle now, const Requester &requester,
                        const Operation &operation, const Access &access) {
  Demand demand =
      operation.writes ? write(access) : read(requester, operation, access);
  Cycle start = waitForRoom(std::max(now, addresses.free), demand.lines);
  queue.push(start);
  // Anything wider than a dword takes as long as four, and each line a cycle.
  unsigned laneBytes = access.laneBytes > 4 ? 16 : 4;
  Cycle sent = addresses.serve(
      start,
      std::max<unsigned>(access.lineCount, recording.program.lanes * laneBytes /
                                               unit.l1BytesPerCycle));
  Cycle latency = demand.latency.value_or(missLatency(start));
  if (demand.memoryBytes) {
    double cycles =
        demand.memoryBytes * requester.assignment.sharers / bytesPerCycle;
    load += cycles / idleLatency;
    memoryFree = std::max<double>(memoryFree, start) + cycles;
    sent = std::max<Cycle>(sent, memoryFree);
  }
  lastCompletion = std::max(lastCompletion, sent + latency);
  if (demand.lines) {
    inFlight.emplace_back(lastCompletion, demand.lines);
    linesInFlight += demand.lines;
  }
  return lastCompletion;
}

Cycle MemoryPath::issueScalar(Cycle now, const Requester &requester,
                              const Operation &operation,
                              const Access &access) {
  if (operation.writes || operation.bypassesCaches)
    return now + missLatency(now);
  // All workgroups have the same arguments and constants.
  bool isCommon = access.region != Access::noRegion &&
                  recording.regions[access.region].name.empty();
  Cycle done = now + unit.scalarCacheLatency;
  for (uint64_t line : linesOf(requester, access)) {
    Cycle arrival =
        now + (isInL2(requester, access) ? unit.l2Latency : missLatency(now));
    Line key = {line, isCommon ? 0 : requester.number};
    done = std::max(done, scalarLines.try_emplace(key, arrival).first->second);
  }
  return done;
}

} // namespace rocq::emulator
