//===- Build.h - Building ops on tiles --------------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_DIALECT_BLOCK_UTILS_BUILD_H
#define ROCQ_DIALECT_BLOCK_UTILS_BUILD_H

#include "Dialect/Tile/Utils/Int.h"
#include "rocq/Dialect/Block/IR/Tiles.h"

namespace rocq::block {

/// A row and a column, as the ops that have a position take them.
struct Indices {
  Indices(mlir::ImplicitLocOpBuilder &b, Int row, Int column);

  llvm::SmallVector<mlir::Value, 2> values;
  llvm::SmallVector<int64_t, 2> constants;
};

/// One index of such an op.
Int toInt(mlir::ImplicitLocOpBuilder &b, mlir::OpFoldResult index);

/// What a view may have besides its origin; see `rocq_block.view`.
struct ViewBounds {
  std::optional<Int> firstRow, endRow;
  Int offset;
  mlir::Value rowList{};
};

mlir::Value createView(mlir::ImplicitLocOpBuilder &b, mlir::Value pointer,
                       ViewType type, Int row, Int column,
                       const ViewBounds &bounds = {});

mlir::Value createLoad(mlir::ImplicitLocOpBuilder &b, mlir::Value view, Int row,
                       Int column, int rows, int columns,
                       bool inBounds = false);
void createStore(mlir::ImplicitLocOpBuilder &b, mlir::Value tile,
                 mlir::Value view, Int row, Int column, bool inBounds = false);

/// The result keeps the layout of `tile` at a constant position.
mlir::Value createSlice(mlir::ImplicitLocOpBuilder &b, mlir::Value tile,
                        Int row, Int column, int rows, int columns);

/// An element of a short tile of one row.
Int createExtract(mlir::ImplicitLocOpBuilder &b, mlir::Value tile, int column);

/// A tile of one number.
mlir::Value createSplat(mlir::ImplicitLocOpBuilder &b, mlir::TypedAttr number,
                        int rows, int columns);

/// A number or a tile, repeated to this shape, unless it has it.
mlir::Value createBroadcast(mlir::ImplicitLocOpBuilder &b, mlir::Value source,
                            int rows, int columns);

} // namespace rocq::block

#endif // ROCQ_DIALECT_BLOCK_UTILS_BUILD_H
