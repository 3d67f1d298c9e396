//===- Term.cpp - Where a number in a linalg body comes from --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/LinalgToRocq/Term.h"

#include "Dialect/Rocq/IR/Sizes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Quant/IR/Quant.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace rocq::import;

/// The strides of a group of axes, unless one depends on a dynamic size.
static std::optional<SmallVector<int64_t>>
getStrides(Value expanded, const ReassociationIndices &group) {
  ArrayRef<int64_t> sizes = cast<ShapedType>(expanded.getType())
                                .getShape()
                                .slice(group.front(), group.size());
  if (llvm::any_of(sizes.drop_front(), [](int64_t size) { return size <= 0; }))
    return std::nullopt;
  SmallVector<int64_t> strides(sizes.size(), 1);
  for (size_t axis = sizes.size() - 1; axis > 0; --axis)
    strides[axis - 1] = strides[axis] * sizes[axis];
  return strides;
}

/// The position in a reshape's source of the result's element at `point`.
template <typename Op>
static AffineMap getSourcePoint(Op reshape, AffineMap point) {
  constexpr bool expands = std::is_same_v<Op, tensor::ExpandShapeOp>;
  MLIRContext *context = reshape.getContext();
  SmallVector<AffineExpr> source;
  for (auto [axis, group] :
       llvm::enumerate(reshape.getReassociationIndices())) {
    auto strides =
        getStrides(expands ? reshape.getResult() : reshape.getSrc(), group);
    if (!strides)
      return {};
    if (expands)
      source.push_back(linearize(
          context, point.getResults().slice(group.front(), group.size()),
          *strides));
    else
      llvm::append_range(source, delinearize(point.getResult(axis), *strides));
  }
  source.resize(reshape.getSrcType().getRank(),
                getAffineConstantExpr(0, context));
  return AffineMap::get(point.getNumDims(), 0, source, context);
}

/// One step back to the same number; `point` is null where there is none.
static std::pair<Value, AffineMap> stepBack(Value value, AffineMap point) {
  if (auto argument = dyn_cast<BlockArgument>(value)) {
    auto owner = dyn_cast<linalg::LinalgOp>(argument.getOwner()->getParentOp());
    if (!owner || owner.getNumLoops() != point.getNumResults())
      return {};
    OpOperand *operand = owner.getMatchingOpOperand(argument);
    return {operand->get(),
            owner.getMatchingIndexingMap(operand).compose(point)};
  }
  Operation *op = value.getDefiningOp();
  if (auto producer = dyn_cast<linalg::LinalgOp>(op)) {
    OpOperand *output =
        producer.getDpsInitOperand(cast<OpResult>(value).getResultNumber());
    AffineMap written = producer.getMatchingIndexingMap(output);
    if (!written.isPermutation() || !producer.hasPureTensorSemantics())
      return {};
    return {producer.getMatchingYieldValue(output)->get(),
            inversePermutation(written).compose(point)};
  }
  if (auto reshape = dyn_cast<tensor::ExpandShapeOp>(op))
    return {reshape.getSrc(), getSourcePoint(reshape, point)};
  if (auto reshape = dyn_cast<tensor::CollapseShapeOp>(op))
    return {reshape.getSrc(), getSourcePoint(reshape, point)};
  if (isa<tensor::SplatOp, tensor::CastOp, quant::StorageCastOp>(op))
    return {op->getOperand(0), point};
  return {};
}

Term::Term(linalg::LinalgOp contraction, Value value)
    : Term(value, AffineMap::getMultiDimIdentityMap(contraction.getNumLoops(),
                                                    value.getContext())) {}

Term::Term(Value value, AffineMap start) : type(getElementTypeOrSelf(value)) {
  for (AffineMap next = start; next && llvm::all_of(next.getResults(), isShort);
       std::tie(value, next) = stepBack(value, point)) {
    this->value = value;
    op = value.getDefiningOp();
    point = next;
    auto tensor = dyn_cast<RankedTensorType>(value.getType());
    if (tensor && tensor.getElementType() == type && !tensor.getEncoding())
      reads.push_back({value, point});
  }
}

bool Term::isNearestFloat() const {
  constexpr auto even = arith::RoundingMode::to_nearest_even;
  if (auto rounding = dyn_cast_if_present<arith::TruncFOp>(op))
    return rounding.getRoundingmode().value_or(even) == even;
  return is<arith::ExtFOp>();
}

TypedAttr Term::getSplat() const {
  Attribute constant;
  if (!op || !matchPattern(op, m_Constant(&constant)))
    return {};
  if (auto splat = dyn_cast<SplatElementsAttr>(constant))
    constant = splat.getSplatValue<Attribute>();
  return isa<IntegerAttr, FloatAttr>(constant) ? cast<TypedAttr>(constant)
                                               : TypedAttr();
}

bool Term::isInBody() const {
  return isa<linalg::LinalgOp>(getValue().getParentBlock()->getParentOp());
}

bool Term::variesWith(unsigned loop) const {
  constexpr size_t mostTerms = 256;
  SmallVector<Term> pending = {*this};
  DenseSet<std::pair<Value, AffineMap>> seen;
  while (!pending.empty()) {
    Term term = pending.pop_back_val();
    if (auto index = dyn_cast_if_present<linalg::IndexOp>(term.op)) {
      if (term.point.getResult(index.getDim()).isFunctionOfDim(loop))
        return true;
      continue;
    }
    bool isFixed =
        term.reads.empty()
            ? !term.isInBody() && !isa<ShapedType>(term.value.getType())
            : !term.reads.back().position.isFunctionOfDim(loop);
    if (isFixed || term.getSplat() ||
        !seen.insert({term.value, term.point}).second)
      continue;
    if (seen.size() > mostTerms || !term.op || term.op->getNumRegions() != 0 ||
        !(term.isInBody() || term.op->hasTrait<OpTrait::Elementwise>()))
      return true;
    // A table that a body looks into is the same in every iteration.
    for (auto [index, operand] : llvm::enumerate(term.op->getOperandTypes()))
      if (!term.isInBody() || !isa<TensorType, BaseMemRefType>(operand))
        pending.push_back(term[index]);
  }
  return false;
}

ConstantIntRanges Term::getRange(int depth) const {
  auto any =
      ConstantIntRanges::maxRange(ConstantIntRanges::getStorageBitwidth(type));
  std::optional<ConstantIntRanges> range;
  auto include = [&](const ConstantIntRanges &more) {
    range = range ? range->rangeUnion(more) : more;
  };
  if (!op || depth == 0 || !type.isIntOrIndex())
    return any;
  if (auto splat = dyn_cast_if_present<IntegerAttr>(getSplat()))
    return ConstantIntRanges::constant(splat.getValue());

  // Such a table holds the shifts. Constant codes keep the width they have.
  constexpr int64_t mostShifts = 16;
  if (DenseIntElementsAttr table; matchPattern(op, m_Constant(&table))) {
    if (depth < maxDepth && table.size() <= mostShifts)
      for (const APInt &number : table)
        include(ConstantIntRanges::constant(number));
  } else if (isa<tensor::ConcatOp, tensor::InsertSliceOp,
                 tensor::ExtractSliceOp>(op)) {
    for (Value part : op->getOperands())
      if (auto tensor = dyn_cast<RankedTensorType>(part.getType());
          tensor && !part.getDefiningOp<tensor::EmptyOp>())
        include(Term(part, AffineMap::getMultiDimIdentityMap(tensor.getRank(),
                                                             op->getContext()))
                    .getRange(depth - 1));
  } else if (auto arithmetic = dyn_cast<InferIntRangeInterface>(op);
             arithmetic && isa<arith::ArithDialect>(op->getDialect()) &&
             llvm::all_of(op->getOperands(), [](Value operand) {
               return getElementTypeOrSelf(operand).isIntOrIndex();
             })) {
    SmallVector<IntegerValueRange> operands;
    for (unsigned index : llvm::seq(op->getNumOperands()))
      operands.emplace_back((*this)[index].getRange(depth - 1));
    arithmetic.inferResultRangesFromOptional(
        operands, [&](Value result, const IntegerValueRange &found) {
          if (result == value && !found.isUninitialized())
            include(found.getValue());
        });
  }
  return range.value_or(any);
}
