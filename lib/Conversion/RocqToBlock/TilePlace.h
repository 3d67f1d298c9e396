//===- TilePlace.h - Where a tile lies in its tensors -----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_CONVERSION_ROCQTOBLOCK_TILEPLACE_H
#define ROCQ_CONVERSION_ROCQTOBLOCK_TILEPLACE_H

#include "Conversion/RocqToPlan/LaunchBuilder.h"
#include "Dialect/Block/Utils/Build.h"
#include "rocq/Numerics/Format.h"

namespace rocq {

/// The part of a matrix that a workgroup holds. A tensor is the matrix of its
/// last axis by all the others, and any with the same rows and columns can be
/// read and written at the same place.
struct TilePlace {
  /// The tile's shape. `columns` is a power of two from 8.
  int rows, columns;
  /// The origin of all views. `baseColumn` is a multiple of `columns`.
  Int baseRow, baseColumn;
  /// From that origin, and within 2 GiB of it. `column` is such a multiple too.
  Int row, column;
  /// The rows that are written, if not all. They count from the first of the
  /// matrix.
  std::optional<Int> firstRow, endRow;
  /// Promises that no column passes the tensor's end.
  bool inBounds = false;

  Int getRow() const { return baseRow + row; }
  Int getColumn() const { return baseColumn + column; }
};

/// The usual places: one tile for each workgroup, of which `across` stand side
/// by side. The workgroups before `first` do other work.
TilePlace dealTiles(LaunchBuilder &k, int rows, int columns,
                    mlir::AffineExpr across, Int first = 0);

/// The whole tile, with `filler` in the columns from `end` on.
mlir::Value fillPastEnd(LaunchBuilder &k, const TilePlace &place,
                        mlir::Value tile, mlir::TypedAttr filler,
                        mlir::AffineExpr end);

/// A matrix in `buffer` with an element for each `blockColumns` columns of the
/// tensor, or with `Format::whole` for each row. A block that is wider than the
/// tile is written by the tile that starts it.
mlir::Value loadBlocks(LaunchBuilder &k, const TilePlace &place,
                       mlir::Value buffer, block::ViewType type,
                       int blockColumns = 1);
void storeBlocks(LaunchBuilder &k, const TilePlace &place, mlir::Value tile,
                 mlir::Value buffer, block::ViewType type,
                 int blockColumns = 1);

/// A plain tensor. It reads as zero outside.
mlir::Value loadTile(LaunchBuilder &k, const TilePlace &place,
                     mlir::Value tensor);
void storeTile(LaunchBuilder &k, const TilePlace &place, mlir::Value tile,
               mlir::Value tensor);

/// The tiles of a quantized tensor; null for the parts that it lacks. Those of
/// blocks have all the tile's rows, and at least one column. With 2:4, codes
/// and indices have half its columns. The factor is 1 x 1.
using QuantizedTile = PartsOf<mlir::Value>;

/// From row-major storage, with zero bits past the last column. A plain tensor
/// gives only `data`. Scales that span rows are read at every `rowStep`th.
QuantizedTile loadQuantizedTile(LaunchBuilder &k, const TilePlace &place,
                                mlir::Value tensor, int rowStep = 1);
/// All but the codes and the indices.
QuantizedTile loadScales(LaunchBuilder &k, const TilePlace &place,
                         mlir::Value tensor, int rowStep = 1);
/// The f32 values of the codes that `tile` has.
mlir::Value dequantizeCodes(LaunchBuilder &k, const Format &format,
                            const QuantizedTile &tile);

/// Those rows of a dense matrix that a list of i32 has at the rows of `place`,
/// which are also given as `rows`. A row outside the matrix reads as zero bits.
QuantizedTile gatherQuantizedTile(LaunchBuilder &k, const TilePlace &place,
                                  mlir::Value tensor, mlir::Value list,
                                  mlir::Value rows);

/// Null unless the format of `tensor` has a factor.
mlir::Value loadFactorTile(LaunchBuilder &k, mlir::Value tensor);

/// Stores to the packed layout, if the tensor has one. Leaves out the factor,
/// and the scales of blocks that span rows or that `tile` lacks.
void storeQuantizedTile(LaunchBuilder &k, const TilePlace &place,
                        const QuantizedTile &tile, mlir::Value tensor);

} // namespace rocq

#endif // ROCQ_CONVERSION_ROCQTOBLOCK_TILEPLACE_H
