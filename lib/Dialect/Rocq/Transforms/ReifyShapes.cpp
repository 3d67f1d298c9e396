//===- ReifyShapes.cpp - The sizes of tensors as values -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/Rocq/Transforms/ReifyShapes.h"
#include "rocq/Dialect/Rocq/IR/AttentionOps.h"
#include "rocq/Dialect/Rocq/IR/CollectiveOps.h"
#include "rocq/Dialect/Rocq/IR/RocqOps.h"
#include "rocq/Dialect/Rocq/IR/RoutingOps.h"
#include "rocq/Dialect/Rocq/IR/ScatterOps.h"
#include "rocq/Dialect/Rocq/Transforms/Interfaces.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace rocq;

OpFoldResult rocq::buildSize(OpBuilder &b, Value tensor, int64_t axis) {
  ArrayRef<int64_t> shape = getShapeOf(tensor.getType());
  if (ShapedType::isStatic(shape[axis]))
    return b.getIndexAttr(shape[axis]);
  if (isa<RankedTensorType>(tensor.getType()))
    return tensor::getMixedSize(b, tensor.getLoc(), tensor, axis);
  if (Operation *maker = tensor.getDefiningOp();
      isa_and_present<QuantizeOp, SparsifyOp>(maker))
    return buildSize(b, maker->getOperand(0), axis);
  if (axis + 1 == std::ssize(shape))
    return {};
  return buildSize(
      b, DisassembleOp::create(b, tensor.getLoc(), tensor).getResult(0), axis);
}

/// A size that the result's type leaves dynamic.
static OpFoldResult buildResultSize(OpBuilder &b, OpResult result,
                                    int64_t axis) {
  Operation *op = result.getOwner();
  AffineExpr size = b.getAffineSymbolExpr(0);
  auto apply = [&](AffineExpr formula, ArrayRef<OpFoldResult> sizes) {
    return affine::makeComposedFoldedAffineApply(b, op->getLoc(), formula,
                                                 sizes);
  };
  auto like = [&](Value operand) { return buildSize(b, operand, axis); };
  return llvm::TypeSwitch<Operation *, OpFoldResult>(op)
      .Case([&](MatmulOpInterface matmul) {
        return like(matmul.getRowIndices() ? matmul.getRowIndices()
                                           : matmul.getLhs());
      })
      .Case([&](CollectiveOpInterface collective) {
        int64_t ranks = axis == 0 ? collective.getCollective().ranks : 1;
        return apply(isa<ReduceScatterOp>(op) ? size.ceilDiv(ranks)
                     : isa<AllGatherOp>(op)   ? size * ranks
                                              : size,
                     like(collective.getInput()));
      })
      .Case([&](GatherRowsOp gather) {
        return like(axis == 0 ? gather.getIndices() : gather.getTable());
      })
      .Case([&](ScatterOp scatter) {
        return like(scatter.getDestinations()[result.getResultNumber()]);
      })
      .Case([&](SortByExpertOp sort) {
        OpFoldResult tokens = like(sort.getChoices());
        return result == sort.getPlaces()
                   ? tokens
                   : apply(size * sort.getChoicesPerToken(), tokens);
      })
      .Default([&](Operation *) { return like(op->getOperand(0)); });
}

namespace {
template <typename Op>
struct ShapeModel
    : ReifyRankedShapedTypeOpInterface::ExternalModel<ShapeModel<Op>, Op> {
  LogicalResult reifyResultShapes(Operation *op, OpBuilder &b,
                                  ReifiedRankedShapedTypeDims &shapes) const {
    for (OpResult result : op->getResults()) {
      auto type = dyn_cast<RankedTensorType>(result.getType());
      if (!type)
        return failure();
      auto &sizes = shapes.emplace_back();
      for (auto [axis, size] : llvm::enumerate(type.getShape()))
        if (!sizes.emplace_back(
                ShapedType::isStatic(size)
                    ? b.getIndexAttr(size)
                    : buildResultSize(b, result, int64_t(axis))))
          return failure();
    }
    return success();
  }
};
} // namespace

template <typename... Ops>
static void attachModels(MLIRContext &context) {
  (Ops::template attachInterface<ShapeModel<Ops>>(context), ...);
}

void rocq::registerShapeInterfaces(DialectRegistry &registry) {
  registry.addExtension(+[](MLIRContext *context, RocqDialect *) {
    context->loadDialect<affine::AffineDialect, tensor::TensorDialect>();
    attachModels<AllGatherOp, AllReduceOp, AttentionOp, DequantizeOp,
                 GatherRowsOp, GroupedMatmulOp, HadamardOp, MatmulOp,
                 PagedAttentionOp, ReduceScatterOp, ScatterOp, SortByExpertOp,
                 ToBytesOp, TopKOp>(*context);
  });
}
