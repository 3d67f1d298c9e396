//===- FormScatters.cpp - Finds writes into a part of a tensor ------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/Rocq/Transforms/Shapes.h"
#include "rocq/Dialect/Rocq/IR/ScatterOps.h"
#include "rocq/Dialect/Rocq/Transforms/Passes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

namespace rocq {
#define GEN_PASS_DEF_FORMSCATTERSPASS
#include "rocq/Dialect/Rocq/Transforms/Passes.h.inc"
} // namespace rocq

using namespace mlir;
using namespace rocq;

static void replaceWithScatter(Operation *op, Value source, Value destination,
                               ValueRange indices,
                               ArrayRef<AffineExpr> position) {
  IRRewriter rewriter(op);
  unsigned rank = getShapeOf(source.getType()).size();
  rewriter.replaceOpWithNewOp<ScatterOp>(
      op, destination.getType(), source, destination, indices,
      AffineMap::get(rank + indices.size(), 0, position, op->getContext()));
}

static void convert(tensor::ScatterOp op) {
  ImplicitLocOpBuilder b(op.getLoc(), op);
  RankedTensorType all = op.getIndices().getType();
  int64_t rank = op.getSource().getType().getRank();
  int64_t outer = all.getRank() - 1, axes = op.getType().getRank();
  bool keepsAxes = rank == outer + axes;

  SmallVector<OpFoldResult> offsets(all.getRank(), b.getIndexAttr(0)),
      sizes = tensor::getMixedSizes(b, b.getLoc(), op.getIndices()),
      strides(all.getRank(), b.getIndexAttr(1));
  sizes.back() = b.getIndexAttr(1);
  SmallVector<Value> indices;
  SmallVector<AffineExpr> position;
  for (int64_t axis = 0, next = outer; axis < axes; ++axis) {
    if (!llvm::is_contained(op.getScatterDims(), axis)) {
      position.push_back(b.getAffineDimExpr(next++));
      continue;
    }
    next += keepsAxes;
    position.push_back(b.getAffineDimExpr(rank + indices.size()));
    offsets.back() = b.getIndexAttr(indices.size());
    indices.push_back(tensor::ExtractSliceOp::create(
        b, all.clone(all.getShape().drop_back()), op.getIndices(), offsets,
        sizes, strides));
  }
  replaceWithScatter(op, op.getSource(), op.getDest(), indices, position);
}

/// The strides are static.
static void convert(tensor::InsertSliceOp op) {
  ImplicitLocOpBuilder b(op.getLoc(), op);
  int64_t rank = op.getSourceType().getRank(), next = 0;
  llvm::SmallBitVector dropped = op.getDroppedDims();
  SmallVector<Value> indices;
  SmallVector<AffineExpr> position;
  for (auto [axis, offset, stride] :
       llvm::enumerate(op.getMixedOffsets(), op.getStaticStrides())) {
    std::optional<int64_t> known = getConstantIntValue(offset);
    AffineExpr first = known ? b.getAffineConstantExpr(*known)
                             : b.getAffineDimExpr(rank + indices.size());
    position.push_back(
        dropped[axis] ? first : b.getAffineDimExpr(next++) * stride + first);
    if (known)
      continue;
    Value number =
        arith::IndexCastOp::create(b, b.getI64Type(), cast<Value>(offset));
    Value empty =
        tensor::EmptyOp::create(b, ArrayRef<int64_t>(), b.getI64Type());
    indices.push_back(linalg::FillOp::create(b, number, empty).getResult(0));
  }
  replaceWithScatter(op, op.getSource(), op.getDest(), indices, position);
}

/// Whether `tensor` is a tied argument, or what writes into one have made of
/// it.
static bool isTied(Value tensor) {
  while (auto scatter = tensor.getDefiningOp<ScatterOp>())
    tensor =
        scatter.getDestinations()[cast<OpResult>(tensor).getResultNumber()];
  auto argument = dyn_cast<BlockArgument>(tensor);
  return argument && getTiedResult(argument);
}

static LogicalResult formScatters(func::FuncOp function) {
  for (auto op : llvm::to_vector(function.getOps<tensor::ScatterOp>())) {
    if (op.getIndices().getType().getElementType().isIndex())
      return op.emitOpError("cannot be compiled with indices of type index; "
                            "give them as i32 or i64");
    convert(op);
  }
  auto inserts = llvm::to_vector(function.getOps<tensor::InsertSliceOp>());
  if (inserts.empty())
    return success();
  FailureOr<Shapes> shapes = Shapes::infer(function);
  if (failed(shapes))
    return failure();
  for (tensor::InsertSliceOp op : inserts) {
    if (ShapedType::isDynamicShape(op.getStaticStrides()))
      return op.emitOpError("cannot be compiled: its strides must be static");
    bool followsFromShapes =
        llvm::all_of(op.getMixedOffsets(), [&](OpFoldResult offset) {
          return bool(shapes->getSize(offset));
        });
    if (!followsFromShapes || !op.hasUnitStride() || isTied(op.getDest()))
      convert(op);
  }
  return success();
}

namespace {
struct FormScatters : rocq::impl::FormScattersPassBase<FormScatters> {
  void runOnOperation() override {
    for (auto function : getOperation().getOps<func::FuncOp>())
      if (!function.isDeclaration() && failed(formScatters(function)))
        return signalPassFailure();
  }
};
} // namespace
