//===- Indexing.h - Loads of broadcast and permuted tensors -----*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_CONVERSION_ROCQTOBLOCK_INDEXING_H
#define ROCQ_CONVERSION_ROCQTOBLOCK_INDEXING_H

#include "Conversion/RocqToBlock/TilePlace.h"
#include "Dialect/Block/Utils/TileMath.h"
#include "Dialect/Rocq/Transforms/Positions.h"

namespace rocq {

/// Builds `rocq_block.index` ops from expressions over values.
///
///     IndexBuilder index(k);
///     AffineExpr row = index.getRow() + index.add(firstRow);
///     Value offsets = index.build(row * 64 + index.getColumn(), 8, 64);
class IndexBuilder {
public:
  explicit IndexBuilder(LaunchBuilder &k) : k(k) {}

  /// Those of each element of the result.
  mlir::AffineExpr getRow() const { return k.getAffineDimExpr(0); }
  mlir::AffineExpr getColumn() const { return k.getAffineDimExpr(1); }
  /// What stands for a scalar or a tile.
  mlir::AffineExpr add(mlir::Value value);
  mlir::AffineExpr add(Int value);

  /// A position's `coordinate`, at every `step`th column of `place`.
  mlir::AffineExpr locate(mlir::AffineExpr coordinate, const TilePlace &place,
                          int step = 1);

  mlir::Value build(mlir::AffineExpr expression, int rows, int columns,
                    unsigned width = 32) const;

private:
  LaunchBuilder &k;
  llvm::SmallVector<mlir::Value> operands;
};

/// A `rocq_block.gather` from a buffer of `size` elements.
mlir::Value createGather(LaunchBuilder &k, mlir::Value buffer,
                         mlir::Type element, mlir::Value offsets, int columns,
                         Int first, mlir::AffineExpr size,
                         mlir::Value mask = {});

/// The column of each element. A lane holds `vector` neighbours, and so it does
/// of the tiles that are computed with this one.
block::TileValue countColumns(LaunchBuilder &k, int rows, int columns,
                              int vector);

/// A row of `first`, `first + 1` and so on, of which each wave holds all.
inline block::TileValue countInEachWave(LaunchBuilder &k, Int first,
                                        int length) {
  return countColumns(k, 1, length, length / k.getWaveSize()) + first;
}

inline block::TileValue isFalse(LaunchBuilder &k, block::TileValue flags) {
  return isEqual(flags, block::TileValue(k, k.i1(0)));
}

/// Whether offsets of 32 bits reach all of `tensor`.
bool isWithinReach(ProgramBuilder &program, mlir::Value tensor);

/// How many columns, up to `most`, are next to each other in memory, and
/// aligned.
int countAdjacent(llvm::ArrayRef<mlir::AffineExpr> shape,
                  llvm::ArrayRef<mlir::AffineExpr> position, Extent domain,
                  int most);

/// The one element of a buffer, as a tile.
mlir::Value loadNumber(LaunchBuilder &k, mlir::Value buffer,
                       mlir::Type element);

/// The elements of a plain tensor that a tile needs. It has one row or column
/// if `position` does not depend on that.
mlir::Value loadAt(LaunchBuilder &k, const TilePlace &place, mlir::Value tensor,
                   const Position &position, const Access &access);

/// The elements at coordinates that the kernel computes, which are tiles of i64
/// of one shape. An element outside the tensor reads as zero.
mlir::Value gatherElements(LaunchBuilder &k, mlir::Value tensor,
                           mlir::ValueRange coordinates);

} // namespace rocq

#endif // ROCQ_CONVERSION_ROCQTOBLOCK_INDEXING_H
