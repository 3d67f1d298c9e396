//===- Argmax.cpp - A reduction that also finds an index ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Exporters write argmax as one reduction that carries a value and an index:
//
//     %wins = arith.cmpf ogt, %x, %best
//     linalg.yield (arith.maximumf %x, %best), (arith.select %wins, %i, %index)
//
// That depends on the order of its terms. The best value and the first place
// that holds it do not, and give the same results.
//
//===----------------------------------------------------------------------===//

#include "Dialect/Rocq/Transforms/Argmax.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace rocq;
using namespace mlir::arith;

namespace {
/// What a comparison asks of the new element, against the best so far.
struct Order {
  /// The reduction that finds the best. That of floats passes over NaNs.
  AtomicRMWKind best;
  bool isStrict;
};

class ArgmaxBuilder : ImplicitLocOpBuilder {
public:
  ArgmaxBuilder(OpBuilder &builder, linalg::GenericOp op)
      : ImplicitLocOpBuilder(op.getLoc(), builder), op(op) {}

  bool match();
  SmallVector<Value> build();

private:
  using Term = function_ref<Value(Value element, Value position, Value ofRow)>;
  Value reduce(AtomicRMWKind kind, Value start, Value ofRows, Term term);
  Value findFirst(bool isLast, Value ofRows, Term isWanted);
  Value isEqual(Value a, Value b);

  linalg::GenericOp op;
  /// The numbers of the results.
  unsigned value = 0, index = 1;
  Order order{};
  /// The ops of the body that compare, and that give the index.
  Operation *comparison = nullptr, *indexCast = nullptr;
  unsigned loop = 0;
  /// Whether the value becomes NaN with the first NaN, which then freezes the
  /// index.
  bool keepsNan = false;
  /// Whether the comparison also chooses the value.
  bool selectsValue = false;
};
} // namespace

/// With the new element on the left, unless `isSwapped`.
static std::optional<Order> getOrder(Operation *comparison, bool isSwapped) {
  using enum AtomicRMWKind;
  StringRef predicate = TypeSwitch<Operation *, StringRef>(comparison)
                            .Case<CmpFOp, CmpIOp>([](auto op) {
                              return stringifyEnum(op.getPredicate());
                            })
                            .Default(StringRef());
  // Such as "ogt": a kind of number, a direction, and whether it is strict.
  bool isFloat = isa<CmpFOp>(comparison);
  if (predicate.size() != 3 || !StringRef("gl").contains(predicate[1]) ||
      (isFloat && predicate[0] != 'o'))
    return std::nullopt;
  bool isMax = (predicate[1] == 'g') != isSwapped;
  return Order{isFloat               ? (isMax ? maxnumf : minnumf)
               : predicate[0] == 's' ? (isMax ? maxs : mins)
                                     : (isMax ? maxu : minu),
               predicate[2] == 't'};
}

static std::optional<AtomicRMWKind> getKindOf(Operation *combiner) {
  using enum AtomicRMWKind;
  return TypeSwitch<Operation *, std::optional<AtomicRMWKind>>(combiner)
      .Case<MaximumFOp, MaxNumFOp>([](Operation *) { return maxnumf; })
      .Case<MinimumFOp, MinNumFOp>([](Operation *) { return minnumf; })
      .Case([](MaxSIOp) { return maxs; })
      .Case([](MinSIOp) { return mins; })
      .Case([](MaxUIOp) { return maxu; })
      .Case([](MinUIOp) { return minu; })
      .Default(std::nullopt);
}

bool ArgmaxBuilder::match() {
  if (!op.hasPureTensorSemantics() || op.getNumDpsInputs() != 1 ||
      op.getNumDpsInits() != 2 || op.getNumReductionLoops() != 1 ||
      !op.getIndexingMapsArray()[0].isPermutation() ||
      op.getIndexingMapsArray()[1] != op.getIndexingMapsArray()[2])
    return false;
  Block &body = *op.getBlock();
  auto getYielded = [&](unsigned result) {
    return body.back().getOperand(result);
  };
  auto getTakenIndex = [&](unsigned result) {
    auto select = getYielded(result).getDefiningOp<SelectOp>();
    return select && select.getFalseValue() == body.getArgument(1 + result)
               ? select.getTrueValue().getDefiningOp<IndexCastOp>()
               : nullptr;
  };
  if (!getTakenIndex(index))
    std::swap(value, index);
  indexCast = getTakenIndex(index);
  auto counter = indexCast
                     ? indexCast->getOperand(0).getDefiningOp<linalg::IndexOp>()
                     : nullptr;
  if (!counter || op.getIteratorTypesArray()[counter.getDim()] !=
                      utils::IteratorType::reduction)
    return false;
  loop = counter.getDim();

  Value element = body.getArgument(0), best = body.getArgument(1 + value);
  auto takesBoth = [&](Operation *user) {
    return user && user->getNumOperands() == 2 &&
           llvm::is_contained(user->getOperands(), element) &&
           llvm::is_contained(user->getOperands(), best);
  };
  Value wins = getYielded(index).getDefiningOp<SelectOp>().getCondition();
  comparison = wins.getDefiningOp();
  std::optional<Order> found =
      takesBoth(comparison)
          ? getOrder(comparison, comparison->getOperand(0) == best)
          : std::nullopt;
  Operation *combiner = getYielded(value).getDefiningOp();
  if (!found || !combiner)
    return false;
  order = *found;
  keepsNan = isa<MaximumFOp, MinimumFOp>(combiner);
  selectsValue = isa<SelectOp>(combiner);
  if (selectsValue)
    return llvm::equal(combiner->getOperands(), ArrayRef{wins, element, best});
  return takesBoth(combiner) && getKindOf(combiner) == order.best;
}

/// Each term may use its row's element of `ofRows`.
Value ArgmaxBuilder::reduce(AtomicRMWKind kind, Value start, Value ofRows,
                            Term term) {
  auto reduction = linalg::GenericOp::create(
      *this, start.getType(), ValueRange{op.getInputs()[0], ofRows}, start,
      op.getIndexingMapsArray(), op.getIteratorTypesArray(),
      [&](OpBuilder &body, Location, ValueRange numbers) {
        InsertionGuard guard(*this);
        restoreInsertionPoint(body.saveInsertionPoint());
        Value position = IndexCastOp::create(
            *this, getI32Type(), linalg::IndexOp::create(*this, loop));
        Value next = term(numbers[0], position, numbers[1]);
        linalg::YieldOp::create(
            *this, getReductionOp(kind, *this, getLoc(), next, numbers[2]));
      });
  return reduction.getResult(0);
}

/// A row that has no such element gets the largest i32, or for `isLast` -1.
Value ArgmaxBuilder::findFirst(bool isLast, Value ofRows, Term isWanted) {
  Value none = ConstantIntOp::create(*this, isLast ? -1 : INT32_MAX, 32);
  Value empty = tensor::EmptyOp::create(
      *this, tensor::getMixedSizes(*this, getLoc(), ofRows), getI32Type());
  return reduce(isLast ? AtomicRMWKind::maxs : AtomicRMWKind::mins,
                linalg::FillOp::create(*this, none, empty).getResult(0), ofRows,
                [&](Value element, Value position, Value ofRow) -> Value {
                  return SelectOp::create(*this,
                                          isWanted(element, position, ofRow),
                                          position, none);
                });
}

Value ArgmaxBuilder::isEqual(Value a, Value b) {
  if (isa<FloatType>(getElementTypeOrSelf(a)))
    return CmpFOp::create(*this, CmpFPredicate::OEQ, a, b);
  return CmpIOp::create(*this, CmpIPredicate::eq, a, b);
}

static bool mayHoldNan(Value tensor) {
  auto fill = tensor.getDefiningOp<linalg::FillOp>();
  APFloat splat(0.0);
  return isa<FloatType>(getElementTypeOrSelf(tensor)) &&
         (!matchPattern(fill ? fill.value() : tensor,
                        m_ConstantFloat(&splat)) ||
          splat.isNaN());
}

SmallVector<Value> ArgmaxBuilder::build() {
  Value start = op.getOutputs()[value], startIndex = op.getOutputs()[index];
  auto keep = [](Value element, Value, Value) { return element; };
  Value best = reduce(order.best, start, start, keep), result = best;
  if (keepsNan) {
    Value end = findFirst(/*isLast=*/false, start, [&](Value x, Value, Value) {
      return CmpFOp::create(*this, CmpFPredicate::UNO, x, x).getResult();
    });
    bool isMax = order.best == AtomicRMWKind::maxnumf;
    result = reduce(isMax ? AtomicRMWKind::maximumf : AtomicRMWKind::minimumf,
                    start, start, keep);
    // Later elements become NaN, which neither wins nor equals the best.
    auto input = cast<RankedTensorType>(op.getInputs()[0].getType());
    SmallVector<AffineMap> maps = op.getIndexingMapsArray();
    maps.back() = maps.front();
    auto cut = linalg::GenericOp::create(
        *this, input, ValueRange{op.getInputs()[0], end}, op.getInputs()[0],
        maps, SmallVector(op.getNumLoops(), utils::IteratorType::parallel),
        [&](OpBuilder &body, Location location, ValueRange numbers) {
          ImplicitLocOpBuilder b(location, body);
          Value position = IndexCastOp::create(
              b, getI32Type(), linalg::IndexOp::create(b, loop));
          Value nan = ConstantOp::create(
              b, getFloatAttr(input.getElementType(), std::nan("")));
          Value isBefore =
              CmpIOp::create(b, CmpIPredicate::slt, position, numbers[1]);
          linalg::YieldOp::create(
              b, SelectOp::create(b, isBefore, numbers[0], nan).getResult());
        });
    op.getInputsMutable().assign(cut.getResult(0));
    best = reduce(order.best, start, start, keep);
  }
  Value found =
      findFirst(!order.isStrict, best, [&](Value element, Value, Value ofRow) {
        return isEqual(element, ofRow);
      });

  // Nothing beats a start of NaN. A select keeps it for good, but `maxnumf`
  // takes the first number in its place, which a later one can beat.
  SmallVector<Value> inputs = {best, start, found, startIndex};
  Value winsLater;
  if (!keepsNan && mayHoldNan(start)) {
    Value isNan = CmpFOp::create(*this, CmpFPredicate::UNO, start, start);
    if (selectsValue) {
      result = SelectOp::create(*this, isNan, start, best);
    } else {
      Value first =
          findFirst(/*isLast=*/false, start,
                    [&](Value x, Value, Value) { return isEqual(x, x); });
      winsLater = AndIOp::create(
          *this, isNan,
          CmpIOp::create(*this, CmpIPredicate::sgt, found, first));
      inputs.push_back(winsLater);
    }
  }

  // The index that it starts from stays unless some element wins.
  auto choose = linalg::MapOp::create(
      *this, inputs, startIndex,
      [&](OpBuilder &body, Location location, ValueRange numbers) {
        ImplicitLocOpBuilder b(location, body);
        Block &original = *op.getBlock();
        IRMapping mapping;
        mapping.map(original.getArgument(0), numbers[0]);
        mapping.map(original.getArgument(1 + value), numbers[1]);
        Value exists = CmpIOp::create(b, CmpIPredicate::ult, numbers[2],
                                      ConstantIntOp::create(b, INT32_MAX, 32));
        Value wins = AndIOp::create(
            b, exists, b.clone(*comparison, mapping)->getResult(0));
        if (winsLater)
          wins = OrIOp::create(b, wins, numbers[4]);
        Value position =
            convertScalarToDtype(b, location, numbers[2], numbers[3].getType(),
                                 /*isUnsignedCast=*/false);
        linalg::YieldOp::create(
            b, SelectOp::create(b, wins, position, numbers[3]).getResult());
      });
  SmallVector<Value> results(2, result);
  results[index] = choose->getResult(0);
  return results;
}

FailureOr<SmallVector<Value>> rocq::decomposeArgmax(OpBuilder &builder,
                                                    linalg::GenericOp op) {
  ArgmaxBuilder argmax(builder, op);
  if (!argmax.match())
    return failure();
  return argmax.build();
}
