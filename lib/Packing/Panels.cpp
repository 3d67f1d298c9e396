//===- Panels.cpp - Finds elements in a packed array ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Packing/Panels.h"

#include "rocq/Packing/Recode.h"
#include "rocq/Planning/Schedule.h"

#include "llvm/ADT/Sequence.h"

using namespace llvm;
using namespace rocq;

/// Where bit `shift` of the element at `offset` lies, if the panel is seen as
/// one stream of bits.
static int findBit(const OperandRoute &operand, const PackedArray &array,
                   int offset, int shift) {
  if (array.part != StoragePart::Data || keepsBitStream(operand))
    return offset * array.bits + shift;
  return getDealtBit(offset, array.bits, getDealtParts(operand)) + shift;
}

Panels::Panels(const Packing &packing, const PackedArray &array)
    : panelRows(array.panel.getExtent(Dim::Row)),
      panelColumns(array.panel.getExtent(Dim::Column)),
      panelsAcross(array.columns / panelColumns),
      strideBytes(panelRows * array.columns * array.bits / 8),
      digits(panelRows) {
  int size = array.panel.getSize(Dim::Offset);
  int digitBits = array.bits == 6 ? 2 : std::min(array.bits, 8);
  mask = maskTrailingOnes<uint32_t>(digitBits);
  for (int offset : seq(size)) {
    Point element = array.panel({.offset = offset});
    for (int shift = 0; shift < array.bits; shift += digitBits) {
      int64_t bit = findBit(packing.route.rhs, array, offset, shift);
      int planeBits = array.bits;
      if (array.bits == 6) {
        int group = getPlaneGroup(array.panel), high = group * highPlaneBits;
        auto [index, inGroup] = std::div(int(bit), group * array.bits);
        planeBits = inGroup < high ? highPlaneBits : lowPlaneBits;
        bit = index * group * planeBits + inGroup;
        if (inGroup >= high)
          bit += panelsAcross * size * highPlaneBits - high;
      }
      digits[element.row].push_back({element.column, array.firstBit + shift,
                                     bit / 8, int(bit % 8),
                                     size * planeBits / 8});
    }
  }
}

template <typename Visit>
void Panels::forEachDigit(int64_t row, Visit visit) const {
  int64_t start = row / panelRows * strideBytes, columns = panelColumns;
  ArrayRef<Digit> ofRow = digits[row % panelRows];
  for (int64_t panel : seq(panelsAcross))
    for (Digit digit : ofRow)
      visit(digit, panel * columns + digit.column,
            start + panel * digit.stride + digit.byte);
}

void Panels::write(uint8_t *bytes, int64_t row,
                   ArrayRef<uint32_t> elements) const {
  forEachDigit(row, [=, mask = mask](Digit digit, int64_t column, int64_t at) {
    bytes[at] |= (elements[column] >> digit.shift & mask) << digit.bit;
  });
}

void Panels::read(const uint8_t *bytes, int64_t row,
                  MutableArrayRef<uint32_t> elements) const {
  forEachDigit(row, [=, mask = mask](Digit digit, int64_t column, int64_t at) {
    elements[column] |= (bytes[at] >> digit.bit & mask) << digit.shift;
  });
}
