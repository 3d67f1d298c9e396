//===- IndexChecks.cpp - Keeps reads within their tensors -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// An index comes from an indexing map or a `tensor.extract`, and gets the first
// of these that fits it:
//
//   - nothing, if it plainly stays within its axis;
//   - a `rocq.require`, if its least and greatest value follow from the shapes;
//   - a `rocq.check` of the tensor whose elements it is;
//   - a `linalg.generic` that marks where it is outside, and a check of that.
//
//===----------------------------------------------------------------------===//

#include "Dialect/Rocq/Transforms/CheckBuilder.h"
#include "Dialect/Rocq/Transforms/Fusion.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace rocq;
using enum Requirements::Relation;

namespace {

struct Interval {
  AffineExpr least, most;
  /// Whether the index takes both values.
  bool isExact = true;
};

/// One coordinate at which an op reads a tensor.
struct Read {
  Operation *op;
  Value tensor;
  int64_t axis;
  /// In terms of the loops and the sizes. Null if it depends on data.
  AffineExpr formula;
  /// Null for an indexing map.
  Value index;
};

/// Where a value counts: the conditions of the `arith.select`s that it must
/// pass, each with the outcome that lets it through.
using Conditions = SmallVector<std::pair<Value, bool>, 2>;

class IndexChecker {
public:
  /// `loopNest` is null for a `tensor.extract` outside of any.
  IndexChecker(CheckBuilder &b, linalg::LinalgOp loopNest);

  void checkMaps();
  void check(tensor::ExtractOp op);

private:
  AffineExpr getFormula(Value index) const;
  AffineExpr findFormula(Operation *op) const;
  std::optional<Interval> getInterval(AffineExpr formula) const;
  Conditions getConditions(Value value) const;
  Value getSource(Value index);
  void check(const Read &read, const Conditions &conditions);
  Value markOutside(const Read &read, const Conditions &conditions);

  CheckBuilder &b;
  linalg::LinalgOp loopNest;
  /// For each loop, an operand and an axis that have its size.
  SmallVector<std::pair<Value, unsigned>> sources;
  Shape trips;
  llvm::DenseMap<Value, AffineExpr> formulas;
  /// The ops that got their attribute from this checker.
  llvm::DenseSet<Operation *> marked;
};

} // namespace

IndexChecker::IndexChecker(CheckBuilder &b, linalg::LinalgOp loopNest)
    : b(b), loopNest(loopNest) {
  if (!loopNest)
    return;
  for (unsigned loop : llvm::seq(loopNest.getNumLoops())) {
    auto &[operand, axis] = sources.emplace_back();
    (void)loopNest.mapIterationSpaceDimToOperandDim(loop, operand, axis);
    trips.push_back(b.shapes.getDim(operand, axis));
  }
  for (Operation &op : *loopNest.getBlock())
    if (AffineExpr formula = findFormula(&op); formula && isShort(formula))
      formulas[op.getResult(0)] = formula;
}

AffineExpr IndexChecker::getFormula(Value index) const {
  if (!index.getType().isIndex())
    return {};
  AffineExpr size = b.shapes.getSize(index);
  return size ? size : formulas.lookup(index);
}

AffineExpr IndexChecker::findFormula(Operation *op) const {
  if (auto loop = dyn_cast<linalg::IndexOp>(op))
    return b.getAffineDimExpr(loop.getDim());
  Shape operands;
  for (Value operand : op->getOperands())
    if (!operands.emplace_back(getFormula(operand)))
      return {};
  // Nothing holds these to a dividend that is not negative.
  if (isa<arith::DivUIOp, arith::DivSIOp, arith::CeilDivUIOp>(op))
    if (std::optional<Interval> range = getInterval(operands[0]);
        !range ||
        !Requirements::isMet(range->least, AtLeast, b.getAffineConstantExpr(0)))
      return {};
  return getIndexFormula(op, operands);
}

static bool usesLoops(AffineExpr formula) {
  return !formula.isSymbolicOrConstant();
}

std::optional<Interval> IndexChecker::getInterval(AffineExpr formula) const {
  AffineExpr zero = b.getAffineConstantExpr(0);
  if (!usesLoops(formula))
    return Interval{formula, formula};
  if (auto loop = dyn_cast<AffineDimExpr>(formula))
    return Interval{zero, trips[loop.getPosition()] - 1};
  AffineExpr lhs = cast<AffineBinaryOpExpr>(formula).getLHS();
  AffineExpr rhs = cast<AffineBinaryOpExpr>(formula).getRHS();
  AffineExprKind kind = formula.getKind();
  if (kind == AffineExprKind::Mul && usesLoops(rhs))
    std::swap(lhs, rhs);
  std::optional<Interval> left = getInterval(lhs), right = getInterval(rhs);
  if (!left || !right)
    return std::nullopt;

  if (kind == AffineExprKind::Add) {
    bool shareLoop = llvm::any_of(llvm::seq(trips.size()), [&](size_t loop) {
      return lhs.isFunctionOfDim(loop) && rhs.isFunctionOfDim(loop);
    });
    return Interval{left->least + right->least, left->most + right->most,
                    left->isExact && right->isExact && !shareLoop};
  }
  if (usesLoops(rhs))
    return std::nullopt;
  if (kind == AffineExprKind::Mul && getConstant(rhs).value_or(0) < 0)
    return Interval{left->most * rhs, left->least * rhs, left->isExact};
  if (!Requirements::isMet(rhs, AtLeast, zero))
    return std::nullopt;
  if (kind == AffineExprKind::Mod)
    return Interval{zero, rhs - 1, /*isExact=*/false};
  return Interval{getAffineBinaryOpExpr(kind, left->least, rhs),
                  getAffineBinaryOpExpr(kind, left->most, rhs), left->isExact};
}

/// Those that all uses of `value` have in common. This lets a program read
/// past an edge, if it then selects something else.
Conditions IndexChecker::getConditions(Value value) const {
  llvm::DenseMap<Operation *, Conditions> ofOps;
  auto ofUses = [&](auto uses) {
    std::optional<Conditions> common;
    for (OpOperand &use : uses) {
      Conditions own = ofOps.lookup(use.getOwner());
      if (auto select = dyn_cast<arith::SelectOp>(use.getOwner());
          select && use.getOperandNumber() != 0 &&
          select.getCondition().getType().isInteger(1))
        own.emplace_back(select.getCondition(), use.getOperandNumber() == 1);
      if (common)
        llvm::erase_if(
            own, [&](auto each) { return !llvm::is_contained(*common, each); });
      common = std::move(own);
    }
    return common.value_or(Conditions());
  };
  if (loopNest)
    for (Operation *op = &value.getParentBlock()->back();
         op != value.getDefiningOp(); op = op->getPrevNode())
      ofOps[op] = ofUses(op->getUses());
  return ofUses(value.getUses());
}

/// The operand of the loop nest, if `index` is each of its elements in turn.
Value IndexChecker::getSource(Value index) {
  auto conversion = index ? index.getDefiningOp<arith::IndexCastOp>() : nullptr;
  auto element =
      conversion ? dyn_cast<BlockArgument>(conversion.getIn()) : nullptr;
  if (!loopNest || !element || element.getOwner() != loopNest.getBlock() ||
      element.getType().isInteger(1))
    return {};
  OpOperand *operand = loopNest.getMatchingOpOperand(element);
  bool isWhole =
      isTensor(operand->get().getType()) &&
      loopNest.getMatchingIndexingMap(operand).isProjectedPermutation();
  return isWhole ? operand->get() : Value();
}

/// A tensor of i8 over the loops that bear on the read: 1 where it is outside.
Value IndexChecker::markOutside(const Read &read,
                                const Conditions &conditions) {
  b.setLoc(read.op->getLoc());
  Block *body = loopNest ? loopNest.getBlock() : nullptr;
  SetVector<Value> needed(llvm::from_range, llvm::make_first_range(conditions));
  if (read.index)
    needed.insert(read.index);
  for (size_t i = 0; i < needed.size(); ++i)
    if (Operation *op = needed[i].getDefiningOp(); op && op->getBlock() == body)
      needed.insert_range(getInputs(op));

  IRMapping mapping;
  SmallVector<Value> inputs, elements;
  SmallVector<AffineMap> maps;
  llvm::SmallBitVector idle(trips.size(), true);
  for (Value value : needed) {
    if (value.getParentBlock() != body) {
      mapping.map(value, b.lift(value));
    } else if (auto element = dyn_cast<BlockArgument>(value)) {
      OpOperand *operand = loopNest.getMatchingOpOperand(element);
      elements.push_back(element);
      inputs.push_back(b.lift(operand->get()));
      maps.push_back(loopNest.getMatchingIndexingMap(operand));
      idle &= getUnusedDimsBitVector(maps.back());
    } else if (auto loop = value.getDefiningOp<linalg::IndexOp>()) {
      idle.reset(loop.getDim());
    }
  }
  AffineMap position;
  if (!read.index) {
    position = AffineMap::get(trips.size(), 0, read.formula);
    idle &= getUnusedDimsBitVector(position);
  }

  SmallVector<OpFoldResult> sizes;
  SmallVector<unsigned> renumbered;
  for (auto [loop, source] : llvm::enumerate(sources)) {
    renumbered.push_back(sizes.size());
    if (!idle[loop])
      sizes.push_back(tensor::getMixedSize(b, b.getLoc(), b.lift(source.first),
                                           source.second));
  }
  for (AffineMap &map : maps)
    map = compressDims(map, idle);
  maps.push_back(b.getMultiDimIdentityMap(sizes.size()));
  Value bound = b.createOrFold<tensor::DimOp>(b.lift(read.tensor), read.axis);
  Value marks = tensor::EmptyOp::create(b, sizes, b.getI8Type());

  auto buildBody = [&](OpBuilder &builder, Location location,
                       ValueRange arguments) {
    ImplicitLocOpBuilder inner(location, builder);
    mapping.map(elements, arguments.drop_back());
    auto isNeeded = [&](Value result) { return needed.contains(result); };
    for (Operation *op = body ? &body->front() : nullptr; op;
         op = op->getNextNode()) {
      if (llvm::none_of(op->getResults(), isNeeded))
        continue;
      Operation *copy = inner.clone(*op, mapping);
      if (auto loop = dyn_cast<linalg::IndexOp>(copy))
        loop.setDim(renumbered[loop.getDim()]);
      if (isa<tensor::ExtractOp>(copy))
        copy->setAttr(checkedAttrName, inner.getUnitAttr());
    }
    Value index = read.index ? mapping.lookup(read.index) : Value();
    if (!index) {
      auto loops = llvm::map_to_vector(
          llvm::seq(sizes.size()), [&](size_t loop) -> Value {
            return linalg::IndexOp::create(inner, loop);
          });
      index = affine::AffineApplyOp::create(inner, compressDims(position, idle),
                                            loops);
    }
    Value mark =
        arith::CmpIOp::create(inner, arith::CmpIPredicate::uge, index, bound);
    for (auto [condition, outcome] : conditions) {
      Value passes = arith::CmpIOp::create(
          inner, arith::CmpIPredicate::eq, mapping.lookup(condition),
          arith::ConstantOp::create(inner, inner.getBoolAttr(outcome)));
      mark = arith::AndIOp::create(inner, mark, passes);
    }
    mark = arith::ExtUIOp::create(inner, inner.getI8Type(), mark);
    linalg::YieldOp::create(inner, mark);
  };
  SmallVector<utils::IteratorType> iterators(sizes.size(),
                                             utils::IteratorType::parallel);
  return linalg::GenericOp::create(b, marks.getType(), inputs, marks, maps,
                                   iterators, buildBody)
      .getResult(0);
}

void IndexChecker::check(const Read &read, const Conditions &conditions) {
  AffineExpr size = b.shapes.getDim(read.tensor, read.axis);
  std::optional<Interval> range =
      read.formula ? getInterval(read.formula) : std::nullopt;
  if (range &&
      Requirements::isMet(range->least, AtLeast, b.getAffineConstantExpr(0)) &&
      Requirements::isMet(range->most + 1, AtMost, size))
    return;
  if (range && range->isExact && conditions.empty()) {
    std::string need =
        "to read within axis " + std::to_string(read.axis) + " of its tensor";
    b.requirements.add(read.op, need, range->least, AtLeast, 0, trips);
    b.requirements.add(read.op, need, range->most + 1, AtMost, size, trips);
    return;
  }
  if (Value source = getSource(read.index); source && conditions.empty())
    return b.check(read.op, CheckKind::Gather, source, read.tensor, read.axis);
  if (read.op->hasAttr(checkedAttrName) && !marked.contains(read.op))
    return;
  Value marks = markOutside(read, conditions);
  CheckOp::create(b, CheckKind::Gather, marks,
                  arith::ConstantIndexOp::create(b, 1), /*share=*/nullptr,
                  describeOrigin(read.op));
  read.op->setAttr(checkedAttrName, b.getUnitAttr());
  marked.insert(read.op);
}

void IndexChecker::checkMaps() {
  for (OpOperand &operand : loopNest->getOpOperands())
    if (readsElements(operand))
      for (auto [axis, formula] : llvm::enumerate(
               loopNest.getMatchingIndexingMap(&operand).getResults()))
        if (!isa<AffineDimExpr>(formula))
          check({loopNest, operand.get(), int64_t(axis), formula}, {});
}

void IndexChecker::check(tensor::ExtractOp op) {
  Conditions conditions = getConditions(op);
  for (auto [axis, index] : llvm::enumerate(op.getIndices()))
    check({op, op.getTensor(), int64_t(axis), getFormula(index), index},
          conditions);
}

void CheckBuilder::checkIndices(Operation *op) {
  auto extract = dyn_cast<tensor::ExtractOp>(op);
  if (extract && isa<func::FuncOp, FusedOp>(op->getParentOp()))
    IndexChecker(*this, nullptr).check(extract);
  // Any other loop nest is refused later.
  auto loopNest = dyn_cast<linalg::LinalgOp>(op);
  if (!loopNest || getKind(op) == OpKind::None)
    return;
  IndexChecker checker(*this, loopNest);
  checker.checkMaps();
  for (auto inner : loopNest.getBlock()->getOps<tensor::ExtractOp>())
    checker.check(inner);
}
