//===- LdsInstructions.cpp - Reads, writes and atomics in LDS -------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Emulator/Instructions/Decoding.h"
#include "Emulator/Machine/Workgroup.h"

using namespace llvm;

namespace rocq::emulator {

/// Fills in the addresses. Fails if one is not defined.
static bool locate(Wave &wave, const Operand &base, uint32_t offset,
                   Transfer &transfer) {
  const Row &row = wave.row(base.first);
  for (unsigned lane = 0; lane < wave.lanes; ++lane)
    transfer.address[lane] = row[lane] + offset;
  return wave.requireDefined(base, usedAsAddress, transfer.lanes);
}

static void read(Wave &wave, Transfer &transfer) {
  wave.group.tally.ldsReadConflicts +=
      bankConflicts(wave.chip, transfer, /*isRead=*/true);
  wave.group.lds.read(wave, transfer);
}

/// In each 16 lanes, the elements that were fetched form rows of 16, and lane j
/// receives column j.
static void transpose(std::array<Transfer::Data, maxLanes> &data,
                      unsigned bits) {
  unsigned count = 64 / bits;
  std::array<uint64_t, maxLanes> fetched;
  for (unsigned lane = 0; lane < maxLanes; ++lane)
    fetched[lane] = data[lane][0] | uint64_t(data[lane][1]) << 32;
  for (unsigned lane = 0; lane < maxLanes; ++lane) {
    uint64_t column = 0;
    for (unsigned e = 0; e < count; ++e) {
      unsigned bit = (16 * e + lane % 16) * bits;
      column |= (fetched[(lane & ~15) + bit / 64] >> bit % 64 & lowBits(bits))
                << e * bits;
    }
    data[lane] = {uint32_t(column), uint32_t(column >> 32)};
  }
}

static bool bindTransposingRead(const Decoding &decoding, unsigned bits) {
  uint32_t offset = decoding.syntax.number("offset").value_or(0);
  decoding.operand(0).written();
  return decoding.bind([=](Wave &wave, const Instruction &self) {
    Transfer transfer(wave.allLanes(), 8);
    if (wave.exec() != wave.allLanes() &&
        !wave.report(FindingKind::InactiveLanes,
                     "a transposing read needs all of EXEC set"))
      return;
    if (!locate(wave, self.operands[1], offset, transfer))
      return;
    for (unsigned lane = 0; lane < wave.lanes; ++lane)
      if (transfer.address[lane] % 8 &&
          !wave.report(
              FindingKind::Misaligned,
              "a transposing read needs addresses that are multiples of 8",
              lane))
        return;
    read(wave, transfer);
    transpose(transfer.data, bits);
    if (transfer.origin)
      transpose(transfer.undefined, bits);
    scatter(wave, self.operands[0].first, {8}, transfer);
  });
}

/// `suffix` follows "ds_read" or "ds_write". Some forms access two places.
static bool bindAccess(const Decoding &decoding, StringRef suffix,
                       bool isRead) {
  bool isDouble = suffix.consume_front("2");
  unsigned stride = suffix.consume_front("st64") ? 64 : 1;
  std::optional<Element> parsed = Element::parse(suffix.drop_front());
  if (!parsed)
    return false;
  Element element = *parsed;
  SmallVector<uint32_t, 2> offsets;
  if (isDouble)
    for (StringRef key : {"offset0", "offset1"})
      offsets.push_back(decoding.syntax.number(key).value_or(0) * stride *
                        element.bytes);
  else
    offsets.push_back(decoding.syntax.number("offset").value_or(0));

  if (!isRead) {
    element.describeSource(decoding.operand(1));
    return decoding.bind([=](Wave &wave, const Instruction &self) {
      for (auto [index, offset] : enumerate(offsets)) {
        Transfer transfer(wave.exec(), element.bytes);
        if (!locate(wave, self.operands[0], offset, transfer))
          return;
        gather(wave, self.operands[1 + index].first, element, transfer);
        wave.group.tally.ldsWriteConflicts +=
            bankConflicts(wave.chip, transfer, /*isRead=*/false);
        wave.group.lds.write(wave, transfer);
      }
    });
  }
  element.describeTarget(decoding.operand(0), decoding.chip);
  return decoding.bind([=](Wave &wave, const Instruction &self) {
    Transfer transfers[2] = {{wave.exec(), element.bytes},
                             {wave.exec(), element.bytes}};
    for (auto [offset, transfer] : zip(offsets, transfers)) {
      if (!locate(wave, self.operands[1], offset, transfer))
        return;
      read(wave, transfer);
    }
    for (unsigned index = 0; index < offsets.size(); ++index)
      scatter(wave, self.operands[0].first + index * element.bytes / 4, element,
              transfers[index]);
  });
}

static bool bindAtomic(const Decoding &decoding, StringRef name) {
  auto [stem, type] = name.split("_rtn");
  bool returns = !type.empty();
  std::optional<Atomic> atomic = Atomic::parse((stem + type).str());
  if (!atomic)
    return false;
  uint32_t offset = decoding.syntax.number("offset").value_or(0);
  if (returns)
    decoding.operand(0).written();
  return decoding.bind(
      [=, atomic = *atomic](Wave &wave, const Instruction &self) {
        ArrayRef<Operand> sources = ArrayRef(self.operands).drop_front(returns);
        Transfer transfer(wave.exec(), atomic.bytes),
            second(wave.exec(), atomic.bytes);
        if (!locate(wave, sources[0], offset, transfer))
          return;
        gather(wave, sources[1].first, {atomic.bytes}, transfer);
        if (atomic.hasTwoOperands)
          gather(wave, sources[2].first, {atomic.bytes}, second);
        wave.group.lds.update(wave, atomic, transfer, second);
        if (returns)
          scatter(wave, self.operands[0].first, {atomic.bytes}, transfer);
      });
}

bool bindLds(const Decoding &decoding) {
  StringRef name = decoding.name();
  if (!name.consume_front("ds_"))
    return false;
  decoding.instruction.queue = Queue::Lds;
  if (unsigned bits; name.consume_front("read_b64_tr_b"))
    return !name.getAsInteger(10, bits) && bindTransposingRead(decoding, bits);
  if (name.consume_front("read"))
    return bindAccess(decoding, name, /*isRead=*/true);
  if (name.consume_front("write"))
    return bindAccess(decoding, name, /*isRead=*/false);
  return bindAtomic(decoding, name);
}

} // namespace rocq::emulator
