//===- Dequantize.cpp - Dequantizing on the host --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Numerics/Codes.h"
#include "rocq/Numerics/Quantize.h"

#include <algorithm>
#include <cassert>

using namespace rocq;
using namespace rocq::numerics;
using llvm::ArrayRef;

/// The values of the codes at which `reader` stands.
static void decode(const HostTensorRef &tensor, const PieceReader &reader,
                   std::vector<float> &values) {
  const HostType &type = tensor.type;
  ArrayRef<float> table = getValues(type.format.element);
  ArrayRef<Code> codes = reader.getCodes();
  int64_t width = getBlockWidth(type.format) / (type.isSparse ? 2 : 1);
  values.resize(codes.size());
  float factor = tensor.getFactor();
  for (int64_t first = 0; first < std::ssize(codes); first += width) {
    auto zero = static_cast<float>(reader.getZeroPoint(first / width));
    float scale = reader.getScale(first / width);
    int64_t end = std::min(first + width, std::ssize(codes));
    for (int64_t i = first; i < end; ++i)
      values[i] = (table[codes[i]] - zero) * scale * factor;
    if (type.format.hasMinimums) {
      float minimum = reader.getMinimum(first / width);
      for (int64_t i = first; i < end; ++i)
        values[i] += minimum;
    }
  }
}

/// Puts the kept values of a 2:4 piece in their columns.
static void spread(ArrayRef<float> kept, const uint8_t *indices,
                   std::vector<float> &values) {
  values.assign(2 * kept.size(), 0);
  for (int64_t i = 0; i < std::ssize(kept); ++i) {
    int64_t group = i / 2;
    unsigned position = (getNibble(indices, group) >> (2 * (i % 2))) & 3;
    values[4 * group + position] = kept[i];
  }
}

void rocq::dequantize(const HostTensorRef &tensor,
                      llvm::MutableArrayRef<float> values, int64_t first) {
  const HostType &type = tensor.type;
  assert(first + std::ssize(values) <= type.getElements());
  PieceReader reader(tensor);
  std::vector<float> kept, piece;
  while (!values.empty()) {
    int64_t row = first / type.columns;
    int64_t skipped = first % type.columns % pieceColumns;
    int64_t column = first % type.columns - skipped;
    int64_t columns = std::min(pieceColumns, type.columns - column);
    reader.seek(row, column, columns);
    decode(tensor, reader, type.isSparse ? kept : piece);
    if (type.isSparse)
      spread(kept,
             tensor.indices.data() + row * getIndexBytes(type.columns) +
                 getIndexBytes(column),
             piece);
    int64_t count = std::min(columns - skipped, std::ssize(values));
    std::copy_n(piece.data() + skipped, count, values.data());
    values = values.drop_front(count);
    first += count;
  }
}
