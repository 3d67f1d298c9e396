//===- Arrange.cpp - The half of each recipe that packs -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/Tile/Codecs/Recipes.h"

using namespace mlir;
using namespace rocq;

SmallVector<Int> rocq::arrangeCodes(const Chip &chip,
                                    const OperandRoute &operand, int plane,
                                    ArrayRef<Int> codes) {
  SmallVector<int, 2> planes = operand.getPlanes();
  int bits = planes[plane];
  SmallVector<Int> dwords;
  for (auto [index, code] : enumerate(codes)) {
    Int field = recode(chip, operand, code);
    if (planes.size() > 1)
      field = plane ? field >> planes[0] : field & ((1 << bits) - 1);
    int bit = getDealtBit(int(index), bits, getDealtParts(operand)) % 32;
    if (bit == 0)
      dwords.emplace_back(0);
    dwords.back() = dwords.back() | field << bit;
  }
  return dwords;
}
