//===- Arrange.cpp - The half of each recipe that packs -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/Tile/Codecs/Decode.h"
#include "Dialect/Tile/Codecs/Recipes.h"

using namespace mlir;
using namespace rocq;

bool rocq::keepsBitStream(const OperandRoute &operand) {
  return operand.isNative() || operand.recipe == Recipe::ScaledConversion ||
         operand.recipe == Recipe::SplitF16 ||
         (operand.recipe == Recipe::ThroughF32 &&
          operand.format.getBits() == 8);
}

static Int recode(const OperandRoute &operand, Int code) {
  const Format &format = operand.format;
  int sign = 1 << (format.getBits() - 1);
  if (keepsBitStream(operand) || format.element == Element::Ternary)
    return code;
  // On its way through FNUZ, -0 would become NaN.
  if (getInfo(format.element).isFloat())
    return select(code == sign, 0, code);
  if (operand.recipe == Recipe::IntegerToI8)
    return ((code ^ sign) - sign) & ((1 << operand.getPackedBits()) - 1);
  return code ^ getIntegerBias(format.element);
}

/// Deals the fields of each dword out over `lanes` equal parts of it.
static void appendPlane(ArrayRef<Int> fields, int bits, int lanes,
                        SmallVectorImpl<Int> &dwords) {
  for (auto [index, field] : enumerate(fields)) {
    int place = index % (32 / bits);
    if (place == 0)
      dwords.emplace_back(0);
    dwords.back() = dwords.back() | field << (place % lanes * 32 / lanes +
                                              place / lanes * bits);
  }
}

SmallVector<Int> rocq::arrangeCodes(const OperandRoute &operand,
                                    ArrayRef<Int> codes) {
  SmallVector<Int> fields, dwords;
  for (Int code : codes)
    fields.push_back(recode(operand, code));
  if (operand.getPackedBits() == 6) {
    appendPlane(map_to_vector(fields, [](Int field) { return field & 15; }), 4,
                4, dwords);
    appendPlane(map_to_vector(fields, [](Int field) { return field >> 4; }), 2,
                4, dwords);
    return dwords;
  }
  int lanes = keepsBitStream(operand)                  ? 1
              : operand.recipe == Recipe::IntegerToF16 ? 2
                                                       : 4;
  appendPlane(fields, operand.getPackedBits(), lanes, dwords);
  return dwords;
}

Int rocq::recodeAsFnuz(Element element, Int dwords) {
  constexpr int64_t eachByte = 0x01010101;
  // A carry into the top bit of a byte tells how large the rest of it is.
  int64_t leastSpecial = element == Element::E5M2 ? 0x7C : 0x7F;
  Int magnitude = dwords & 0x7F * eachByte;
  Int special =
      (magnitude + (0x80 - leastSpecial) * eachByte) & 0x80 * eachByte;
  Int nonzero = (magnitude + 0x7F * eachByte) & 0x80 * eachByte;
  Int kept = magnitude ^ (magnitude & (special - (special >> 7)));
  return kept | special | (dwords & nonzero);
}
