//===- FusionEmitter.h - Computes a fusion on one tile ----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_CONVERSION_ROCQTOBLOCK_FUSIONEMITTER_H
#define ROCQ_CONVERSION_ROCQTOBLOCK_FUSIONEMITTER_H

#include "Conversion/RocqToBlock/BodyEmitter.h"
#include "Conversion/RocqToBlock/RowReduction.h"
#include "Conversion/RocqToBlock/TilePlace.h"
#include "Dialect/Rocq/Transforms/Fusion.h"
#include "rocq/Dialect/Rocq/IR/RoutingOps.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"

namespace rocq {

/// Emits the ops of a fusion for one tile, on demand: it starts from the
/// results, and stops at what is bound or comes from outside. An epilogue is
///
///     FusionEmitter emitter(k, fusion, place);
///     emitter.bind(matmul->getResult(0), accumulators);
///     emitter.storeResults();
///
/// What is the same along a row or a column stays a tile of one column or row.
class FusionEmitter {
public:
  using Values = KernelBuilder::Values;

  FusionEmitter(LaunchBuilder &k, FusedOp fusion, const TilePlace &place);

  /// Gives the tile of a tensor of the fusion, in any float type. It is rounded
  /// to the tensor's.
  void bind(mlir::Value tensor, mlir::Value tile);
  void bind(mlir::Value tensor, const Position &position, mlir::Value tile);
  /// Gives the tile of a tensor from outside that has an element for each row.
  void bindRows(mlir::Value tensor, mlir::Value tile);
  /// Says that other workgroups of this launch wrote a table to gather from.
  void markFresh(mlir::Value table) { freshTable = table; }

  /// Gives what `findScales` would have left in memory for a quantize.
  void bindScales(const QuantizedTile &found) { foundScales = found; }

  /// Computes and stores every result. The tile must hold whole rows, unless
  /// every op that `needsRowTotal` has its total bound.
  void storeResults();

  // A kernel that sweeps its rows joins the shares of all tiles, reduces them
  // to one column, and binds that.

  static bool needsRowTotal(mlir::Operation *op);
  static llvm::SmallVector<RowReduction> getReductions(mlir::Operation *op);
  /// What the tile adds to each number, reduced to so many columns.
  Values getRowShare(mlir::Operation *op, int columns);
  void bindRowTotal(mlir::Operation *op, Values total);

private:
  Position getOwn(mlir::Value tensor) const;
  Position getPerRow(mlir::Value tensor) const;

  /// A tile whose sides are those of the place or 1, or a scalar.
  mlir::Value get(mlir::Value tensor, const Position &position);
  mlir::Value getWhole(mlir::Value tensor);
  mlir::Value getOperand(mlir::OpOperand &operand, const Position &position);
  Values compute(mlir::Operation *op, const Position &position);
  Values computeBody(mlir::linalg::LinalgOp op, const Position &position);
  mlir::Value computeInsert(mlir::tensor::InsertSliceOp op,
                            const Position &position);
  mlir::Value computeGather(GatherRowsOp op, const Position &position);
  mlir::Value rotate(HadamardOp op);
  Values finishReduction(mlir::linalg::LinalgOp op, const Position &position);

  QuantizedTile getQuantized(mlir::Value tensor);
  mlir::Value getQuantizeInput(QuantizeOp op);
  QuantizedTile quantize(QuantizeOp op);
  QuantizedTile quantizeStatically(QuantizeOp op, mlir::Value values);
  QuantizedTile sparsify(SparsifyOp op);
  mlir::Value dequantize(DequantizeOp op);

  void store(mlir::Value tensor);

  LaunchBuilder &k;
  FusedOp fusion;
  TilePlace place;
  Access access;
  BodyEmitter numbers;
  llvm::DenseMap<mlir::Value,
                 llvm::SmallVector<std::pair<Position, mlir::Value>, 1>>
      tiles;
  llvm::DenseMap<mlir::Value, QuantizedTile> quantizedTiles;
  llvm::DenseMap<mlir::Operation *, Values> rowTotals;
  /// Only the first op of a fusion can need these.
  QuantizedTile foundScales;
  mlir::Value freshTable;
};

/// The columns that the tiles of `fusion` must cover because a result is
/// packed; they reach past the end. Otherwise 0.
int64_t getPaddedColumns(ProgramBuilder &program, FusedOp fusion);

} // namespace rocq

#endif // ROCQ_CONVERSION_ROCQTOBLOCK_FUSIONEMITTER_H
