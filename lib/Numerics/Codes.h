//===- Codes.h - Single elements, and rows of them --------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_LIB_NUMERICS_CODES_H
#define ROCQ_LIB_NUMERICS_CODES_H

#include "rocq/Numerics/Quantize.h"

namespace rocq::numerics {

/// The bits of one element, in the low end.
using Code = uint16_t;

/// The value of every code, indexed by the code.
llvm::ArrayRef<float> getValues(Element element);

/// Rounds each `values[i] * multiplier` to the nearest element. The 16-bit
/// floats overflow to infinity; the others saturate, and take no NaN.
void encode(Element element, llvm::ArrayRef<float> values, float multiplier,
            int zeroPoint, Code *codes);
Code encode(Element element, float value);

void pack(llvm::ArrayRef<Code> codes, int bits, uint8_t *bytes);

/// Reads the rows of a tensor, numbered through all of its matrices.
class RowReader {
public:
  explicit RowReader(const HostTensorRef &tensor);

  void seek(int64_t row);

  /// The stored codes: in a 2:4 tensor, the kept ones.
  llvm::ArrayRef<Code> getCodes() const { return codes; }
  /// The row's blocks are this many columns wide.
  int64_t getBlockWidth() const { return blockWidth; }
  float getScale(int64_t block) const;
  int getZeroPoint(int64_t block) const {
    return tensor.zeroPoints.empty() ? 0
                                     : tensor.zeroPoints[firstBlock + block];
  }

private:
  HostTensorRef tensor;
  std::vector<Code> codes;
  int64_t blockWidth;
  int64_t firstBlock = 0;
};

/// The columns that a block covers. A whole row counts as whole 2:4 groups.
inline int64_t getBlockWidth(const HostType &type) {
  return type.format.blockColumns == Format::whole
             ? 4 * getSparseGroups(type.columns)
             : type.format.blockColumns;
}

inline unsigned getNibble(const uint8_t *indices, int64_t group) {
  return (indices[group / 2] >> (4 * (group % 2))) & 0xF;
}

} // namespace rocq::numerics

#endif // ROCQ_LIB_NUMERICS_CODES_H
