//===- SplitReductions.cpp - Long reductions, in stages -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A workgroup computes whole results of a reduction, so a few results leave the
// device idle. The reduction loops are cut in two: the outer ones become
// parallel loops of a first stage, and a second stage folds what that gives.
//
//   14336x4096    14336 rows of 4096,  then 14336
//   1048576       256 chunks of 4096,  then 256
//   1000003       244 chunks of 4096,  then 244, starting from the last 579
//
//===----------------------------------------------------------------------===//

#include "Dialect/Rocq/Transforms/Combiner.h"
#include "Dialect/Rocq/Transforms/Fusion.h"
#include "rocq/Dialect/Rocq/Transforms/Passes.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/Support/CheckedArithmetic.h"

#include <numeric>

using namespace mlir;
using namespace rocq;

using linalg::LinalgOp;
using utils::IteratorType;
using Values = SmallVector<Value>;

// None of these depends on the device, and so neither does where a sum is cut.

/// So many results keep a device busy as they are.
constexpr int64_t manyResults = 128;
/// One workgroup folds so many terms in about the time of another launch.
constexpr int64_t manyTerms = 1 << 16;
/// The same where the results are dynamic, and so may be many.
constexpr int64_t manyTermsOfDynamicResults = 1 << 18;
/// The terms of a partial result: the usual count, and the least that leaves
/// little to the second stage.
constexpr int64_t usualChunk = 4096, leastChunk = 1024;
/// Rows of this length are read in wide accesses, which a chunk of several
/// would lose.
constexpr int64_t leastRow = 8;

namespace {

/// The reduction loops before `loop` become parallel. With a `chunk`, `loop`
/// itself is split in two, of which the outer is parallel too.
struct Cut {
  unsigned loop;
  int64_t chunk = 0;
  /// Of each partial result.
  int64_t terms = 0;
};

class Splitter {
public:
  explicit Splitter(LinalgOp op)
      : op(op), b(op.getLoc(), op), inputs(op.getDpsInputs()) {
    for (unsigned index : llvm::seq(op->getNumResults()))
      combiners.push_back(getCombiner(op, index));
  }

  void run(Cut cut);

private:
  OpFoldResult apply(AffineExpr formula, OpFoldResult size) {
    return affine::makeComposedFoldedAffineApply(b, b.getLoc(), formula, size);
  }
  Value convert(Value value, Type element);
  Values getNeutrals(ArrayRef<OpFoldResult> shape);
  Values sliceInputs(unsigned loop, OpFoldResult first, OpFoldResult size);
  Values reduceInner(Values operands, ArrayRef<OpFoldResult> sizes, Cut cut,
                     OpFoldResult first);
  Values reduceOuter(Values partials, ValueRange inits, bool maySplit);

  LinalgOp op;
  ImplicitLocOpBuilder b;
  Values inputs;
  SmallVector<Operation *> combiners;
  /// Second stages that may be long enough to split in turn.
  SmallVector<LinalgOp> unsplit;
};

} // namespace

/// The iterations of the loops of one kind; nothing if that is dynamic.
static std::optional<int64_t> countIterations(LinalgOp op, IteratorType kind) {
  int64_t count = 1;
  for (auto [size, iterator] :
       llvm::zip(op.getStaticLoopRanges(), op.getIteratorTypesArray())) {
    if (iterator != kind)
      continue;
    if (ShapedType::isDynamic(size))
      return std::nullopt;
    count = llvm::checkedMul(count, size).value_or(INT64_MAX);
  }
  return count;
}

static bool leavesDeviceIdle(LinalgOp op) {
  if (llvm::is_contained(op.getStaticLoopRanges(), 0))
    return false;
  std::optional<int64_t> results = countIterations(op, IteratorType::parallel);
  std::optional<int64_t> terms = countIterations(op, IteratorType::reduction);
  if (!results || isBatchInvariant(op))
    return terms >= manyTermsOfDynamicResults;
  return *results < manyResults && terms.value_or(manyTerms) >= manyTerms;
}

/// Whether each axis that `loop` runs along has no other index.
static bool isSliceable(LinalgOp op, unsigned loop) {
  for (AffineMap map : op.getIndexingMapsArray())
    for (AffineExpr index : map.getResults())
      if (index.isFunctionOfDim(loop) && !isa<AffineDimExpr>(index))
        return false;
  return true;
}

static std::optional<Cut> chooseCut(LinalgOp op) {
  if (getKind(op) != OpKind::Reduction || !leavesDeviceIdle(op) ||
      !llvm::all_of(llvm::seq(op->getNumResults()),
                    [&](unsigned index) { return getCombiner(op, index); }))
    return std::nullopt;
  SmallVector<unsigned> loops;
  op.getReductionDims(loops);
  SmallVector<int64_t> sizes = op.getStaticLoopRanges();

  int64_t inner = 1;
  for (unsigned loop : llvm::reverse(loops)) {
    int64_t size = sizes[loop];
    if (ShapedType::isStatic(size) && size < manyTerms / inner) {
      inner *= size;
      continue;
    }
    if (inner >= leastRow)
      return Cut{.loop = loop + 1, .terms = inner};
    if (!isSliceable(op, loop))
      return loop == loops.front() ? std::nullopt : std::optional(Cut{loop});
    // A chunk that divides the loop saves the launch for what is left over.
    int64_t chunk = usualChunk;
    if (ShapedType::isStatic(size) && size % leastChunk == 0)
      chunk = std::gcd(size, chunk);
    return Cut{loop, chunk, chunk * inner};
  }
  return std::nullopt;
}

static void split(LinalgOp op) {
  if (std::optional<Cut> cut = chooseCut(op))
    Splitter(op).run(*cut);
}

/// Copies the elementwise ops that only `op` uses. Two kernels can then each
/// compute their part of these, where they would otherwise go through memory.
static IRMapping copyProducers(OpBuilder &builder, Operation *op) {
  SetVector<Operation *> ops;
  ops.insert(op);
  SmallVector<Operation *> pending = {op};
  while (!pending.empty() && ops.size() < Fusion::maxOps) {
    for (Value operand : pending.pop_back_val()->getOperands()) {
      Operation *producer = operand.getDefiningOp();
      auto isInside = [&](Operation *user) {
        return ops.contains(user) || isa<tensor::DimOp>(user);
      };
      if (producer && getKind(producer) == OpKind::Map &&
          llvm::all_of(producer->getUsers(), isInside) && ops.insert(producer))
        pending.push_back(producer);
    }
  }
  IRMapping copies;
  for (Operation *producer : llvm::reverse(ops.getArrayRef().drop_front()))
    builder.clone(*producer, copies);
  return copies;
}

/// Widens or rounds a float, or a tensor of them.
Value Splitter::convert(Value value, Type element) {
  Type source = getElementTypeOrSelf(value), type = element;
  if (source == element)
    return value;
  if (auto tensor = dyn_cast<ShapedType>(value.getType()))
    type = tensor.clone(element);
  if (source.getIntOrFloatBitWidth() < element.getIntOrFloatBitWidth())
    return arith::ExtFOp::create(b, type, value);
  return arith::TruncFOp::create(b, type, value);
}

Values Splitter::getNeutrals(ArrayRef<OpFoldResult> shape) {
  return llvm::map_to_vector(combiners, [&](Operation *combiner) -> Value {
    Value neutral = arith::ConstantOp::create(b, getNeutral(combiner));
    Value empty = tensor::EmptyOp::create(b, shape, neutral.getType());
    return linalg::FillOp::create(b, neutral, empty).getResult(0);
  });
}

/// The inputs, for `size` iterations of `loop` from `first` on.
Values Splitter::sliceInputs(unsigned loop, OpFoldResult first,
                             OpFoldResult size) {
  IRMapping copies = copyProducers(b, op);
  Values slices;
  for (auto [input, map] : llvm::zip(inputs, op.getIndexingMapsArray())) {
    slices.push_back(copies.lookupOrDefault(input));
    if (!map.isFunctionOfDim(loop))
      continue;
    SmallVector<OpFoldResult> sizes =
        tensor::getMixedSizes(b, b.getLoc(), input);
    SmallVector<OpFoldResult> offsets(sizes.size(), b.getIndexAttr(0)),
        strides(sizes.size(), b.getIndexAttr(1));
    for (auto [axis, index] : llvm::enumerate(map.getResults()))
      if (index.isFunctionOfDim(loop))
        std::tie(offsets[axis], sizes[axis]) = std::pair(first, size);
    slices.back() = tensor::ExtractSliceOp::create(b, slices.back(), offsets,
                                                   sizes, strides);
  }
  return slices;
}

/// The first stage. Its results have the axes of `op`'s, and then those of the
/// loops that have become parallel. In the body, `cut.loop` counts from
/// `first`.
Values Splitter::reduceInner(Values operands, ArrayRef<OpFoldResult> sizes,
                             Cut cut, OpFoldResult first) {
  SmallVector<IteratorType> iterators = op.getIteratorTypesArray();
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  SmallVector<AffineExpr> written(maps.back().getResults());
  SmallVector<OpFoldResult> shape =
      tensor::getMixedSizes(b, b.getLoc(), op.getDpsInits().front());
  maps.truncate(operands.size());
  for (unsigned loop : llvm::seq(cut.loop)) {
    if (iterators[loop] != IteratorType::reduction)
      continue;
    iterators[loop] = IteratorType::parallel;
    written.push_back(b.getAffineDimExpr(loop));
    shape.push_back(sizes[loop]);
  }

  // The chunks are one more loop, the last.
  unsigned chunks = iterators.size();
  AffineExpr within = b.getAffineDimExpr(cut.loop), position = within;
  if (cut.chunk) {
    iterators.push_back(IteratorType::parallel);
    written.push_back(b.getAffineDimExpr(chunks));
    shape.push_back(
        apply(b.getAffineDimExpr(0).floorDiv(cut.chunk), sizes[cut.loop]));
    position = written.back() * cut.chunk + within;
    for (AffineMap &map : maps)
      map = map.replace(within, position, iterators.size(), 0);
    // Only its shape matters, which bounds the loops.
    SmallVector<OpFoldResult> bounds(sizes);
    bounds[cut.loop] = b.getIndexAttr(cut.chunk);
    operands.push_back(tensor::EmptyOp::create(b, bounds, b.getI8Type()));
    maps.push_back(b.getMultiDimIdentityMap(chunks + 1).dropResult(chunks));
  }
  maps.append(combiners.size(),
              AffineMap::get(iterators.size(), 0, written, b.getContext()));

  auto buildBody = [&](OpBuilder &, Location, ValueRange arguments) {
    IRMapping mapping;
    mapping.map(op.getRegionInputArgs(), arguments.take_front(inputs.size()));
    for (Operation &inner : op.getBlock()->without_terminator()) {
      if (llvm::is_contained(combiners, &inner))
        continue;
      Operation *copy = b.clone(inner, mapping);
      auto index = dyn_cast<linalg::IndexOp>(inner);
      if (!index || index.getDim() != cut.loop)
        continue;
      Value start = cut.chunk
                        ? arith::MulIOp::create(
                              b, linalg::IndexOp::create(b, chunks),
                              arith::ConstantIndexOp::create(b, cut.chunk))
                        : getValueOrCreateConstantIndexOp(b, b.getLoc(), first);
      Value counter = arith::AddIOp::create(b, start, copy->getResult(0));
      mapping.map(index.getResult(), counter);
    }
    Values next;
    for (auto [index, combiner, sum] :
         llvm::enumerate(combiners, arguments.take_back(combiners.size()))) {
      Value term = mapping.lookupOrDefault(getTerm(op, index));
      next.push_back(combine(b, combiner, sum, convert(term, sum.getType())));
    }
    linalg::YieldOp::create(b, next);
  };
  Values inits = getNeutrals(shape);
  return linalg::GenericOp::create(b, TypeRange(ValueRange(inits)), operands,
                                   inits, maps, iterators, buildBody)
      .getResults();
}

/// The second stage.
Values Splitter::reduceOuter(Values partials, ValueRange inits, bool maySplit) {
  int64_t rank = op.getRank(op.getDpsInitOperand(0));
  int64_t partialRank = cast<ShapedType>(partials.front().getType()).getRank();
  if (partialRank > rank + 1) {
    SmallVector<ReassociationIndices> groups;
    for (int64_t axis : llvm::seq(rank))
      groups.push_back({axis});
    groups.emplace_back(llvm::to_vector(llvm::seq(rank, partialRank)));
    for (Value &partial : partials)
      partial = tensor::CollapseShapeOp::create(b, partial, groups);
  }

  unsigned loops = std::min(partialRank, rank + 1);
  AffineMap each = b.getMultiDimIdentityMap(loops);
  SmallVector<AffineMap> maps(partials.size(), each);
  maps.append(inits.size(), each.getSliceMap(0, rank));
  SmallVector<IteratorType> iterators(rank, IteratorType::parallel);
  iterators.resize(loops, IteratorType::reduction);
  auto buildBody = [&](OpBuilder &, Location, ValueRange arguments) {
    Values next;
    for (auto [combiner, term, sum] :
         llvm::zip(combiners, arguments, arguments.drop_front(partials.size())))
      next.push_back(combine(b, combiner, sum, term));
    linalg::YieldOp::create(b, next);
  };
  auto stage = linalg::GenericOp::create(b, TypeRange(inits), partials, inits,
                                         maps, iterators, buildBody);
  if (maySplit || countIterations(stage, IteratorType::reduction))
    unsplit.push_back(stage);
  return stage.getResults();
}

void Splitter::run(Cut cut) {
  SmallVector<OpFoldResult> sizes;
  for (unsigned loop : llvm::seq(op.getNumLoops())) {
    Value operand;
    unsigned axis;
    (void)op.mapIterationSpaceDimToOperandDim(loop, operand, axis);
    sizes.push_back(tensor::getMixedSize(b, b.getLoc(), operand, axis));
  }
  Values totals = llvm::map_to_vector(op.getDpsInits(), [&](Value init) {
    return convert(init, getAccumulatorType(getElementTypeOrSelf(init)));
  });

  OpFoldResult zero = b.getIndexAttr(0);
  if (cut.chunk) {
    AffineExpr size = b.getAffineDimExpr(0);
    OpFoldResult rest = apply(size % cut.chunk, sizes[cut.loop]);
    if (!isZeroInteger(rest)) {
      OpFoldResult first =
          apply(size.floorDiv(cut.chunk) * cut.chunk, sizes[cut.loop]);
      Values slices = sliceInputs(cut.loop, first, rest);
      totals =
          reduceOuter(reduceInner(slices, sizes, {cut.loop}, first), totals,
                      /*maySplit=*/false);
    }
  }
  totals = reduceOuter(reduceInner(inputs, sizes, cut, zero), totals,
                       /*maySplit=*/cut.terms < leastChunk);
  for (auto [result, total] : llvm::zip(op->getResults(), totals))
    result.replaceAllUsesWith(convert(total, getElementTypeOrSelf(result)));
  op->erase();
  llvm::for_each(unsplit, split);
}

namespace rocq {
#define GEN_PASS_DEF_SPLITREDUCTIONSPASS
#include "rocq/Dialect/Rocq/Transforms/Passes.h.inc"

namespace {
struct SplitReductions : impl::SplitReductionsPassBase<SplitReductions> {
  void runOnOperation() override {
    for (auto function : getOperation().getOps<func::FuncOp>())
      for (LinalgOp op : llvm::to_vector(function.getOps<LinalgOp>()))
        split(op);
  }
};
} // namespace
} // namespace rocq
