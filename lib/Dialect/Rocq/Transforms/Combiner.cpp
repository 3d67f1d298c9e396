//===- Combiner.cpp - The op that a reduction folds with ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/Rocq/Transforms/Combiner.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;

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

Value rocq::getTerm(linalg::LinalgOp op, unsigned index) {
  Operation *combiner = getCombiner(op, index);
  return combiner->getOperand(combiner->getOperand(0) ==
                              op.getRegionOutputArgs()[index]);
}

Type rocq::getAccumulatorType(Type element) {
  return element.isF16() || element.isBF16()
             ? Float32Type::get(element.getContext())
             : element;
}

TypedAttr rocq::getNeutral(Operation *combiner) {
  TypedAttr neutral = *arith::getNeutralElement(combiner);
  Type type = getAccumulatorType(neutral.getType());
  if (type == neutral.getType())
    return neutral;
  return FloatAttr::get(type, cast<FloatAttr>(neutral).getValueAsDouble());
}

Value rocq::combine(OpBuilder &builder, Operation *combiner, Value lhs,
                    Value rhs) {
  // Flags such as `nsw` speak of the program's own order, and are dropped.
  return builder
      .create(combiner->getLoc(), combiner->getName().getIdentifier(),
              {lhs, rhs}, lhs.getType())
      ->getResult(0);
}
