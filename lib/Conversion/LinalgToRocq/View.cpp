//===- View.cpp - A tensor seen as rows by K ------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/LinalgToRocq/View.h"

#include "rocq/Dialect/Rocq/IR/RocqOps.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;
using namespace rocq;
using namespace rocq::import;

/// The block for which `column` is `k floordiv block` at every k. Reshapes
/// leave that in many spellings, so it is tried rather than matched.
static std::optional<int32_t> findBlockColumns(const Side &side,
                                               AffineExpr column) {
  column = column.compose(side.getLoops());
  SmallVector<int64_t> shape = side.getShape(), at(shape.size());
  int32_t block = Format::whole;
  for (int64_t &k = at.back(); k < shape.back(); ++k) {
    int64_t found = evaluate(column, at);
    if (found != 0 && block == Format::whole)
      block = k;
    if (found != (block == Format::whole ? 0 : k / block))
      return std::nullopt;
  }
  return block;
}

static std::optional<View> fit(const Side &side, const Read &read) {
  linalg::LinalgOp contraction = side.contraction;
  MLIRContext *context = contraction.getContext();
  ArrayRef<int64_t> shape = getShapeOf(read.tensor.getType());
  View view = {read.tensor};
  auto getFreeAxes = [&] {
    return llvm::filter_to_vector(
        llvm::seq<int64_t>(shape.size()), [&](int64_t axis) {
          return shape[axis] != 1 && !llvm::is_contained(view.order, axis);
        });
  };

  for (unsigned loop : llvm::concat<const unsigned>(side.batch, side.rows)) {
    // Rows that several loops count cannot share a scale.
    bool isOnlyRowLoop = ArrayRef(side.rows) == ArrayRef(loop);
    AffineExpr row = getAffineDimExpr(loop, context);
    size_t placed = view.order.size();
    for (int64_t axis : getFreeAxes()) {
      AffineExpr coordinate = read.position.getResult(axis);
      auto division = dyn_cast<AffineBinaryOpExpr>(coordinate);
      auto extent =
          division ? dyn_cast<AffineConstantExpr>(division.getRHS()) : nullptr;
      int32_t block =
          extent && isOnlyRowLoop ? std::max<int32_t>(extent.getValue(), 1) : 1;
      if (coordinate != row.floorDiv(block))
        continue;
      view.order.push_back(axis);
      if (isOnlyRowLoop)
        view.blockRows = block;
    }
    bool isNeeded =
        !isOnlyRowLoop && contraction.getStaticLoopRanges()[loop] != 1;
    if (view.order.size() > placed + 1 ||
        (view.order.size() == placed && isNeeded))
      return std::nullopt;
  }
  if (side.rows.size() > 1 || side.getShape().end()[-2] == 1)
    view.blockRows = 1;

  SmallVector<unsigned> parallel;
  contraction.getParallelDims(parallel);
  AffineExpr column = getAffineConstantExpr(0, context);
  for (int64_t axis : getFreeAxes()) {
    AffineExpr coordinate = read.position.getResult(axis);
    if (ShapedType::isDynamic(shape[axis]) ||
        llvm::any_of(parallel, [&](unsigned loop) {
          return coordinate.isFunctionOfDim(loop);
        }))
      return std::nullopt;
    column = column * shape[axis] + coordinate;
    view.order.push_back(axis);
  }
  std::optional<int32_t> block = findBlockColumns(side, column);
  if (!block)
    return std::nullopt;
  view.blockColumns = *block;
  return view;
}

std::optional<View> View::find(const Side &side, const Term &term) {
  for (const Read &read : llvm::reverse(term.getReads()))
    if (std::optional<View> view = fit(side, read))
      return view;
  return std::nullopt;
}

std::optional<View> View::findWhole(const Side &side, const Term &term) {
  for (const Read &read : llvm::reverse(term.getReads()))
    if (std::optional<View> view = fit(side, read);
        view && view->blockRows == 1 && view->blockColumns == 1)
      return view;
  return std::nullopt;
}

Value import::toBytes(ImplicitLocOpBuilder &b, Value tensor) {
  auto type = cast<RankedTensorType>(tensor.getType());
  // A kernel may have computed FP8, but nothing narrower.
  Operation *op = tensor.getDefiningOp();
  if (op && !op->hasTrait<OpTrait::ConstantLike>() &&
      isa<FloatType>(type.getElementType()) &&
      type.getElementTypeBitWidth() == 8)
    return arith::BitcastOp::create(b, type.clone(b.getI8Type()), tensor);
  return b.createOrFold<ToBytesOp>(tensor);
}

Value View::build(ImplicitLocOpBuilder &b, ArrayRef<int64_t> shape,
                  bool asBytes) const {
  auto type = cast<RankedTensorType>(tensor.getType());
  Value result = tensor;
  bool isInOrder = llvm::is_sorted(order);
  if (asBytes) {
    unsigned bits = type.getElementTypeBitWidth();
    if (type.getRank() == 0)
      result = reshape(b, result, 1);
    int64_t columns = getShapeOf(result.getType()).back();
    if ((bits < 8 && !isInOrder) || ShapedType::isDynamic(columns) ||
        columns % 8 * bits % 8 != 0)
      return {};
    result = toBytes(b, result);
  }
  if (!isInOrder) {
    SmallVector<int64_t> permutation(order);
    for (auto [axis, size] : llvm::enumerate(type.getShape()))
      if (size == 1)
        permutation.push_back(axis);
    Value empty = tensor::EmptyOp::create(
        b,
        applyPermutation(tensor::getMixedSizes(b, b.getLoc(), result),
                         permutation),
        getElementTypeOrSelf(result));
    result = linalg::TransposeOp::create(b, result, empty, permutation)
                 ->getResult(0);
  }
  return reshape(b, result, shape);
}

Value import::reshape(ImplicitLocOpBuilder &b, Value tensor,
                      ArrayRef<int64_t> shape) {
  auto from = cast<RankedTensorType>(tensor.getType());
  RankedTensorType to = from.clone(shape);
  if (from == to)
    return tensor;
  if (auto groups = getReassociationIndicesForReshape(from, to)) {
    if (from.getRank() < to.getRank())
      return tensor::ExpandShapeOp::create(b, to, tensor, *groups);
    return tensor::CollapseShapeOp::create(b, to, tensor, *groups);
  }
  if (!from.hasStaticShape() || !to.hasStaticShape() ||
      from.getNumElements() != to.getNumElements() ||
      std::min(from.getRank(), to.getRank()) < 2)
    return {};
  Value flat = reshape(b, tensor, from.getNumElements());
  return flat ? reshape(b, flat, shape) : flat;
}
