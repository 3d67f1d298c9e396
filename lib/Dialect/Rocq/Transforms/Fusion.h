//===- Fusion.h - What may share a kernel -----------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_DIALECT_ROCQ_TRANSFORMS_FUSION_H
#define ROCQ_DIALECT_ROCQ_TRANSFORMS_FUSION_H

#include "Dialect/Rocq/Transforms/Positions.h"
#include "rocq/Dialect/Rocq/IR/RocqOps.h"

namespace rocq {

/// How far a quantize must look for the scale of a lane's vector.
enum class ScaleReach : uint8_t {
  /// To the neighbouring lanes at most, as a matmul's epilogue can.
  Lanes,
  /// Along its row, or a long part of it.
  Row,
  /// To other workgroups, so that earlier launches must find the scales.
  Tensor,
};

ScaleReach getScaleReach(const Format &format);
/// A quantize with a static scale, and any other op, need not look at all.
ScaleReach getScaleReach(mlir::Operation *op);

/// The format that a quantize, a dequantize or a sparsify works in.
Format getConvertedFormat(mlir::Operation *op);

/// The values that `op` and the ops in its regions use from outside.
llvm::SetVector<mlir::Value> getInputs(mlir::Operation *op);

/// Whether `op` reads the elements of `operand`, and not just its shape.
bool readsElements(mlir::OpOperand &operand);

/// The rows and columns that the kernel of `fusion` covers.
Extent getDomain(const Shapes &shapes, FusedOp fusion);

/// The ops of one kernel, gathered from the last to the first. Each is computed
/// at one position, the one that its users in the fusion ask for, or at the
/// two of a merged weight's parts.
class Fusion {
public:
  /// Bounds the size of kernels, and the cost of forming fusions.
  static constexpr size_t maxOps = 128;
  /// As gate and up.
  static constexpr size_t maxMatmuls = 2;

  /// With no `domain`, it is that of the op that is added first.
  explicit Fusion(const Shapes &shapes, Extent domain = {})
      : shapes(&shapes), domain(domain) {}

  /// Adds `op`, which comes before all ops so far, unless it cannot share their
  /// kernel. `isStored` says that a result is also used outside the fusion.
  bool tryAdd(mlir::Operation *op, bool isStored);

  /// From the last to the first.
  llvm::ArrayRef<mlir::Operation *> getOps() const { return ops; }
  /// Whether no matmul could join any more.
  bool needsWholeRows() const { return hasRowOp; }

  /// Reports why the body of `fused` is not a fusion.
  static mlir::LogicalResult verify(FusedOp fused, const Shapes &shapes);

private:
  using Positions = llvm::SmallVector<Position, 2>;

  bool admits(mlir::Operation *op, const Access &access,
              const Position &position, bool isStored) const;
  bool admitsParts(mlir::Operation *op, const Access &access,
                   llvm::ArrayRef<Position> positions) const;

  const Shapes *shapes;
  Extent domain;
  llvm::SmallVector<mlir::Operation *> ops;
  llvm::SmallVector<MatmulOpInterface, 2> matmuls;
  /// Where each op's results are read; nowhere if they must come from memory.
  llvm::DenseMap<mlir::Operation *, Positions> demands;
  /// The attention whose heads a reshape among `ops` merges. It joins later.
  mlir::Operation *attention = nullptr;
  bool hasRowOp = false;
  bool hasCollective = false;
  /// No earlier op may join.
  bool isClosed = false;
};

} // namespace rocq

#endif // ROCQ_DIALECT_ROCQ_TRANSFORMS_FUSION_H
