//===- View.h - A matrix in device memory, and its bounds -------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_CONVERSION_BLOCKTOTILE_MEMORY_VIEW_H
#define ROCQ_CONVERSION_BLOCKTOTILE_MEMORY_VIEW_H

#include "Conversion/BlockToTile/Memory/Transfer.h"

namespace rocq::block {

/// Its descriptor starts with the panel of the origin, and ends with the last
/// row of panels.
void lowerView(Distributor &k, ViewOp op);

/// The place of one load, store or copy in its view.
class ViewAccess {
public:
  /// For a tile of `rows` and `columns`.
  template <typename Op>
  static mlir::FailureOr<ViewAccess> get(Distributor &k, Op op, int rows,
                                         int columns) {
    return get(k, op, op.getView(), k.getIndex(op.getRow()),
               k.getIndex(op.getColumn()), {.row = rows, .column = columns},
               op.getInBounds());
  }

  mlir::Value descriptor;
  llvm::SmallVector<Grid, 2> planes;
  /// Where the tile starts, from the start of the descriptor.
  Position row, column;
  /// An access within these limits lies wholly inside the view or outside.
  AccessLimits limits;
  /// How many columns of the tile lie inside, unless all do for certain.
  std::optional<Int> endColumn;
  /// Whether the last of those may end within a byte.
  bool hasSpareBits = false;

  /// Whether an element may be accessed, as far as the descriptor does not see
  /// to that. It lies `element` past a lane's own row and column of the tile.
  Int isInside(Int laneRow, Int laneColumn, Point element) const;

  /// With a list of rows, the grids have no stride, and this gives the bytes
  /// before a row of the tile; else 0. `getRow` is called where the view is
  /// opened, so that all lookups start together, and before any loop.
  Int locateListedRow(Distributor &k, llvm::function_ref<Int()> getRow) const;

private:
  static mlir::FailureOr<ViewAccess> get(Distributor &k, mlir::Operation *op,
                                         mlir::Value view, Int row, Int column,
                                         Point shape, bool inBounds);
  void boundRows(Distributor &k, ViewOp view, Int index, int rows,
                 bool isStore);
  void boundColumns(Distributor &k, ViewOp view, Int index, int columns);

  /// The rows of the tile that may be accessed, where a mask must tell.
  std::optional<Int> firstRow, endRow;
  /// Null unless it has a list of rows.
  ViewOp listed;
};

/// `a - b`, or zero if that is negative. They are less than 2^31 apart.
Int getExcess(Int a, Int b);

} // namespace rocq::block

#endif // ROCQ_CONVERSION_BLOCKTOTILE_MEMORY_VIEW_H
