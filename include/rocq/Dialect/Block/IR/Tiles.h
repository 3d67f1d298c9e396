//===- Tiles.h - The shapes and layouts of tiles ----------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_DIALECT_BLOCK_IR_TILES_H
#define ROCQ_DIALECT_BLOCK_IR_TILES_H

#include "rocq/Dialect/Block/IR/BlockOps.h"
#include "rocq/Planning/Route.h"

namespace rocq::block {

/// Whether any op in `root` is of `rocq_block`.
bool hasBlockOps(mlir::Operation *root);

/// Whether a tile, a view or a buffer can hold such numbers.
bool isElement(mlir::Type type);

/// The element of a tile of a format's codes, and of its scales.
mlir::Type getCodeType(mlir::MLIRContext *context, Element element);
mlir::Type getScaleType(mlir::MLIRContext *context, ScaleType type);
std::optional<ScaleType> findScaleType(mlir::Type element);

/// The element of a tile that an instruction reads as `type`.
mlir::Type getOperandType(mlir::MLIRContext *context, const Chip &chip,
                          MatrixType type);
/// The element of an operand once it is packed.
mlir::Type getPackedType(mlir::MLIRContext *context, const Chip &chip,
                         const OperandRoute &operand, int plane = 0);
/// The element of a part as it is stored.
mlir::Type getPartType(mlir::MLIRContext *context, const Format &format,
                       StoragePart part);

inline mlir::RankedTensorType getTileType(mlir::Value tile) {
  return llvm::cast<mlir::RankedTensorType>(tile.getType());
}
inline int getRows(mlir::Value tile) { return getTileType(tile).getDimSize(0); }
inline int getColumns(mlir::Value tile) {
  return getTileType(tile).getDimSize(1);
}
inline int getBits(mlir::Value tile) {
  return getTileType(tile).getElementTypeBitWidth();
}

/// Null until one is assigned.
inline LayoutAttr getLayout(mlir::Type tile) {
  return llvm::cast_or_null<LayoutAttr>(
      llvm::cast<mlir::RankedTensorType>(tile).getEncoding());
}
mlir::RankedTensorType withLayout(mlir::Type tile, const Layout &layout);

/// The part of a side that a layout covers: 32 of 96.
inline int getLinearExtent(int side) { return side & -side; }

/// The type of a tile with one element for each block of `tile`, held by the
/// lanes that hold the block. It has a layout if `tile` has.
mlir::RankedTensorType getProjectedType(mlir::Type tile, int rows, int columns,
                                        mlir::Type element);

/// The type of a part of `tile` for which each lane keeps some registers; null
/// if its lanes and waves span more than that.
mlir::RankedTensorType getSliceType(mlir::Type tile, int rows, int columns);

/// Deals vectors of a row out to the lanes and then the waves, row by row, so
/// that accesses to row-major memory are contiguous.
Layout getBlockedLayout(int rows, int columns, int vector, int waveSize,
                        int waves);

/// The registers of a tile that has a layout, with those that repeat it.
class TileLayout {
public:
  explicit TileLayout(mlir::Type tile);
  explicit TileLayout(mlir::Value tile) : TileLayout(tile.getType()) {}

  const Layout &getLinear() const { return *linear; }
  /// How many elements a lane holds.
  int size() const { return linear->getSize(Dim::Register) * down * across; }
  /// How many registers, from the first on, hold consecutive columns.
  int getVectorLength() const {
    return linear->getVectorLength(Dim::Register, Dim::Column);
  }

  /// The row and column of a register in lane 0 of wave 0. Those of another
  /// lane are found by adding its origin.
  Point operator[](int index) const;
  /// The inverse; nothing if that lane lacks the element.
  std::optional<int> find(int row, int column) const;

  /// Whether both give each lane and wave the same origin.
  bool hasSameLanes(const TileLayout &other) const;

private:
  const Layout *linear;
  /// The part that `linear` covers, and how often it stands in the tile.
  int rows, columns, down, across;
};

} // namespace rocq::block

#endif // ROCQ_DIALECT_BLOCK_IR_TILES_H
