//===- Positions.cpp - Which element of a tensor a kernel needs -----------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/Rocq/Transforms/Positions.h"

#include "rocq/Dialect/Rocq/IR/AttentionOps.h"
#include "rocq/Dialect/Rocq/IR/CollectiveOps.h"
#include "rocq/Dialect/Rocq/IR/RoutingOps.h"
#include "rocq/Dialect/Rocq/IR/ScatterOps.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace rocq;

/// Whether the results share one map, which names each parallel loop once.
static bool writesEachElementOnce(linalg::LinalgOp op) {
  AffineMap map = op.getMatchingIndexingMap(op.getDpsInitOperand(0));
  for (OpOperand &init : op.getDpsInitsMutable())
    if (op.getMatchingIndexingMap(&init) != map)
      return false;
  for (auto [loop, iterator] : llvm::enumerate(op.getIteratorTypesArray()))
    if (map.isFunctionOfDim(loop) !=
        (iterator == utils::IteratorType::parallel))
      return false;
  return map.isProjectedPermutation(/*allowZeroInResults=*/true) &&
         llvm::all_of(llvm::seq(op.getNumLoops()), [&](unsigned loop) {
           Value operand;
           unsigned axis;
           return succeeded(
               op.mapIterationSpaceDimToOperandDim(loop, operand, axis));
         });
}

OpKind rocq::getKind(Operation *op) {
  if (op->getNumResults() == 0 || !llvm::all_of(op->getResultTypes(), isTensor))
    return OpKind::None;
  if (isa<tensor::ExpandShapeOp, tensor::CollapseShapeOp, tensor::CastOp>(op))
    return OpKind::Reshape;
  if (isa<QuantizeOp, DequantizeOp, SparsifyOp>(op))
    return OpKind::Conversion;
  if (isa<HadamardOp>(op))
    return OpKind::Rotation;
  if (isa<MatmulOpInterface>(op))
    return OpKind::Matmul;
  if (isa<CollectiveOpInterface>(op))
    return OpKind::Collective;
  if (isa<AttentionOpInterface>(op))
    return OpKind::Attention;
  if (isa<ScatterOp>(op))
    return OpKind::Scatter;
  if (isa<TopKOp>(op))
    return OpKind::Selection;
  if (isa<SortByExpertOp>(op))
    return OpKind::Sort;
  if (auto structured = dyn_cast<linalg::LinalgOp>(op)) {
    if (!structured.hasPureTensorSemantics() ||
        !writesEachElementOnce(structured))
      return OpKind::None;
    return structured.getNumReductionLoops() ? OpKind::Reduction : OpKind::Map;
  }
  if (auto insert = dyn_cast<tensor::InsertSliceOp>(op))
    return insert.hasUnitStride() ? OpKind::Map : OpKind::None;
  if (isa<tensor::ExtractSliceOp, GatherRowsOp>(op) ||
      OpTrait::hasElementwiseMappableTraits(op))
    return OpKind::Map;
  return OpKind::None;
}

bool rocq::isView(Operation *op) {
  return getKind(op) == OpKind::Reshape || isa<AssembleOp, DisassembleOp>(op);
}

Operation *rocq::findMergedAttention(Operation *op) {
  auto collapse = dyn_cast<tensor::CollapseShapeOp>(op);
  auto attention = collapse
                       ? collapse.getSrc().getDefiningOp<AttentionOpInterface>()
                       : nullptr;
  if (!attention || collapse.getSrc() != attention.getOutput() ||
      collapse.getResultType().getRank() < 2 ||
      collapse.getReassociationIndices().back().size() != 2)
    return nullptr;
  int64_t size = attention.getValueSize();
  return size >= 32 && llvm::isPowerOf2_64(size) ? attention : nullptr;
}

static Shape getReductionSizes(const Shapes &shapes, linalg::LinalgOp op) {
  SmallVector<unsigned> loops;
  op.getReductionDims(loops);
  Shape sizes;
  for (unsigned loop : loops) {
    Value operand;
    unsigned axis;
    (void)op.mapIterationSpaceDimToOperandDim(loop, operand, axis);
    sizes.push_back(shapes.getDim(operand, axis));
  }
  return sizes;
}

Value rocq::getCovered(Operation *op) {
  return isa<ScatterOp, TopKOp>(op) ? op->getOperand(0) : op->getResult(0);
}

Extent rocq::getDomain(const Shapes &shapes, Operation *op) {
  if (getKind(op) != OpKind::Reduction)
    return shapes.getExtent(getCovered(op));
  return {getProduct(shapes.getShape(op->getResult(0)), op->getContext()),
          getProduct(getReductionSizes(shapes, cast<linalg::LinalgOp>(op)),
                     op->getContext())};
}

/// The coordinates of element `index` in row-major order.
static Position delinearize(AffineExpr index, ArrayRef<AffineExpr> shape) {
  Position position(shape.size(), getAffineConstantExpr(0, index.getContext()));
  auto isTrivial = [](AffineExpr size) { return size == 1 || size == 0; };
  for (size_t axis : llvm::reverse(llvm::seq(shape.size()))) {
    if (isTrivial(shape[axis]))
      continue;
    bool isFirst = llvm::all_of(shape.take_front(axis), isTrivial);
    position[axis] = isFirst ? index : index % shape[axis];
    index = index.floorDiv(shape[axis]);
  }
  return position;
}

Position rocq::getRowPosition(ArrayRef<AffineExpr> shape,
                              MLIRContext *context) {
  return delinearize(getAffineDimExpr(0, context), shape);
}

Position rocq::getOwnPosition(ArrayRef<AffineExpr> shape,
                              MLIRContext *context) {
  if (shape.empty())
    return {};
  Position position = getRowPosition(shape.drop_back(), context);
  position.append(delinearize(getAffineDimExpr(1, context), shape.back()));
  return position;
}

bool Access::isOwn(Value tensor, const Position &position) const {
  return shapes.getExtent(tensor) == domain &&
         position ==
             getOwnPosition(shapes.getShape(tensor), tensor.getContext());
}

bool Access::isPerRow(Value tensor, const Position &position) const {
  Shape shape = shapes.getShape(tensor);
  return getProduct(shape, tensor.getContext()) == domain.rows &&
         position == getRowPosition(shape, tensor.getContext());
}

Position Access::getLoops(linalg::LinalgOp op, const Position &result) const {
  Position loops(op.getNumLoops());
  AffineMap map = op.getMatchingIndexingMap(op.getDpsInitOperand(0));
  for (auto [index, coordinate] : llvm::zip(map.getResults(), result))
    if (auto loop = dyn_cast<AffineDimExpr>(index))
      loops[loop.getPosition()] = coordinate;
  Position reduced = delinearize(getAffineDimExpr(1, op->getContext()),
                                 getReductionSizes(shapes, op));
  auto *next = reduced.begin();
  for (AffineExpr &loop : loops)
    if (!loop)
      loop = *next++;
  return loops;
}

static std::optional<Position> getSlicePosition(const Shapes &shapes,
                                                tensor::ExtractSliceOp slice,
                                                const Position &result) {
  Position position;
  llvm::SmallBitVector dropped = slice.getDroppedDims();
  const auto *next = result.begin();
  for (auto [axis, offset, stride] :
       llvm::enumerate(slice.getMixedOffsets(), slice.getMixedStrides())) {
    AffineExpr first = shapes.getSize(offset), step = shapes.getSize(stride);
    if (!first || !step)
      return std::nullopt;
    position.push_back(dropped[axis] ? first : *next++ * step + first);
  }
  return position;
}

/// It lies outside the source wherever the destination shows.
static std::optional<Position> getInsertedPosition(const Shapes &shapes,
                                                   tensor::InsertSliceOp insert,
                                                   const Position &result) {
  Position position;
  llvm::SmallBitVector dropped = insert.getDroppedDims();
  for (auto [axis, offset, coordinate] :
       llvm::enumerate(insert.getMixedOffsets(), result)) {
    AffineExpr first = shapes.getSize(offset);
    if (!first)
      return std::nullopt;
    if (dropped[axis])
      continue;
    bool isTrivial = shapes.getDim(insert.getSource(), position.size()) == 1;
    position.push_back(isTrivial ? getAffineConstantExpr(0, first.getContext())
                                 : coordinate - first);
  }
  return position;
}

static std::optional<Position> getReshapePosition(const Access &access,
                                                  Operation *op,
                                                  const Position &result) {
  Value reshaped = op->getResult(0);
  Shape from = access.shapes.getShape(op->getOperand(0));
  Shape to = access.shapes.getShape(reshaped);
  MLIRContext *context = op->getContext();
  if (access.isOwn(reshaped, result) &&
      getExtent(from, context) == access.domain)
    return getOwnPosition(from, context);
  if (access.isPerRow(reshaped, result))
    return getRowPosition(from, context);
  if (access.isOwn(reshaped, result) && findMergedAttention(op)) {
    Position position = getRowPosition(ArrayRef(from).drop_back(2), context);
    position.append(
        delinearize(getAffineDimExpr(1, context), ArrayRef(from).take_back(2)));
    return position;
  }

  // Otherwise it may only add and drop axes of size 1.
  Position position;
  size_t next = 0;
  for (AffineExpr size : from) {
    while (next < to.size() && to[next] == 1)
      ++next;
    if (size == 1)
      position.push_back(getAffineConstantExpr(0, context));
    else if (next < to.size() && to[next] == size)
      position.push_back(result[next++]);
    else
      return std::nullopt;
  }
  return position;
}

std::optional<Position>
Access::getOperandPosition(OpOperand &operand, const Position &result) const {
  Operation *op = operand.getOwner();
  if (getKind(op) == OpKind::Reshape)
    return getReshapePosition(*this, op, result);
  if (auto slice = dyn_cast<tensor::ExtractSliceOp>(op))
    return getSlicePosition(shapes, slice, result);
  if (auto insert = dyn_cast<tensor::InsertSliceOp>(op);
      insert && &operand == &insert.getSourceMutable())
    return getInsertedPosition(shapes, insert, result);
  if (isa<ScatterOp>(op))
    return Position(
        ArrayRef(result).take_front(shapes.getShape(operand.get()).size()));
  auto structured = dyn_cast<linalg::LinalgOp>(op);
  if (!structured)
    return result;
  Position loops = getLoops(structured, result), position;
  for (AffineExpr index :
       structured.getMatchingIndexingMap(&operand).getResults())
    position.push_back(index.replaceDims(loops));
  return position;
}
