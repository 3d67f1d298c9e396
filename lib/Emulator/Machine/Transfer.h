//===- Transfer.h - The data that one memory instruction moves --*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_LIB_EMULATOR_MACHINE_TRANSFER_H
#define ROCQ_LIB_EMULATOR_MACHINE_TRANSFER_H

#include "Emulator/Checks/Taint.h"

#include <cstring>

namespace rocq::emulator {

/// Up to 16 bytes per lane, on their way between registers and a memory.
struct Transfer {
  using Data = std::array<uint32_t, 4>;

  Transfer(uint64_t lanes, unsigned bytes) : lanes(lanes), bytes(bytes) {}

  uint64_t lanes;
  unsigned bytes;
  std::array<uint64_t, maxLanes> address;
  std::array<Data, maxLanes> data;
  /// The undefined bits of `data`. Valid only if `origin` is not 0.
  std::array<Data, maxLanes> undefined;
  OriginId origin = 0;

  /// Marks `count` bytes of a lane, from `offset` on, with the bits that are
  /// set at `bits`, or all of them.
  void taint(unsigned lane, unsigned offset, unsigned count, OriginId cause,
             const uint8_t *bits = nullptr);
};

/// How a load of fewer than four bytes fills its register.
struct Element {
  unsigned bytes = 4;
  bool isSigned = false;
  /// The half that it fills, or that a store takes. Only RDNA keeps the other.
  std::optional<unsigned> half;

  /// From the end of a mnemonic, such as "dwordx2", "u8_d16_hi" or "b128".
  static std::optional<Element> parse(llvm::StringRef suffix);

  /// Say which part of its register a store reads, or a load writes.
  void describeSource(Operand &operand) const {
    if (bytes < 4)
      operand.select(half.value_or(0), 16);
  }
  void describeTarget(Operand &operand, const Chip &chip) const {
    operand.written();
    if (half && !chip.isCdna())
      operand.select(*half, 16);
  }
};

/// Copies between memory and the host's, with the usual sizes inlined.
inline void copyBytes(void *to, const void *from, unsigned count) {
  if (count == 16)
    std::memcpy(to, from, 16);
  else if (count == 8)
    std::memcpy(to, from, 8);
  else if (count == 4)
    std::memcpy(to, from, 4);
  else
    std::memcpy(to, from, count);
}

/// Fills `transfer` from the registers that start at `first`.
void gather(const Wave &wave, unsigned first, Element element,
            Transfer &transfer);
/// Writes `transfer` to the registers that start at `first`.
void scatter(Wave &wave, unsigned first, Element element,
             const Transfer &transfer);

} // namespace rocq::emulator

#endif // ROCQ_LIB_EMULATOR_MACHINE_TRANSFER_H
