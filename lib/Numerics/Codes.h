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

/// Calls `visit(row, firstColumn, columns)` for the pieces of some rows,
/// between two columns.
template <typename Visit>
void forEachPiece(int64_t firstRow, int64_t rows, int64_t firstColumn,
                  int64_t endColumn, Visit visit) {
  for (int64_t row = firstRow; row < firstRow + rows; ++row)
    for (int64_t first = firstColumn; first < endColumn; first += pieceColumns)
      visit(row, first, std::min(pieceColumns, endColumn - first));
}

template <typename Visit>
void forEachPiece(const HostType &type, Visit visit) {
  forEachPiece(0, type.getAllRows(), 0, type.columns, visit);
}

/// Where a piece starts in the data.
inline int64_t getDataOffset(const HostType &type, int64_t row,
                             int64_t firstColumn) {
  return row * type.getRowBytes() +
         type.format.getRowBytes(firstColumn / (type.isSparse ? 2 : 1));
}

/// The columns of a piece that a block covers.
inline int64_t getBlockWidth(Format format) {
  return format.blockColumns == Format::whole ? pieceColumns
                                              : format.blockColumns;
}

/// Reads a tensor piece by piece. Blocks are numbered within the piece.
class PieceReader {
public:
  explicit PieceReader(const HostTensorRef &tensor) : tensor(tensor) {}

  void seek(int64_t row, int64_t firstColumn, int64_t columns);

  /// The stored codes: in a 2:4 tensor, the kept ones.
  llvm::ArrayRef<Code> getCodes() const { return codes; }
  /// These two are times those of their super-block.
  float getScale(int64_t block) const;
  float getMinimum(int64_t block) const;
  int getZeroPoint(int64_t block) const {
    return tensor.zeroPoints.empty() ? 0
                                     : tensor.zeroPoints[firstBlock + block];
  }

private:
  float getSuper(StoragePart part, int64_t block) const;

  HostTensorRef tensor;
  std::vector<Code> codes;
  int64_t firstBlock = 0, firstSuperBlock = 0;
};

inline unsigned getNibble(const uint8_t *indices, int64_t group) {
  return (indices[group / 2] >> (4 * (group % 2))) & 0xF;
}

} // namespace rocq::numerics

#endif // ROCQ_LIB_NUMERICS_CODES_H
