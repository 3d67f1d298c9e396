//===- Transfer.cpp - The data that one memory instruction moves ----------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Emulator/Machine/Transfer.h"

#include "Emulator/Machine/Wave.h"

#include "llvm/ADT/StringSwitch.h"

using namespace llvm;

namespace rocq::emulator {

void Transfer::taint(unsigned lane, unsigned offset, unsigned count,
                     OriginId cause, const uint8_t *bits) {
  if (!cause)
    return;
  if (!origin) {
    undefined.fill({});
    origin = cause;
  }
  auto *target = reinterpret_cast<uint8_t *>(undefined[lane].data()) + offset;
  for (unsigned i = 0; i < count; ++i)
    target[i] |= bits ? bits[i] : 0xFF;
}

std::optional<Element> Element::parse(StringRef suffix) {
  Element element;
  if (suffix.consume_back("_d16_hi") || suffix.consume_front("d16_hi_"))
    element.half = 1;
  else if (suffix.consume_back("_d16") || suffix.consume_front("d16_"))
    element.half = 0;
  element.isSigned = is_contained({"i8", "i16", "sbyte", "sshort"}, suffix);
  element.bytes = StringSwitch<unsigned>(suffix)
                      .Cases({"b8", "u8", "i8", "byte", "ubyte", "sbyte"}, 1)
                      .Cases({"b16", "u16", "i16"}, 2)
                      .Cases({"short", "ushort", "sshort"}, 2)
                      .Cases({"b32", "dword"}, 4)
                      .Cases({"b64", "dwordx2"}, 8)
                      .Cases({"b96", "dwordx3"}, 12)
                      .Cases({"b128", "dwordx4"}, 16)
                      .Cases({"b256", "dwordx8"}, 32)
                      .Cases({"b512", "dwordx16"}, 64)
                      .Default(0);
  return element.bytes ? std::optional(element) : std::nullopt;
}

void gather(const Wave &wave, unsigned first, Element element,
            Transfer &transfer) {
  unsigned shift = 16 * element.half.value_or(0);
  for (unsigned word = 0; word * 4 < element.bytes; ++word) {
    const Row &row = wave.row(first + word);
    for (unsigned lane = 0; lane < wave.lanes; ++lane)
      transfer.data[lane][word] = row[lane] >> shift;
    OriginId origin = wave.taint.originOf(Operand::registers(first + word));
    for (unsigned lane : LanesOf(origin ? transfer.lanes : 0)) {
      uint32_t bits = wave.taint.bits(first + word, lane) >> shift &
                      lowBits(8 * element.bytes);
      if (bits)
        transfer.taint(lane, 4 * word, 4, origin,
                       reinterpret_cast<uint8_t *>(&bits));
    }
  }
}

void scatter(Wave &wave, unsigned first, Element element,
             const Transfer &transfer) {
  unsigned shift = 16 * element.half.value_or(0);
  // With ECC on its registers, CDNA clears the other half.
  uint32_t filled = element.half ? 0xFFFFu << shift : ~0u;
  uint32_t kept = wave.chip.isCdna() ? 0 : ~filled;
  unsigned unused = 32 - 8 * std::min(element.bytes, 4u);
  auto place = [&](uint32_t value) {
    value <<= unused;
    value = element.isSigned ? int32_t(value) >> unused : value >> unused;
    return value << shift & filled;
  };
  for (unsigned word = 0; word * 4 < element.bytes; ++word) {
    Row &row = wave.row(first + word);
    if (unused == 0 && transfer.lanes == wave.allLanes())
      for (unsigned lane = 0, count = wave.lanes; lane < count; ++lane)
        row[lane] = transfer.data[lane][word];
    else
      for (unsigned lane : LanesOf(transfer.lanes))
        row[lane] = (row[lane] & kept) | place(transfer.data[lane][word]);
    wave.taint.clear(first + word, transfer.lanes, ~kept);
    for (unsigned lane : LanesOf(transfer.origin ? transfer.lanes : 0))
      wave.taint.add(first + word, lane, place(transfer.undefined[lane][word]),
                     transfer.origin);
  }
}

} // namespace rocq::emulator
