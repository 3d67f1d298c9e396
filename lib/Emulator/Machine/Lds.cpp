//===- Lds.cpp - A workgroup's local data share ---------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Emulator/Machine/Lds.h"

#include "Emulator/Checks/Ordering.h"
#include "Emulator/Machine/Workgroup.h"

#include "llvm/Support/FormatVariadic.h"

using namespace llvm;

namespace rocq::emulator {

static constexpr unsigned lineBytes = 16;

Lds::Lds(uint32_t size, unsigned waves, bool checks)
    : size(size), checks(checks), bytes(size), seen(waves) {
  if (!checks)
    return;
  undefined.resize(size);
  cellSizes.resize(divideCeil(size, lineBytes));
  planes[0].resize(cellSizes.size());
}

void Lds::reset() {
  fill(bytes, 0xFF);
  fill(cellSizes, lineBytes);
  fill(planes[0], Cell());
  arrived.issued.assign(2 * seen.size(), 0);
  arrived.completed = arrived.issued;
  published = arrived;
  fill(seen, arrived);
}

void Lds::arrive(const Wave &wave) {
  for (Queue queue : {Queue::Lds, Queue::Load}) {
    unsigned stream = 2 * wave.index + (queue == Queue::Load);
    arrived.issued[stream] = wave.scoreboard.issued(queue);
    arrived.completed[stream] = wave.scoreboard.completed(queue);
  }
}

void Lds::split(uint32_t line, unsigned cellSize) {
  unsigned oldSize = std::exchange(cellSizes[line], cellSize);
  for (unsigned offset = 0; offset < lineBytes; offset += cellSize) {
    planes[offset].resize(cellSizes.size());
    planes[offset][line] = planes[offset & -oldSize][line];
  }
}

/// Calls `visit(cell, address, size)` over the bytes.
template <typename Visitor>
void Lds::forEachCell(uint32_t address, unsigned count, Visitor visit) {
  unsigned alignment = 1 << std::countr_zero(address | count);
  for (uint32_t end = address + count; address < end;) {
    uint32_t line = address / lineBytes;
    if (cellSizes[line] > alignment)
      split(line, alignment);
    unsigned cellSize = cellSizes[line];
    visit(planes[address % lineBytes][line], address, cellSize);
    address += cellSize;
  }
}

Lds::Access Lds::beginAccess(const Wave &wave, Queue queue) {
  // A wave's own LDS instructions stay in order; its loads to LDS do not.
  unsigned own = 2 * wave.index;
  std::vector<uint32_t> &completed = seen[wave.index].completed;
  completed[own] = UINT32_MAX;
  completed[own + 1] = wave.scoreboard.completed(Queue::Load);
  return {wave.scoreboard.issued(queue), wave.current->index,
          own + (queue == Queue::Load)};
}

OriginId Lds::conflict(Wave &wave, unsigned lane, uint32_t address,
                       Access write) {
  bool lacksOnlyWait = write.wave() == wave.index ||
                       write.number <= seen[wave.index].issued[write.stream];
  return wave.group.addOrigin(
      {lacksOnlyWait ? Origin::MissingWait : Origin::Race, wave.current,
       wave.index, lane, address, &wave.program.instructions[write.instruction],
       write.wave()});
}

void Lds::checkRead(Wave &wave, Access access, unsigned lane,
                    Transfer &transfer) {
  uint32_t start = transfer.address[lane];
  forEachCell(
      start, transfer.bytes, [&](Cell &cell, uint32_t address, unsigned count) {
        unsigned offset = address - start;
        bool isRelaxed = access.isAtomic && cell.write.isAtomic;
        if (!cell.write.number)
          transfer.taint(
              lane, offset, count,
              wave.group.addOrigin({Origin::Uninitialized, wave.current,
                                    wave.index, lane, address}));
        else if (!isOrdered(wave, cell.write) && !isRelaxed)
          transfer.taint(lane, offset, count,
                         conflict(wave, lane, address, cell.write));
        else if (cell.origin)
          transfer.taint(lane, offset, count, cell.origin, &undefined[address]);
        if (access.isAtomic)
          return;
        if (cell.read.stream != access.stream)
          cell.otherRead = cell.read;
        cell.read = access;
      });
}

void Lds::checkOverwrite(Wave &wave, unsigned lane, uint32_t address,
                         Access read) {
  if (wave.group.dispatch.ignores(FindingKind::Race))
    return;
  auto message = [&]() -> std::string {
    const Instruction &reader = wave.program.instructions[read.instruction];
    bool lacksOnlyWait = read.number <= seen[wave.index].issued[read.stream];
    return formatv("`{0}` at {1:x} (wave {2}) writes LDS byte {3}, which "
                   "`{4}` at {5:x} (wave {6}) reads, with {7}",
                   wave.current->text, wave.current->address, wave.index,
                   address, reader.text, reader.address, read.wave(),
                   lacksOnlyWait ? "no wait for that read before the barrier"
                                 : "no barrier between them");
  };
  Scoreboard &reader = wave.group.wave(read.wave()).scoreboard;
  if (reader.wasUsed(read.number))
    wave.report(FindingKind::Race, message(), lane);
  else
    reader.failIfUsed(read.number, message);
}

void Lds::checkWrite(Wave &wave, Access access, unsigned lane,
                     const Transfer &transfer) {
  uint32_t start = transfer.address[lane];
  const auto *data = reinterpret_cast<const uint8_t *>(&transfer.data[lane]);
  const auto *bits =
      reinterpret_cast<const uint8_t *>(&transfer.undefined[lane]);
  forEachCell(
      start, transfer.bytes, [&](Cell &cell, uint32_t address, unsigned count) {
        unsigned offset = address - start;
        Access earlier = std::exchange(cell.write, access);
        bool overlaps = earlier.stream != access.stream &&
                        !isOrdered(wave, earlier) &&
                        !(earlier.isAtomic && access.isAtomic);
        // Waves that hold copies of a value may all store it.
        if (overlaps && !std::memcmp(&bytes[address], data + offset, count))
          return;
        for (Access read : {cell.read, cell.otherRead})
          if (!isOrdered(wave, read))
            checkOverwrite(wave, lane, address, read);
        cell.origin = 0;
        if (overlaps) {
          cell.origin = conflict(wave, lane, address, earlier);
          std::memset(&undefined[address], 0xFF, count);
        } else if (transfer.origin &&
                   any_of(ArrayRef(bits + offset, count), std::identity())) {
          cell.origin = transfer.origin;
          std::memcpy(&undefined[address], bits + offset, count);
        }
      });
}

void Lds::read(Wave &wave, Transfer &transfer) {
  Access access = beginAccess(wave, Queue::Lds);
  for (unsigned lane : LanesOf(transfer.lanes)) {
    uint64_t address = transfer.address[lane];
    if (address + transfer.bytes > size) {
      transfer.data[lane] = {};
      transfer.taint(
          lane, 0, transfer.bytes,
          wave.group.addOrigin({Origin::OutOfBounds, wave.current, wave.index,
                                lane, uint32_t(address)}));
      continue;
    }
    copyBytes(&transfer.data[lane], &bytes[address], transfer.bytes);
    if (checks)
      checkRead(wave, access, lane, transfer);
  }
}

uint64_t Lds::lanesInBounds(Wave &wave, const Transfer &transfer) {
  uint64_t lanes = transfer.lanes;
  for (unsigned lane : LanesOf(transfer.lanes)) {
    if (transfer.address[lane] + transfer.bytes <= size)
      continue;
    if (!wave.report(FindingKind::OutOfBounds,
                     formatv("a write of {0} bytes at LDS byte {1}, but the "
                             "workgroup has {2} bytes of LDS",
                             transfer.bytes, transfer.address[lane], size),
                     lane))
      return 0;
    lanes &= ~(uint64_t(1) << lane);
  }
  return lanes;
}

void Lds::write(Wave &wave, const Transfer &transfer, Queue queue) {
  Access access = beginAccess(wave, queue);
  for (unsigned lane : LanesOf(lanesInBounds(wave, transfer))) {
    if (checks)
      checkWrite(wave, access, lane, transfer);
    copyBytes(&bytes[transfer.address[lane]], &transfer.data[lane],
              transfer.bytes);
  }
}

void Lds::update(Wave &wave, const Atomic &atomic, Transfer &transfer,
                 const Transfer &compare) {
  uint64_t lanes = lanesInBounds(wave, transfer);
  for (unsigned lane : LanesOf(transfer.lanes & ~lanes))
    transfer.data[lane] = {};
  Access access = beginAccess(wave, Queue::Lds);
  access.isAtomic = true;
  if (wave.group.ordering)
    wave.group.ordering->meetInLds(wave);
  for (unsigned lane : LanesOf(lanes)) {
    if (transfer.address[lane] % atomic.bytes &&
        !wave.report(FindingKind::Misaligned,
                     formatv("an atomic of {0} bytes at LDS byte {1}",
                             atomic.bytes, transfer.address[lane]),
                     lane))
      return;
    if (atomic.hasTwoOperands && compare.origin &&
        any_of(ArrayRef(compare.undefined[lane]).take_front(atomic.bytes / 4),
               std::identity()))
      transfer.taint(lane, 0, atomic.bytes, compare.origin);
    uint8_t *location = &bytes[transfer.address[lane]];
    uint64_t old = 0, data = 0, expected = 0;
    std::memcpy(&old, location, atomic.bytes);
    std::memcpy(&data, &transfer.data[lane], atomic.bytes);
    if (atomic.hasTwoOperands)
      std::memcpy(&expected, &compare.data[lane], atomic.bytes);
    uint64_t result = atomic.apply(old, data, expected);
    std::memcpy(&transfer.data[lane], &result, atomic.bytes);
    if (checks) {
      checkRead(wave, access, lane, transfer);
      checkWrite(wave, access, lane, transfer);
    }
    std::memcpy(location, &result, atomic.bytes);
    std::memcpy(&transfer.data[lane], &old, atomic.bytes);
  }
}

} // namespace rocq::emulator
