//===- BankConflicts.cpp - The cycles that an LDS access loses ------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Emulator/Machine/Lds.h"

using namespace llvm;

namespace rocq::emulator {

/// The cycles beyond the first that it takes to serve these lanes. Lanes that
/// want the same word share it.
static unsigned extraCycles(const Transfer &transfer, uint64_t lanes,
                            unsigned banks) {
  unsigned words = divideCeil(transfer.bytes, 4);
  uint64_t busy = 0, clashing = 0;
  for (unsigned lane : LanesOf(lanes)) {
    unsigned bank = transfer.address[lane] / 4 & (banks - 1);
    uint64_t wanted = banks == 64 ? std::rotl(lowBits(words), bank)
                                  : std::rotl(uint32_t(lowBits(words)), bank);
    clashing |= busy & wanted;
    busy |= wanted;
  }
  if (!clashing)
    return 0;

  uint32_t queues[64][maxLanes];
  uint8_t lengths[64] = {};
  unsigned longest = 1;
  for (unsigned lane : LanesOf(lanes))
    for (unsigned i = 0; i < words; ++i) {
      uint32_t word = transfer.address[lane] / 4 + i;
      unsigned bank = word & (banks - 1);
      if (is_contained(ArrayRef(queues[bank], lengths[bank]), word))
        continue;
      queues[bank][lengths[bank]++] = word;
      longest = std::max<unsigned>(longest, lengths[bank]);
    }
  return longest - 1;
}

unsigned bankConflicts(const Chip &chip, const Transfer &transfer,
                       bool isRead) {
  unsigned cycles = 0;
  if (isRead && transfer.bytes > 8 && !chip.wideReadPhases.empty()) {
    for (uint64_t phase : chip.wideReadPhases)
      cycles += extraCycles(transfer, transfer.lanes & phase, chip.ldsBanks);
    return cycles;
  }
  unsigned step =
      4 * chip.ldsBanks / std::bit_ceil(std::max(transfer.bytes, 4u));
  for (unsigned first = 0; first < maxLanes; first += step)
    cycles += extraCycles(transfer, transfer.lanes & lowBits(step) << first,
                          chip.ldsBanks);
  return cycles;
}

} // namespace rocq::emulator
