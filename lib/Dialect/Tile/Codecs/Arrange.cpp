//===- Arrange.cpp - The half of each recipe that packs -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/Tile/Codecs/Recipes.h"

using namespace mlir;
using namespace rocq;

static void appendPlane(ArrayRef<Int> fields, int bits, int parts,
                        SmallVectorImpl<Int> &dwords) {
  for (auto [index, field] : enumerate(fields)) {
    int bit = getDealtBit(int(index), bits, parts) % 32;
    if (bit == 0)
      dwords.emplace_back(0);
    dwords.back() = dwords.back() | field << bit;
  }
}

SmallVector<Int> rocq::arrangeCodes(const Chip &chip,
                                    const OperandRoute &operand,
                                    ArrayRef<Int> codes) {
  SmallVector<Int> fields, dwords;
  for (Int code : codes)
    fields.push_back(recode(chip, operand, code));
  int parts = getDealtParts(operand);
  if (operand.getPackedBits() == 6) {
    appendPlane(map_to_vector(fields, [](Int field) { return field & 15; }), 4,
                parts, dwords);
    appendPlane(map_to_vector(fields, [](Int field) { return field >> 4; }), 2,
                parts, dwords);
  } else {
    appendPlane(fields, operand.getPackedBits(), parts, dwords);
  }
  return dwords;
}
