//===- Elementwise.cpp - Scalar ops, applied to runs ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/RocqToTile/Elementwise.h"

#include "Conversion/RocqToTile/Gather.h"
#include "Dialect/Tile/Utils/Real.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace rocq;

using Values = KernelBuilder::Values;

static int64_t getLength(ValueRange values) {
  for (Type type : values.getTypes())
    if (auto vector = dyn_cast<VectorType>(type))
      return vector.getNumElements();
  return 0;
}

static Type getRunType(Type element, int64_t length) {
  return length ? VectorType::get(length, element) : element;
}

/// An index is an i64 in a kernel.
static Type getKernelElement(Builder &builder, Type type) {
  Type element = getElementTypeOrSelf(type);
  return element.isIndex() ? builder.getI64Type() : element;
}

Values rocq::applyElementwise(KernelBuilder &k, Operation *op,
                              ValueRange operands) {
  int64_t length = getLength(operands);
  Values runs = llvm::map_to_vector(
      operands, [&](Value operand) { return broadcast(k, operand, length); });
  auto types = llvm::map_to_vector(op->getResultTypes(), [&](Type type) {
    return getRunType(getKernelElement(k, type), length);
  });

  if (isa<arith::IndexCastOp, arith::IndexCastUIOp>(op)) {
    Int source = k.wrap(runs[0]);
    unsigned width = getElementTypeOrSelf(types[0]).getIntOrFloatBitWidth();
    if (isa<arith::IndexCastOp>(op) && width > source.getWidth())
      return {arith::ExtSIOp::create(k, types[0], runs[0])};
    return {resize(source, width).get(k)};
  }
  // Masked lanes hold zeros, and dividing by those would be undefined.
  if (isa<arith::DivSIOp, arith::DivUIOp, arith::RemSIOp, arith::RemUIOp,
          arith::CeilDivSIOp, arith::CeilDivUIOp, arith::FloorDivSIOp>(op))
    runs[1] = max(k.wrap(runs[1]), 1).get(k);
  return k
      .OpBuilder::create(op->getLoc(), op->getName().getIdentifier(), runs,
                         types, op->getAttrs())
      ->getResults();
}

//===----------------------------------------------------------------------===//
// Reductions
//===----------------------------------------------------------------------===//

Operation *rocq::getCombiner(linalg::LinalgOp op, unsigned index) {
  Value sum = op.getRegionOutputArgs()[index];
  Value next = op.getBlock()->getTerminator()->getOperand(index);
  Operation *combiner = next.getDefiningOp();
  if (!sum.hasOneUse() || !next.hasOneUse() || combiner != *sum.user_begin() ||
      !isa<arith::AddFOp, arith::MulFOp, arith::MaximumFOp, arith::MinimumFOp,
           arith::MaxNumFOp, arith::MinNumFOp, arith::AddIOp, arith::MulIOp,
           arith::MaxSIOp, arith::MinSIOp, arith::MaxUIOp, arith::MinUIOp,
           arith::AndIOp, arith::OrIOp, arith::XOrIOp>(combiner))
    return nullptr;
  return combiner;
}

Reduction rocq::getReduction(KernelBuilder &k, linalg::LinalgOp op) {
  Reduction reduction;
  SmallVector<Operation *> combiners;
  for (unsigned index : llvm::seq(op->getNumResults())) {
    combiners.push_back(getCombiner(op, index));
    Value neutral = arith::ConstantOp::create(
        k, *arith::getNeutralElement(combiners.back()));
    if (neutral.getType().isF16() || neutral.getType().isBF16())
      neutral = Real(k, neutral).get(k);
    reduction.neutral.push_back(neutral);
  }
  reduction.combine = [&k, combiners](ValueRange a, ValueRange b) {
    Values combined;
    // Flags such as `nsw` speak of the program's own order, and are dropped.
    for (auto [combiner, lhs, rhs] : llvm::zip(combiners, a, b))
      combined.push_back(
          k.OpBuilder::create(combiner->getLoc(),
                              combiner->getName().getIdentifier(), {lhs, rhs},
                              lhs.getType())
              ->getResult(0));
    return combined;
  };
  return reduction;
}

//===----------------------------------------------------------------------===//
// Numbers
//===----------------------------------------------------------------------===//

Value NumberEmitter::get(Value number) {
  if (Value value = known.lookup(number))
    return value;
  if (number.getType().isIndex())
    if (AffineExpr size = k.getProgram().getShapes().getSize(number))
      return known[number] = k.i64(k.size(size));

  Operation *op = number.getDefiningOp();
  Values operands, results;
  for (Value operand : op->getOperands())
    if (!isTensor(operand.getType()))
      operands.push_back(get(operand));
  auto getIndices = [&] {
    return llvm::map_to_vector(operands,
                               [&](Value index) { return k.wrap(index); });
  };

  if (auto extract = dyn_cast<tensor::ExtractOp>(op)) {
    results = {loadElements(k, extract.getTensor(), getIndices())};
  } else if (auto apply = dyn_cast<affine::AffineApplyOp>(op)) {
    AffineMap map = apply.getAffineMap();
    Shape symbols;
    for (unsigned symbol : llvm::seq(map.getNumSymbols()))
      symbols.push_back(k.getAffineDimExpr(map.getNumDims() + symbol));
    results = {k.i64(k.evaluate(map.getResult(0).replaceSymbols(symbols),
                                getIndices(), 64))};
  } else if (isa<arith::ConstantOp>(op)) {
    results = k.clone(*op)->getResults();
  } else {
    results = applyElementwise(k, op, operands);
  }
  for (auto [result, value] : llvm::zip(op->getResults(), results))
    known[result] = value;
  return known[number];
}

bool rocq::isSupportedElement(Type type) {
  if (type.isSignlessInteger())
    return llvm::is_contained({1u, 8u, 16u, 32u, 64u},
                              type.getIntOrFloatBitWidth());
  return isa<Float16Type, BFloat16Type, Float32Type, Float64Type>(type);
}

static bool isArithmetic(Operation *op) {
  return isa<arith::ArithDialect, math::MathDialect>(op->getDialect()) &&
         op->hasTrait<OpTrait::Elementwise>() &&
         !isa<arith::ScalingExtFOp, arith::ScalingTruncFOp>(op);
}

namespace {

class NumberVerifier {
public:
  explicit NumberVerifier(const Shapes &shapes) : shapes(shapes) {}

  LogicalResult verifyOperands(Operation *op, int depth = 0);
  LogicalResult verify(Operation *op, int depth = 0);

private:
  /// Of a chain of scalar ops that feeds a group.
  static constexpr int maxDepth = 256;

  const Shapes &shapes;
  llvm::DenseSet<Operation *> checked;
};

} // namespace

LogicalResult NumberVerifier::verifyOperands(Operation *op, int depth) {
  for (Value operand : op->getOperands()) {
    Operation *source = operand.getDefiningOp();
    bool isSize = operand.getType().isIndex() && shapes.getSize(operand);
    if (source && !isTensor(operand.getType()) && !isSize &&
        failed(verify(source, depth + 1)))
      return failure();
  }
  return success();
}

LogicalResult NumberVerifier::verify(Operation *op, int depth) {
  if (!checked.insert(op).second)
    return success();
  if (depth > maxDepth)
    return op->emitOpError("cannot be compiled: it ends a chain of more than ")
           << maxDepth << " scalar ops";
  if (!isArithmetic(op) && !isa<arith::ConstantOp, linalg::IndexOp,
                                tensor::ExtractOp, affine::AffineApplyOp>(op))
    return op->emitOpError("cannot be compiled into a kernel");
  for (Type type : op->getResultTypes())
    if (!type.isIndex() && !isSupportedElement(type))
      return op->emitOpError("cannot be compiled for the type ") << type;
  return verifyOperands(op, depth);
}

LogicalResult rocq::verifyNumbers(FusedOp group, const Shapes &shapes) {
  NumberVerifier verifier(shapes);
  for (Operation &op : group.getBody()->without_terminator()) {
    if (op.hasTrait<OpTrait::Elementwise>() && !isArithmetic(&op))
      return op.emitOpError("cannot be compiled into a kernel");
    if (failed(verifier.verifyOperands(&op)))
      return failure();
    auto structured = dyn_cast<linalg::LinalgOp>(op);
    if (!structured)
      continue;
    for (Operation &inner : *structured.getBlock()) {
      bool isSize = inner.getNumResults() == 1 &&
                    inner.getResult(0).getType().isIndex() &&
                    shapes.getSize(inner.getResult(0));
      if (isa<linalg::YieldOp>(inner)
              ? failed(verifier.verifyOperands(&inner))
              : !isSize && failed(verifier.verify(&inner)))
        return failure();
    }
    if (structured.getNumReductionLoops() == 0)
      continue;
    for (unsigned index : llvm::seq(op.getNumResults()))
      if (!getCombiner(structured, index))
        return op.emitOpError("cannot be compiled: result ")
               << index << " is not reduced by one add, multiply, minimum, "
               << "maximum or bitwise op";
  }
  return success();
}
