//===- RowEmitter.h - Computes a group, one run a lane ----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_CONVERSION_ROCQTOBLOCK_ROWEMITTER_H
#define ROCQ_CONVERSION_ROCQTOBLOCK_ROWEMITTER_H

#include "Conversion/RocqToBlock/Elementwise.h"
#include "Conversion/RocqToBlock/Runs.h"
#include "Dialect/Rocq/Transforms/Fusion.h"

namespace rocq {

/// Emits the ops of a group for one run in each lane, on demand: it starts from
/// the results, and stops at what is bound or comes from outside the group. An
/// epilogue is
///
///     RowEmitter emitter(k, group, place);
///     emitter.bind(product->getResult(0), accumulators);
///     emitter.storeResults();
///
/// All lanes of a row must be active, valid or not, as they exchange values.
class RowEmitter {
public:
  using Values = KernelBuilder::Values;

  RowEmitter(LaunchBuilder &k, FusedOp group, const RunPlace &place);

  /// Gives the run of a tensor of the group, as a vector of `place.length`
  /// floats. They are rounded to the tensor's element type.
  void bind(mlir::Value tensor, mlir::Value run);

  /// The run of a plain tensor, as a vector of its element type.
  mlir::Value getRun(mlir::Value tensor);

  /// Computes and stores every result of the group.
  void storeResults();

  // An op that `needsRowTotal` is computed in three steps: each run gives its
  // share, the kernel reduces these over the row, and it binds the total.

  static bool needsRowTotal(mlir::Operation *op);
  static Reduction getRowReduction(LaunchBuilder &k, mlir::Operation *op);
  Values getRowShare(mlir::Operation *op);
  void bindRowTotal(mlir::Operation *op, Values total);
  /// All three steps for every such op, where the lanes hold whole rows.
  void reduceRows();

private:
  Position getOwn(mlir::Value tensor) const;

  /// A vector, or a scalar that stands for the whole run.
  mlir::Value get(mlir::Value tensor, const Position &position);
  mlir::Value getOperand(mlir::OpOperand &operand, const Position &position);
  Values compute(mlir::Operation *op, const Position &position);
  Values computeBody(mlir::linalg::LinalgOp op, const Position &position);
  Values finishReduction(mlir::linalg::LinalgOp op, const Position &position);
  mlir::Value computeIndex(mlir::AffineExpr index);

  QuantizedRun getQuantized(mlir::Value tensor);
  mlir::Value getQuantizeInput(QuantizeOp op);
  QuantizedRun quantize(QuantizeOp op);
  QuantizedRun sparsify(SparsifyOp op);
  mlir::Value dequantize(DequantizeOp op);

  void storePerRow(mlir::Value tensor);

  LaunchBuilder &k;
  FusedOp group;
  RunPlace place;
  Access access;
  NumberEmitter numbers;
  llvm::DenseMap<mlir::Value,
                 llvm::SmallVector<std::pair<Position, mlir::Value>, 1>>
      runs;
  llvm::DenseMap<mlir::Value, QuantizedRun> quantizedRuns;
  llvm::DenseMap<mlir::Operation *, Values> rowTotals;
};

/// What a group asks of the kernel that runs it.
struct RunNeeds {
  /// Runs may be no longer than this: 16 or 32.
  int maxLength = 32;
  /// `length * lanesPerRow` must be at least this, the widest block that the
  /// group quantizes to. At most 128 in a group with products.
  int64_t blockColumns = 1;
  /// If not 0, runs must cover these columns, which reach past the end.
  int64_t paddedColumns = 0;
};

RunNeeds getRunNeeds(ProgramBuilder &program, FusedOp group);

} // namespace rocq

#endif // ROCQ_CONVERSION_ROCQTOBLOCK_ROWEMITTER_H
