//===- Dwords.h - A row of registers ----------------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_CONVERSION_ROCQTOBLOCK_PRODUCT_DWORDS_H
#define ROCQ_CONVERSION_ROCQTOBLOCK_PRODUCT_DWORDS_H

#include "Dialect/Tile/Utils/KernelBuilder.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace rocq {

/// Some i32s and vectors of i32, seen as one row of dwords. Slices that follow
/// the vectors' bounds stay whole, so that they keep their registers.
class Dwords {
public:
  Dwords(KernelBuilder &k, mlir::ValueRange pieces) : k(k), pieces(pieces) {}

  static int getCount(mlir::Value piece) {
    return std::max<int>(getLength(piece), 1);
  }
  int size() const { return llvm::sum_of(llvm::map_range(pieces, getCount)); }

  Int operator[](int index) const {
    auto [piece, rest] = find(index);
    return llvm::isa<mlir::VectorType>(piece.getType()) ? k.wrap(piece)[rest]
                                                        : k.wrap(piece);
  }

  /// Field `index` of the little-endian stream of `bits`-wide fields.
  Int getField(int index, int bits) const {
    Int dword = (*this)[index * bits / 32];
    return bits == 32 ? dword : dword >> index * bits % 32 & ((1 << bits) - 1);
  }

  /// A vector of `count` dwords, two or more.
  mlir::Value slice(int first, int count) const {
    auto [piece, rest] = find(first);
    if (rest == 0 && count == getCount(piece))
      return piece;
    if (rest + count > getCount(piece)) {
      mlir::Value next = find(first - rest + getCount(piece)).first;
      return shuffle(piece, next, rest, count);
    }
    return shuffle(piece, piece, rest, count);
  }

private:
  std::pair<mlir::Value, int> find(int index) const {
    for (mlir::Value piece : pieces) {
      if (index < getCount(piece))
        return {piece, index};
      index -= getCount(piece);
    }
    llvm_unreachable("no such dword");
  }
  mlir::Value shuffle(mlir::Value low, mlir::Value high, int first,
                      int count) const {
    return mlir::vector::ShuffleOp::create(
        k, low, high,
        llvm::to_vector(llvm::seq<int64_t>(first, first + count)));
  }

  KernelBuilder &k;
  llvm::SmallVector<mlir::Value, 4> pieces;
};

/// The widths of the fewest accesses that move so many bytes.
inline llvm::SmallVector<int, 4> splitIntoAccesses(int bytes) {
  llvm::SmallVector<int, 4> widths(bytes / 16, 16);
  if (bytes % 16)
    widths.push_back(bytes % 16);
  return widths;
}

inline mlir::Type getAccessType(KernelBuilder &k, int bytes) {
  if (bytes <= 4)
    return k.getIntegerType(8 * bytes);
  return k.getDwordsType(bytes / 4);
}

/// The low `bytes` of a dword, in the type that stores them.
inline mlir::Value truncate(KernelBuilder &k, Int dword, int bytes) {
  return resize(dword, 8 * bytes).get(k);
}

} // namespace rocq

#endif // ROCQ_CONVERSION_ROCQTOBLOCK_PRODUCT_DWORDS_H
