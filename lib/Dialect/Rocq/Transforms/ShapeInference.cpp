//===- ShapeInference.cpp - Derives sizes from the arguments' -------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/Rocq/Transforms/Shapes.h"

#include "rocq/Dialect/Rocq/IR/AttentionOps.h"
#include "rocq/Dialect/Rocq/IR/CollectiveOps.h"
#include "rocq/Dialect/Rocq/IR/RoutingOps.h"
#include "rocq/Dialect/Rocq/IR/ScatterOps.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace rocq;

namespace rocq {

/// Gives each dynamic dimension of an argument a symbol, and replaces a symbol
/// when an op needs it to equal something else. The runtime then checks it.
class ShapeInference {
public:
  ShapeInference(MLIRContext *context, Shapes::EqualityHandler handler)
      : context(context), handler(handler) {
    known.context = context;
  }

  FailureOr<Shapes> run(func::FuncOp function);

private:
  AffineExpr resolve(AffineExpr size) const {
    return getProduct(size.replace(replaced), context);
  }
  bool tryUnify(AffineExpr a, AffineExpr b);
  LogicalResult unify(Operation *op, AffineExpr a, AffineExpr b,
                      const Twine &need);
  /// `need` is followed by the axis.
  LogicalResult unifyAxes(Operation *op, ArrayRef<AffineExpr> a,
                          ArrayRef<AffineExpr> b, const Twine &need);
  /// Null entries of `shape` are unknown, and must be static in the type.
  LogicalResult define(Value tensor, Shape shape);
  Shape getSizes(ArrayRef<OpFoldResult> sizes) const {
    return llvm::map_to_vector<4>(
        sizes, [&](OpFoldResult size) { return known.getSize(size); });
  }

  AffineExpr inferIndex(Operation *op);
  LogicalResult infer(Operation *op);
  LogicalResult inferSame(Operation *op);
  LogicalResult infer(linalg::LinalgOp op);
  LogicalResult infer(MatmulOpInterface op);
  LogicalResult infer(CollectiveOpInterface op);
  LogicalResult infer(AttentionOpInterface op);
  LogicalResult infer(ScatterOp op);
  LogicalResult infer(TopKOp op);
  LogicalResult infer(SortByExpertOp op);
  LogicalResult infer(tensor::InsertSliceOp op);
  LogicalResult infer(func::ReturnOp op);
  LogicalResult infer(AssembleOp op);
  LogicalResult infer(tensor::ExpandShapeOp op);

  MLIRContext *context;
  /// If there is one, the shapes are given before any symbol is replaced.
  Shapes::EqualityHandler handler;
  Shapes known;
  llvm::DenseMap<AffineExpr, AffineExpr> replaced;
};

} // namespace rocq

bool ShapeInference::tryUnify(AffineExpr a, AffineExpr b) {
  a = resolve(a);
  b = resolve(b);
  if (a == b)
    return true;
  auto x = dyn_cast<AffineBinaryOpExpr>(a), y = dyn_cast<AffineBinaryOpExpr>(b);
  if (a.getKind() == AffineExprKind::Mul && b.getKind() == a.getKind() &&
      x.getRHS() == y.getRHS() && getConstant(x.getRHS()))
    return tryUnify(x.getLHS(), y.getLHS());
  auto symbol = dyn_cast<AffineSymbolExpr>(a);
  if (auto other = dyn_cast<AffineSymbolExpr>(b);
      other && (!symbol || other.getPosition() > symbol.getPosition())) {
    symbol = other;
    b = a;
  }
  if (!symbol || b.isFunctionOfSymbol(symbol.getPosition()))
    return false;
  auto staysShort = [&](AffineExpr size) {
    return isShort(size.replace(symbol, b));
  };
  if (!isShort(b) ||
      !llvm::all_of(llvm::make_second_range(replaced), staysShort))
    return false;
  for (auto &entry : replaced)
    entry.second = entry.second.replace(symbol, b);
  replaced[symbol] = b;
  return true;
}

LogicalResult ShapeInference::unify(Operation *op, AffineExpr a, AffineExpr b,
                                    const Twine &need) {
  if (!tryUnify(a, b))
    return op->emitOpError(llvm::formatv(
        "needs the sizes {0} and {1} to be equal, which does not follow from "
        "the arguments' shapes",
        resolve(a), resolve(b)));
  if (handler && a != b)
    handler(op, a, b, need);
  return success();
}

LogicalResult ShapeInference::unifyAxes(Operation *op, ArrayRef<AffineExpr> a,
                                        ArrayRef<AffineExpr> b,
                                        const Twine &need) {
  for (size_t axis : llvm::seq(std::min(a.size(), b.size())))
    if (failed(unify(op, a[axis], b[axis], need + Twine(axis))))
      return failure();
  return success();
}

LogicalResult ShapeInference::define(Value tensor, Shape shape) {
  Operation *op = tensor.getDefiningOp();
  ArrayRef<int64_t> sizes = getShapeOf(tensor.getType());
  shape.resize(sizes.size());
  for (auto [axis, size] : llvm::enumerate(sizes)) {
    if (ShapedType::isStatic(size)) {
      AffineExpr constant = getAffineConstantExpr(size, context);
      if (shape[axis] &&
          failed(unify(op, shape[axis], constant,
                       "the size in its result's type on axis " + Twine(axis))))
        return failure();
      shape[axis] = constant;
    } else if (!shape[axis] || !isShort(shape[axis])) {
      return op->emitOpError("cannot be compiled: dimension ")
             << axis << " of its result does not follow from the arguments' "
             << "shapes";
    }
  }
  known.shapes[tensor] = std::move(shape);
  return success();
}

AffineExpr ShapeInference::inferIndex(Operation *op) {
  if (auto dim = dyn_cast<tensor::DimOp>(op)) {
    Shape shape = known.getShape(dim.getSource());
    int64_t axis = dim.getConstantIndex().value_or(-1);
    return axis >= 0 && axis < std::ssize(shape) ? shape[axis] : AffineExpr();
  }
  Shape operands;
  for (Value operand : op->getOperands())
    if (!operands.emplace_back(known.getSize(operand)))
      return {};
  return getIndexFormula(op, operands);
}

LogicalResult ShapeInference::inferSame(Operation *op) {
  Shape shape;
  for (Value operand : op->getOperands()) {
    if (!isTensor(operand.getType()))
      continue;
    if (shape.empty())
      shape = known.getShape(operand);
    if (failed(unifyAxes(op, shape, known.getShape(operand),
                         "operands that agree on axis ")))
      return failure();
  }
  for (Value result : op->getResults())
    if (isTensor(result.getType()) && failed(define(result, shape)))
      return failure();
  return success();
}

LogicalResult ShapeInference::infer(linalg::LinalgOp op) {
  Shape loops(op.getNumLoops());
  for (OpOperand &operand : op->getOpOperands()) {
    if (!isTensor(operand.get().getType()))
      continue;
    for (auto [index, size] :
         llvm::zip(op.getMatchingIndexingMap(&operand).getResults(),
                   known.getShape(operand.get()))) {
      auto loop = dyn_cast<AffineDimExpr>(index);
      if (!loop)
        continue;
      AffineExpr &trips = loops[loop.getPosition()];
      if (!trips)
        trips = size;
      if (failed(unify(op, trips, size,
                       "operands that agree on loop " +
                           Twine(loop.getPosition()))))
        return failure();
    }
  }
  for (auto [result, init] : llvm::zip(op->getResults(), op.getDpsInits()))
    if (isTensor(result.getType()) &&
        failed(define(result, known.getShape(init))))
      return failure();
  return success();
}

LogicalResult ShapeInference::infer(MatmulOpInterface op) {
  Shape lhs = known.getShape(op.getLhs()), rhs = known.getShape(op.getRhs());
  if (rhs.size() == 3) {
    Value batched = op.getRowCounts() ? op.getRowCounts() : op.getLhs();
    if (failed(unify(op, known.getDim(batched, 0), rhs.front(),
                     "weights for each batch or expert")))
      return failure();
  }
  lhs.back() = rhs.end()[-2];
  if (Value indices = op.getRowIndices())
    lhs.front() = known.getDim(indices, 0);
  return define(op->getResult(0), lhs);
}

LogicalResult ShapeInference::infer(CollectiveOpInterface op) {
  Shape shape = known.getShape(op.getInput());
  if (isa<ReduceScatterOp>(op))
    shape.front() = shape.front().ceilDiv(op.getCollective().ranks);
  if (isa<AllGatherOp>(op))
    shape.front() = shape.front() * op.getCollective().ranks;
  return define(op->getResult(0), shape);
}

LogicalResult ShapeInference::infer(AttentionOpInterface op) {
  Shape query = known.getShape(op.getQuery()),
        key = known.getShape(op.getKey()),
        value = known.getShape(op.getValue());
  if (auto paged = dyn_cast<PagedAttentionOp>(*op)) {
    AffineExpr sequences = known.getDim(paged.getLengths(), 0);
    if (failed(unify(op, key[0], value[0], "caches with as many pages")) ||
        failed(unify(op, known.getDim(paged.getBlockTable(), 0), sequences,
                     "a row of the block table for each length")) ||
        failed(unify(op, known.getDim(paged.getQueryStarts(), 0), sequences + 1,
                     "one more start than there are lengths")))
      return failure();
  } else if (failed(unify(op, query[0], key[0],
                          "a query and a key with the same batch size")) ||
             failed(unify(op, key[0], value[0],
                          "a key and a value with the same batch size")) ||
             failed(
                 unify(op, key[1], value[1],
                       "a key and a value with the same number of tokens"))) {
    return failure();
  }
  query.pop_back();
  return success(succeeded(define(op.getOutput(), query)) &&
                 (!op.getLse() || succeeded(define(op.getLse(), query))));
}

LogicalResult ShapeInference::infer(ScatterOp op) {
  Shape shape = known.getShape(op.getSources().front());
  for (Value other : llvm::concat<Value>(op.getSources(), op.getIndices()))
    if (failed(unifyAxes(op, shape, known.getShape(other),
                         "sources and indices that agree on axis ")))
      return failure();
  for (auto [result, destination] :
       llvm::zip(op.getResults(), op.getDestinations()))
    if (failed(define(result, known.getShape(destination))))
      return failure();
  return success();
}

LogicalResult ShapeInference::infer(TopKOp op) {
  AffineExpr rows = known.getDim(op.getInput(), 0);
  if (op.getKeys() && failed(unify(op, rows, known.getDim(op.getKeys(), 0),
                                   "as many rows of keys as of values")))
    return failure();
  return success(succeeded(define(op.getValues(), {rows})) &&
                 succeeded(define(op.getIndices(), {rows})));
}

LogicalResult ShapeInference::infer(SortByExpertOp op) {
  Shape choices = known.getShape(op.getChoices());
  if (op.getWeights() &&
      failed(unify(op, choices.front(), known.getDim(op.getWeights(), 0),
                   "a weight for each choice")))
    return failure();
  for (Value result : op.getResults())
    if (failed(define(result, result == op.getCounts() ? Shape()
                              : result == op.getPlaces()
                                  ? choices
                                  : Shape{getProduct(choices, context)})))
      return failure();
  return success();
}

LogicalResult ShapeInference::infer(tensor::InsertSliceOp op) {
  Shape source = known.getShape(op.getSource());
  llvm::SmallBitVector dropped = op.getDroppedDims();
  const AffineExpr *next = source.begin();
  for (auto [axis, size] : llvm::enumerate(getSizes(op.getMixedSizes()))) {
    if (dropped[axis])
      continue;
    if (!size)
      return op.emitOpError("cannot be compiled: its size on axis ")
             << axis << " does not follow from the arguments' shapes";
    if (failed(unify(op, *next++, size,
                     "a source of its size on axis " + Twine(axis))))
      return failure();
  }
  return define(op, known.getShape(op.getDest()));
}

LogicalResult ShapeInference::infer(func::ReturnOp op) {
  for (BlockArgument argument : op.getParentOp().getArguments())
    if (std::optional<unsigned> result = getTiedResult(argument);
        result &&
        failed(unifyAxes(op, known.getShape(argument),
                         known.getShape(op.getOperand(*result)),
                         "a tied result with its argument's size on axis ")))
      return failure();
  return success();
}

LogicalResult ShapeInference::infer(AssembleOp op) {
  QuantizedType type = op.getType();
  Shape shape = known.getShape(op.getParts().front());
  // A dynamic row is as long as its bytes allow.
  AffineExpr bytes = std::exchange(shape.back(), AffineExpr());
  bool isDynamic = ShapedType::isDynamic(type.getShape().back());
  if (isDynamic)
    shape.back() = (bytes * 8).floorDiv(type.getFormat().getBits()) *
                   (type.isSparse() ? 2 : 1);
  if (failed(define(op, shape)))
    return failure();
  for (auto [part, value] : llvm::zip(type.getStorageParts(), op.getParts())) {
    Shape expected = getPartShape(type, known.getShape(op), part);
    if (!(isDynamic && part == StoragePart::Data) &&
        failed(unifyAxes(op, known.getShape(value), expected,
                         getName(part) + " to suit its shape on axis ")))
      return failure();
  }
  return success();
}

LogicalResult ShapeInference::infer(tensor::ExpandShapeOp op) {
  Shape shape = getSizes(op.getMixedOutputShape());
  ArrayRef<int64_t> sizes = op.getResultType().getShape();
  for (auto [axes, whole] :
       llvm::zip(op.getReassociationIndices(), known.getShape(op.getSrc()))) {
    Shape fixed, open;
    int64_t lastOpen = 0;
    for (int64_t axis : axes) {
      bool isDynamic = ShapedType::isDynamic(sizes[axis]);
      (isDynamic ? open : fixed).push_back(shape[axis]);
      lastOpen = isDynamic ? axis : lastOpen;
    }
    AffineExpr divisor = getProduct(fixed, context);
    bool areKnown = !llvm::is_contained(open, AffineExpr());
    if (areKnown && tryUnify(whole, getProduct(open, context) * divisor))
      continue;
    // The one dynamic size is the quotient, however the program spells it.
    if (open.size() == 1 && divisor != 0)
      shape[lastOpen] = whole.floorDiv(divisor);
    else if (areKnown)
      return unify(op, getProduct(open, context) * divisor, whole,
                   "to keep the number of elements");
  }
  return define(op, shape);
}

LogicalResult ShapeInference::infer(Operation *op) {
  if (op->getNumResults() == 1 && op->getResult(0).getType().isIndex()) {
    if (AffineExpr size = inferIndex(op); size && isShort(size))
      known.shapes[op->getResult(0)] = {size};
    return success();
  }
  auto defineEach = [&](function_ref<Shape(unsigned)> getShape) {
    for (OpResult result : op->getResults())
      if (isTensor(result.getType()) &&
          failed(define(result, getShape(result.getResultNumber()))))
        return failure();
    return success();
  };
  // Values that come from the regions of other ops have no known shape.
  if (llvm::any_of(op->getOperands(), [&](Value operand) {
        return isa<TensorType, QuantizedType>(operand.getType()) &&
               !known.shapes.contains(operand);
      }))
    return op->emitOpError("cannot be compiled: an operand has no known shape");

  return llvm::TypeSwitch<Operation *, LogicalResult>(op)
      .Case<linalg::LinalgOp, MatmulOpInterface, CollectiveOpInterface,
            AttentionOpInterface, ScatterOp, TopKOp, SortByExpertOp, AssembleOp,
            tensor::ExpandShapeOp, tensor::InsertSliceOp, func::ReturnOp>(
          [&](auto typed) { return infer(typed); })
      .Case([&](QuantizeOp quantize) {
        return define(quantize, known.getShape(quantize.getInput()));
      })
      .Case<DequantizeOp, SparsifyOp, HadamardOp, tensor::CastOp>(
          [&](Operation *) { return inferSame(op); })
      .Case([&](GatherRowsOp gather) {
        return define(gather, {known.getDim(gather.getIndices(), 0),
                               known.getDim(gather.getTable(), 1)});
      })
      .Case([&](tensor::ScatterOp scatter) {
        return define(scatter, known.getShape(scatter.getDest()));
      })
      .Case<tensor::EmptyOp>([&](tensor::EmptyOp empty) {
        return define(empty, getSizes(empty.getMixedSizes()));
      })
      .Case([&](tensor::SplatOp splat) {
        return define(
            splat, getSizes(getMixedValues(splat.getType().getShape(),
                                           splat.getDynamicSizes(), context)));
      })
      .Case([&](tensor::ExtractSliceOp slice) {
        Shape shape;
        llvm::SmallBitVector dropped = slice.getDroppedDims();
        for (auto [axis, size] :
             llvm::enumerate(getSizes(slice.getMixedSizes())))
          if (!dropped[axis])
            shape.push_back(size);
        return define(slice, shape);
      })
      .Case([&](tensor::CollapseShapeOp collapse) {
        Shape source = known.getShape(collapse.getSrc()), shape;
        for (ArrayRef<int64_t> axes : collapse.getReassociationIndices())
          shape.push_back(getProduct(
              ArrayRef(source).slice(axes.front(), axes.size()), context));
        return define(collapse, shape);
      })
      .Case([&](DisassembleOp view) {
        QuantizedType type = view.getInput().getType();
        return defineEach([&](unsigned part) {
          return getPartShape(type, known.getShape(view.getInput()),
                              type.getStorageParts()[part]);
        });
      })
      .Case([&](FusedOp fusion) {
        return defineEach([&](unsigned result) {
          return known.getShape(fusion.getYield().getOperand(result));
        });
      })
      .Default([&](Operation *) {
        if (op->hasTrait<OpTrait::Elementwise>() ||
            op->hasTrait<OpTrait::SameOperandsAndResultType>())
          return inferSame(op);
        return defineEach([](unsigned) { return Shape(); });
      });
}

FailureOr<Shapes> ShapeInference::run(func::FuncOp function) {
  // Inference multiplies sizes, so they are bounded first.
  for (Value tensor : getTensors(function))
    if (failed(verifySize(tensor.getLoc(), tensor.getType(),
                          getShapeOf(tensor.getType()))))
      return failure();

  unsigned symbols = 0;
  for (BlockArgument argument : function.getArguments()) {
    if (!isTensor(argument.getType()))
      continue;
    Shape &shape = known.shapes[argument];
    for (int64_t size : getShapeOf(argument.getType()))
      shape.push_back(ShapedType::isDynamic(size)
                          ? getAffineSymbolExpr(symbols++, context)
                          : getAffineConstantExpr(size, context));
  }
  if (function.getBody()
          .walk([&](Operation *op) { return WalkResult(infer(op)); })
          .wasInterrupted())
    return failure();
  if (handler)
    return std::move(known);

  // The symbols that are left get consecutive numbers.
  Shape renumbered;
  unsigned left = 0;
  for (unsigned symbol = 0; symbol < symbols; ++symbol) {
    renumbered.push_back(getAffineSymbolExpr(left, context));
    left += !replaced.contains(getAffineSymbolExpr(symbol, context));
  }
  for (auto &entry : known.shapes)
    for (AffineExpr &size : entry.second)
      size = resolve(size).replaceSymbols(renumbered);
  // What a type leaves open may have turned out to be a constant.
  for (Value tensor : getTensors(function)) {
    auto sizes =
        llvm::map_to_vector(known.getShape(tensor), [](AffineExpr size) {
          return getConstant(size).value_or(ShapedType::kDynamic);
        });
    if (failed(verifySize(tensor.getLoc(), tensor.getType(), sizes)))
      return failure();
  }
  return std::move(known);
}

FailureOr<Shapes> Shapes::infer(func::FuncOp function) {
  return ShapeInference(function.getContext(), nullptr).run(function);
}

FailureOr<Shapes> Shapes::inferApart(func::FuncOp function,
                                     EqualityHandler handler) {
  return ShapeInference(function.getContext(), handler).run(function);
}
