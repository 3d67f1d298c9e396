//===- Elementwise.cpp - Scalar ops, applied to runs ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/RocqToBlock/Elementwise.h"

#include "Conversion/BlockToTile/Expansions.h"
#include "Conversion/RocqToBlock/Gather.h"
#include "Dialect/Rocq/Transforms/Combiner.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace rocq;

using Values = KernelBuilder::Values;

/// An index is an i64 in a kernel.
static Type getKernelElement(Builder &builder, Type type) {
  Type element = getElementTypeOrSelf(type);
  return element.isIndex() ? builder.getI64Type() : element;
}

Values rocq::applyElementwise(LaunchBuilder &k, Operation *op,
                              ValueRange operands) {
  int64_t length = 0;
  for (Value operand : operands)
    length = std::max(length, getLength(operand));
  Values runs = llvm::map_to_vector(
      operands, [&](Value operand) { return broadcast(k, operand, length); });
  auto types = llvm::map_to_vector(op->getResultTypes(), [&](Type type) {
    return getVectorOrScalar(getKernelElement(k, type), length);
  });

  if (isa<arith::IndexCastOp, arith::IndexCastUIOp>(op)) {
    Int source = k.wrap(runs[0]);
    unsigned width = getElementTypeOrSelf(types[0]).getIntOrFloatBitWidth();
    if (isa<arith::IndexCastOp>(op) && width > source.getWidth())
      return {arith::ExtSIOp::create(k, types[0], runs[0])};
    return {resize(source, width).get(k)};
  }
  if (Value expanded = expandElementwise(k, op, runs))
    return {expanded};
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

Reduction rocq::getReduction(LaunchBuilder &k, linalg::LinalgOp op) {
  Reduction reduction;
  SmallVector<Operation *> combiners;
  for (unsigned index : llvm::seq(op->getNumResults())) {
    combiners.push_back(getCombiner(op, index));
    reduction.neutral.push_back(
        arith::ConstantOp::create(k, getNeutral(combiners.back())));
  }
  reduction.combine = [&k, combiners](ValueRange a, ValueRange b) {
    Values combined;
    for (auto [combiner, lhs, rhs] : llvm::zip(combiners, a, b))
      combined.push_back(combine(k, combiner, lhs, rhs));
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
