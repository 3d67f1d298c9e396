//===- Contraction.cpp - A sum of products as a matmul --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/LinalgToRocq/Contraction.h"
#include "Conversion/LinalgToRocq/Operand.h"
#include "rocq/Dialect/Rocq/IR/RocqOps.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace rocq;
using namespace rocq::import;

/// Matching takes a step for each position along K.
constexpr int64_t maxK = 1 << 20;

static AffineMap getWritten(linalg::LinalgOp op) {
  return op.getMatchingIndexingMap(op.getDpsInitOperand(0));
}

/// The loop of each axis of the result.
static SmallVector<unsigned> getResultLoops(linalg::LinalgOp op) {
  return llvm::map_to_vector(getWritten(op).getResults(), [](AffineExpr axis) {
    return cast<AffineDimExpr>(axis).getPosition();
  });
}

std::optional<Contraction> Contraction::match(linalg::LinalgOp op) {
  if (!op.hasPureTensorSemantics() || op.getNumDpsInits() != 1 ||
      op.getNumReductionLoops() == 0 ||
      !getWritten(op).isProjectedPermutation() ||
      llvm::any_of(op.getIndexingMapsArray(),
                   [](AffineMap map) { return map.getNumSymbols() != 0; }))
    return std::nullopt;
  BlockArgument sum = op.getRegionOutputArgs().front();
  Operation *addition =
      op.getBlock()->getTerminator()->getOperand(0).getDefiningOp();
  if (!isa_and_present<arith::AddFOp, arith::AddIOp>(addition) ||
      !sum.hasOneUse() || *sum.user_begin() != addition)
    return std::nullopt;
  Value product = addition->getOperand(addition->getOperand(0) == sum);
  if (auto widening = product.getDefiningOp<arith::ExtFOp>())
    product = widening.getIn();
  if (!isa_and_present<arith::MulFOp, arith::MulIOp>(product.getDefiningOp()) ||
      !product.getType().isIntOrFloat() ||
      product.getType().getIntOrFloatBitWidth() < 16)
    return std::nullopt;
  return Contraction(op, Term(op, product));
}

Contraction::Contraction(linalg::LinalgOp op, Term product)
    : op(op), product(std::move(product)) {
  SmallVector<int64_t> sizes = op.getStaticLoopRanges();
  for (unsigned loop : getResultLoops(op)) {
    bool first = this->product[0].variesWith(loop),
         second = this->product[1].variesWith(loop);
    if (sizes[loop] == 1 || !(first || second))
      neither.push_back(loop);
    else if (first && second)
      shared.push_back(loop);
    else
      own[second].push_back(loop);
  }
}

bool Contraction::hasCodes() const {
  return Formula::match(product[0]) || Formula::match(product[1]);
}

bool Contraction::isMatmul() const {
  return !own[0].empty() && !own[1].empty();
}

bool Contraction::hasColumns() const {
  SmallVector<unsigned> axes = getResultLoops(op);
  return isMatmul() ||
         (!axes.empty() && llvm::any_of(own, [&](ArrayRef<unsigned> loops) {
           return llvm::is_contained(loops, axes.back());
         }));
}

static bool startsAtZero(linalg::LinalgOp op) {
  TypedAttr start = Term(op, op.getRegionOutputArgs().front()).getSplat();
  return start && (matchPattern(start, m_AnyZeroFloat()) ||
                   matchPattern(start, m_Zero()));
}

/// Whether nothing is done with these integers but to make floats of them.
static bool becomesFloat(Value integers) {
  return llvm::all_of(integers.getUses(), [](OpOperand &use) {
    Operation *user = use.getOwner();
    if (isa<linalg::YieldOp>(user))
      return cast<linalg::LinalgOp>(user->getParentOp())
                     .getNumReductionLoops() == 0 &&
             becomesFloat(
                 user->getParentOp()->getResult(use.getOperandNumber()));
    if (isa<arith::TruncIOp>(user))
      return getElementTypeOrSelf(user->getResult(0)).isInteger(32) &&
             becomesFloat(user->getResult(0));
    if (auto structured = dyn_cast<linalg::LinalgOp>(user))
      return structured.isDpsInput(&use) &&
             becomesFloat(structured.getMatchingBlockArgument(&use));
    if (isa<tensor::ExpandShapeOp, tensor::CollapseShapeOp, tensor::CastOp,
            arith::ExtSIOp>(user))
      return becomesFloat(user->getResult(0));
    return isa<tensor::DimOp>(user) ||
           (isa<arith::SIToFPOp>(user) &&
            !getElementTypeOrSelf(user->getResult(0)).isF64());
  });
}

llvm::Error Contraction::checkTypes() {
  auto type = cast<RankedTensorType>(op->getResult(0).getType());
  Type element = type.getElementType();
  if (type.getRank() != op.getNumParallelLoops() || type.getEncoding())
    return llvm::createStringError(
        "the result is not a plain tensor with an axis for each parallel loop; "
        "give it those");
  if (!isa<Float32Type, Float16Type, BFloat16Type>(element) &&
      !element.isInteger(32) && !element.isInteger(64))
    return llvm::createStringError(
        "no matrix instruction gives its sums; add in f32, f16, bf16 or i32");
  double k = 1;
  for (auto [kind, size] :
       llvm::zip(op.getIteratorTypesArray(), op.getStaticLoopRanges()))
    if (kind == utils::IteratorType::reduction &&
        (size < 1 || (k *= double(size)) > maxK))
      return llvm::createStringError(
          "K must be static, and at most %lld; fix its size", (long long)maxK);
  if (!element.isInteger())
    return llvm::Error::success();

  // A matmul gives its sums as f32.
  double largest = k;
  for (unsigned factor : {0, 1}) {
    ConstantIntRanges range = product[factor].getRange();
    largest *= std::max(-range.smin().signedRoundToDouble(),
                        range.smax().signedRoundToDouble());
  }
  if (largest > 0x1p24 &&
      !(largest < 0x1p31 && startsAtZero(op) && becomesFloat(op->getResult(0))))
    return llvm::createStringError(
        "f32 would round its integer sums; start them at zero, and "
        "convert them to floats before any other use");
  return llvm::Error::success();
}

/// From the matmul's axes to those of the contraction's result.
static Value arrange(ImplicitLocOpBuilder &b, Value sums, const Side &left,
                     const Side &right) {
  linalg::LinalgOp op = left.contraction;
  auto type = cast<RankedTensorType>(op->getResult(0).getType())
                  .clone(getElementTypeOrSelf(sums));
  Side all{op, left.batch, left.rows};
  llvm::append_range(all.rows, right.rows);
  SmallVector<OpFoldResult> sizes = all.getSizes(b);
  SmallVector<int64_t> shape = all.getShape();
  SmallVector<unsigned> loops = all.batch;
  llvm::append_range(loops, all.rows);
  shape.resize(loops.size());
  sizes.resize(loops.size());

  // An axis that stands for no loop goes first.
  SmallVector<ReassociationIndices> joined, split;
  int64_t from = 0, to = 0;
  size_t counts[] = {left.batch.size(), left.rows.size(), right.rows.size()};
  for (size_t count : ArrayRef(counts).drop_front(left.batch.empty())) {
    if (count > 0)
      split.push_back(llvm::to_vector<2>(llvm::seq(to, to + int64_t(count))));
    if (joined.empty() || (count > 0 && split.size() > 1))
      joined.emplace_back();
    joined.back().push_back(from++);
    to += int64_t(count);
  }
  if (std::ssize(split) < from)
    sums = tensor::CollapseShapeOp::create(
        b, sums, ArrayRef(joined).take_front(split.size()));
  if (split.size() < loops.size())
    sums =
        tensor::ExpandShapeOp::create(b, type.clone(shape), sums, split, sizes);

  SmallVector<int64_t> order;
  for (unsigned loop : getResultLoops(op))
    order.push_back(llvm::find(loops, loop) - loops.begin());
  if (!isIdentityPermutation(order)) {
    Value empty = tensor::EmptyOp::create(b, applyPermutation(sizes, order),
                                          type.getElementType());
    sums = linalg::TransposeOp::create(b, sums, empty, order)->getResult(0);
  }
  return b.createOrFold<tensor::CastOp>(type, sums);
}

static llvm::Error describe(StringRef operand, llvm::Error error) {
  return llvm::createStringError("the " + operand +
                                 " operand has no format, as " +
                                 llvm::toString(std::move(error)));
}

static llvm::Expected<Operand> buildActivations(ImplicitLocOpBuilder &b,
                                                const Side &side,
                                                const Term &term,
                                                Type rounding) {
  std::optional<Formula> formula = Formula::match(term);
  if (!formula)
    return buildPlain(b, side, term, rounding);
  llvm::Expected<Operand> codes = buildQuantized(b, side, *formula);
  if (codes &&
      (codes->offsets || getFormatOf(codes->value.getType()).isReadOnly()))
    return llvm::createStringError("only weights may have such zero points or "
                                   "minimums; quantize it symmetrically");
  return codes;
}

llvm::Expected<Value> Contraction::buildWithWeights(unsigned weights,
                                                    Type rounding) {
  SmallVector<unsigned> rows, columns = own[weights];
  for (unsigned loop : getResultLoops(op))
    if (llvm::is_contained(own[1 - weights], loop) ||
        llvm::is_contained(neither, loop))
      rows.push_back(loop);
  Side left{op, shared, rows}, right{op, shared, columns};
  // A batch that shares its weights keeps its axis, and so its epilogue.
  if (shared.empty() && rows.size() > 1)
    left = {op, {rows.begin(), rows.end() - 1}, {rows.back()}};
  SmallVector<int64_t> shape = right.getShape();
  if (!llvm::all_of(ArrayRef(shape).drop_front(shared.size()),
                    [](int64_t size) { return size > 0; }))
    return llvm::createStringError("N must be static; fix its size");

  ImplicitLocOpBuilder b(op.getLoc(), op);
  Operand lhs, rhs;
  if (llvm::Error error =
          buildActivations(b, left, product[1 - weights], rounding)
              .moveInto(lhs))
    return describe("left", std::move(error));
  std::optional<Formula> formula = Formula::match(product[weights]);
  if (formula && !llvm::all_of(shared, [&](unsigned loop) {
        return formula->code.term.variesWith(loop);
      }))
    return llvm::createStringError("the scales of its weights change with the "
                                   "activations; apply them to the result");
  if (llvm::Error error =
          (formula ? buildQuantized(b, right, *formula)
                   : buildPlain(b, right, product[weights], /*rounding=*/{}))
              .moveInto(rhs))
    return describe("right", std::move(error));

  Type element = getElementTypeOrSelf(op->getResult(0));
  shape = llvm::to_vector(getShapeOf(lhs.value.getType()));
  shape.back() = getShapeOf(rhs.value.getType()).end()[-2];
  bool isWide = rhs.offsets || element.isInteger();
  Value sums = MatmulOp::create(
      b, RankedTensorType::get(shape, isWide ? b.getF32Type() : element),
      lhs.value, rhs.value);
  if (rhs.offsets)
    if (llvm::Error error =
            subtractOffsets(b, sums, lhs.value, rhs).moveInto(sums))
      return error;
  auto type = RankedTensorType::get(shape, element);
  if (element.isInteger())
    sums = arith::FPToSIOp::create(b, type, sums);
  else if (sums.getType() != type)
    sums = arith::TruncFOp::create(b, type, sums);
  sums = arrange(b, sums, left, right);

  if (startsAtZero(op))
    return sums;
  Value start = op.getDpsInits().front();
  return element.isInteger()
             ? arith::AddIOp::create(b, sums, start).getResult()
             : arith::AddFOp::create(b, sums, start).getResult();
}

llvm::Expected<Value> Contraction::build(Type rounding) {
  if (llvm::Error error = checkTypes())
    return error;
  // The weights are those of the result's last axis, unless only the other way
  // works.
  SmallVector<unsigned> axes = getResultLoops(op);
  unsigned weights = own[1].empty() && !own[0].empty() ? 0 : 1;
  if (!axes.empty()) {
    unsigned last = axes.back();
    if (product[0].variesWith(last) != product[1].variesWith(last))
      weights = product[1].variesWith(last);
  }
  llvm::Expected<Value> result = buildWithWeights(weights, rounding);
  if (result || own[1 - weights].empty() ||
      !Formula::match(product[1 - weights]))
    return result;
  std::optional<Value> swapped =
      llvm::expectedToOptional(buildWithWeights(1 - weights, rounding));
  if (!swapped)
    return result;
  llvm::consumeError(result.takeError());
  return *swapped;
}
