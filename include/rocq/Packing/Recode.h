//===- Recode.h - What packing does to each code ----------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The kernel that packs weights and the host both use these. `Bits` is
// `uint32_t` on the host, and `Int` in a kernel.
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_PACKING_RECODE_H
#define ROCQ_PACKING_RECODE_H

#include "rocq/Planning/Route.h"

namespace rocq {

/// Whether a recipe packs codes in the order of a little-endian bit stream.
inline bool keepsBitStream(const OperandRoute &operand) {
  return operand.isNative() || operand.recipe == Recipe::ScaledConversion ||
         operand.recipe == Recipe::SplitF16 ||
         (operand.recipe == Recipe::ThroughF32 &&
          operand.format.getBits() == 8);
}

/// A dword's codes are dealt out in turn over so many equal parts of it, so
/// that one mask isolates those that are widened together.
inline int getDealtParts(const OperandRoute &operand) {
  if (keepsBitStream(operand))
    return 1;
  if (operand.recipe == Recipe::IntegerToF16 ||
      operand.recipe == Recipe::IntegerToBF16 ||
      operand.recipe == Recipe::Compound)
    return 2;
  return operand.recipe == Recipe::Ternary ? 8 : 4;
}

/// The bit at which field `index` of `bits` starts, in dwords of so many parts.
inline int getDealtBit(int index, int bits, int parts) {
  int place = index % (32 / bits);
  return (index - place) * bits + place % parts * 32 / parts +
         place / parts * bits;
}

/// Rewrites up to four OCP bytes as FNUZ bytes of half their value. FNUZ has no
/// infinity, so E5M2's become NaN.
template <typename Bits>
Bits recodeAsFnuz(Element element, Bits bytes) {
  constexpr uint32_t eachByte = 0x01010101;
  // A carry into the top bit of a byte tells how large the rest of it is.
  uint32_t leastSpecial = element == Element::E5M2 ? 0x7C : 0x7F;
  auto each = [](uint32_t byte) { return Bits(byte * eachByte); };
  Bits magnitude = bytes & each(0x7F);
  Bits special = (magnitude + each(0x80 - leastSpecial)) & each(0x80);
  Bits nonzero = (magnitude + each(0x7F)) & each(0x80);
  Bits kept = magnitude ^ (magnitude & (special - (special >> 7)));
  return kept | special | (bytes & nonzero);
}

/// The packed code for a stored one.
template <typename Bits>
Bits recode(const Chip &chip, const OperandRoute &operand, Bits code) {
  const Format &format = operand.format;
  int sign = 1 << (format.getBits() - 1);
  if (operand.recipe == Recipe::AsFnuz)
    return recodeAsFnuz(format.element, code);
  if (keepsBitStream(operand))
    return code;
  // Codes 0 to 3 then stand for 1, 2, 0 and -1, or for minus their signed
  // value.
  if (operand.recipe == Recipe::Ternary)
    return code ^ (code >> 1) ^ 3;
  Coding coding = getInfo(format.element).coding;
  if (coding == Coding::Biased)
    return operand.recipe == Recipe::IntegerToI8 &&
                   format.element == Element::Ternary
               ? code ^ 1
               : code;
  if (getInfo(format.element).isFloat()) {
    if (format.getBits() != 6 || !chip.has(Feature::FnuzFp8))
      return code;
    // On its way through FNUZ, -0 would become NaN.
    Bits isNonzero = ((code & (sign - 1)) + (sign - 1)) & sign;
    return code & (isNonzero | (sign - 1));
  }
  if (operand.recipe == Recipe::IntegerToI8)
    return ((code ^ sign) - sign) & ((1 << operand.getPackedBits()) - 1);
  // Flipping the sign of two's complement adds a bias.
  return coding == Coding::Signed ? code ^ sign : code;
}

} // namespace rocq

#endif // ROCQ_PACKING_RECODE_H
