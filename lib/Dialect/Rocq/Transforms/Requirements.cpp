//===- Requirements.cpp - What ops need of dynamic sizes ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/Rocq/Transforms/Requirements.h"

#include "rocq/Dialect/Rocq/IR/CheckOps.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace rocq;
using enum Requirements::Relation;

static Attribute getCondition(RequireOp op) {
  return ArrayAttr::get(op.getContext(),
                        {op.getRelationAttr(), op.getSizesAttr(),
                         op.getArgumentsAttr(), op.getAxesAttr()});
}

Requirements::Requirements(func::FuncOp function)
    : builder(OpBuilder::atBlockBegin(&function.front())) {
  for (BlockArgument argument : function.getArguments())
    if (isTensor(argument.getType()))
      for (auto [axis, size] : llvm::enumerate(getShapeOf(argument.getType())))
        if (ShapedType::isDynamic(size))
          dimensions.emplace_back(argument.getArgNumber(), axis);
  for (auto op : function.getOps<RequireOp>()) {
    stated.insert(getCondition(op));
    builder.setInsertionPointAfter(op);
  }
}

bool Requirements::isMet(AffineExpr size, Relation relation, AffineExpr bound) {
  if (relation == Equal)
    return size == bound;
  if (relation == MultipleOf)
    return getConstant(bound) > 0 && size.isMultipleOf(*getConstant(bound));
  if (relation == AtMost)
    std::swap(size, bound);
  if (getConstant(size) && getConstant(bound))
    return getConstant(size) >= getConstant(bound);
  return size == bound || !hasNegativeConstant(size - bound);
}

void Requirements::add(Operation *op, const Twine &need, AffineExpr size,
                       Relation relation, AffineExpr bound,
                       ArrayRef<AffineExpr> unlessEmpty) {
  constexpr StringLiteral names[] = {"equal", "at_most", "at_least",
                                     "multiple_of"};
  constexpr StringLiteral breaches[] = {
      " is not ", " is more than ", " is less than ", " is no multiple of "};
  if (isImpossible || isMet(size, relation, bound) ||
      llvm::is_contained(unlessEmpty, 0))
    return;
  Shape sizes = {size, bound};
  llvm::copy_if(unlessEmpty, std::back_inserter(sizes),
                [](AffineExpr count) { return !getConstant(count); });
  if (sizes.size() == 2 && getConstant(size) && getConstant(bound)) {
    op->emitOpError("needs ")
        << need << ", but " << *getConstant(size)
        << breaches[llvm::to_underlying(relation)] << *getConstant(bound);
    isImpossible = true;
    return;
  }

  llvm::DenseMap<AffineExpr, AffineExpr> renumbered;
  SmallVector<int32_t> arguments, axes;
  for (AffineExpr each : sizes) {
    each.walk([&](AffineExpr part) {
      auto symbol = dyn_cast<AffineSymbolExpr>(part);
      if (!symbol ||
          !renumbered
               .try_emplace(part, builder.getAffineSymbolExpr(axes.size()))
               .second)
        return;
      arguments.push_back(dimensions[symbol.getPosition()].first);
      axes.push_back(dimensions[symbol.getPosition()].second);
    });
  }
  for (AffineExpr &each : sizes)
    each = each.replace(renumbered);
  auto requirement = RequireOp::create(
      builder, op->getLoc(), names[llvm::to_underlying(relation)],
      AffineMap::get(0, axes.size(), sizes, builder.getContext()), arguments,
      axes, (describeOrigin(op) + " needs " + need).str());
  if (!stated.insert(getCondition(requirement)).second)
    requirement.erase();
}

void Requirements::add(Operation *op, const Twine &need, AffineExpr size,
                       Relation relation, int64_t bound,
                       ArrayRef<AffineExpr> unlessEmpty) {
  add(op, need, size, relation, builder.getAffineConstantExpr(bound),
      unlessEmpty);
}

static void forEachDivision(
    AffineExpr size,
    function_ref<void(AffineExpr dividend, AffineExpr divisor)> visit) {
  size.walk([&](AffineExpr part) {
    auto binary = dyn_cast<AffineBinaryOpExpr>(part);
    if (binary && part.getKind() != AffineExprKind::Add &&
        part.getKind() != AffineExprKind::Mul)
      visit(binary.getLHS(), binary.getRHS());
  });
}

void Requirements::addForSizes(Operation *op, const Shapes &shapes) {
  for (Value result : op->getResults()) {
    if (AffineExpr size = result.getType().isIndex() ? shapes.getSize(result)
                                                     : AffineExpr()) {
      // A size is rounded down as a signed number, and these ops do otherwise
      // below 0.
      if (isa<arith::DivUIOp, arith::DivSIOp, arith::CeilDivUIOp>(op))
        add(op, "a dividend that is not negative",
            shapes.getSize(op->getOperand(0)), AtLeast, 0);
      if (isa<affine::AffineApplyOp>(op))
        forEachDivision(size, [&](AffineExpr, AffineExpr divisor) {
          add(op, "a positive divisor", divisor, AtLeast, 1);
        });
    }
    if (!isTensor(result.getType()))
      continue;
    for (auto [axis, size] : llvm::enumerate(shapes.getShape(result)))
      add(op, "a size that is not negative on axis " + Twine(axis), size,
          AtLeast, 0);
  }
}

void Requirements::addForLimits(Operation *op, const Shapes &shapes) {
  for (Value result : op->getResults()) {
    if (!isTensor(result.getType()))
      continue;
    // The runtime bounds a symbol wherever a kernel takes it.
    auto [rows, columns] = shapes.getExtent(result);
    if (isa<AffineBinaryOpExpr>(rows))
      add(op, "a result of fewer than 2^31 rows", rows, AtMost, INT32_MAX);
    if (isa<AffineBinaryOpExpr>(columns))
      add(op, "a result of fewer than 2^31 columns", columns, AtMost,
          INT32_MAX);
  }
}

static void addForSlice(Requirements &requirements,
                        OffsetSizeAndStrideOpInterface op, Value whole,
                        StringRef role, const Shapes &shapes) {
  for (auto [axis, offset, length, stride, size] :
       llvm::enumerate(op.getMixedOffsets(), op.getMixedSizes(),
                       op.getMixedStrides(), shapes.getShape(whole))) {
    AffineExpr first = shapes.getSize(offset), count = shapes.getSize(length),
               step = shapes.getSize(stride);
    if (!first || !count || !step)
      continue;
    AffineExpr last = first + (count - 1) * step;
    bool mayDescend = hasNegativeConstant(step);
    std::string within = "a slice that lies within axis " +
                         std::to_string(axis) + " of its " + role.str();
    requirements.add(op, within, first, AtLeast, 0, count);
    requirements.add(op, within, last + 1, AtMost, size, count);
    if (mayDescend) {
      requirements.add(op, within, last, AtLeast, 0, count);
      requirements.add(op, within, first + 1, AtMost, size, count);
    }
    // Kernels work out a position in 32 bits.
    forEachDivision(first + step, [&](AffineExpr dividend, AffineExpr) {
      if (isa<AffineSymbolExpr>(dividend))
        return;
      requirements.add(op, "offsets and strides that are computed in 32 bits",
                       dividend, AtMost, INT32_MAX);
    });
  }
}

static void addForExpansion(Requirements &requirements,
                            tensor::ExpandShapeOp op, const Shapes &shapes) {
  SmallVector<OpFoldResult> sizes = op.getMixedOutputShape();
  for (auto [source, axes, whole] : llvm::enumerate(
           op.getReassociationIndices(), shapes.getShape(op.getSrc()))) {
    Shape fixed, open;
    for (int64_t axis : axes)
      (op.getResultType().isDynamicDim(axis) ? open : fixed)
          .push_back(shapes.getSize(sizes[axis]));
    AffineExpr divisor = getProduct(fixed, op.getContext());
    if (!open.empty() && divisor != 0) {
      requirements.add(
          op, "sizes that divide axis " + Twine(source) + " of its source",
          whole, MultipleOf, divisor);
      if (open == Shape{whole.floorDiv(divisor)})
        continue;
    }
    if (!llvm::is_contained(open, AffineExpr()))
      requirements.add(
          op, "sizes that multiply to axis " + Twine(source) + " of its source",
          getProduct(open, op.getContext()) * divisor, Equal, whole);
  }
}

void Requirements::addForView(Operation *op, const Shapes &shapes) {
  if (auto slice = dyn_cast<tensor::ExtractSliceOp>(op))
    addForSlice(*this, slice, slice.getSource(), "source", shapes);
  if (auto slice = dyn_cast<tensor::InsertSliceOp>(op))
    addForSlice(*this, slice, slice.getDest(), "destination", shapes);
  if (auto expansion = dyn_cast<tensor::ExpandShapeOp>(op))
    addForExpansion(*this, expansion, shapes);
}
