//===- Assertions.cpp - cf.assert as rocq's own checks --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/Rocq/Transforms/Assertions.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace rocq;
using enum arith::CmpIPredicate;
using enum Requirements::Relation;

constexpr int maxDepth = 8;

/// Exporters compare sizes as i64.
static Value skipCasts(Value number) {
  while (auto cast = number.getDefiningOp<arith::IndexCastOp>()) {
    if (cast.getType().isInteger() && !cast.getType().isInteger(64))
      break;
    number = cast.getIn();
  }
  return number;
}

static AffineExpr getSize(const Shapes &shapes, Value number,
                          int depth = maxDepth) {
  number = skipCasts(number);
  if (std::optional<int64_t> constant = getConstantIntValue(number))
    return llvm::isInt<48>(*constant)
               ? getAffineConstantExpr(*constant, number.getContext())
               : AffineExpr();
  if (number.getType().isIndex())
    return shapes.getSize(number);
  Operation *op = number.getDefiningOp();
  if (depth == 0 || !number.getType().isInteger(64) ||
      !isa_and_present<arith::AddIOp, arith::SubIOp, arith::MulIOp>(op))
    return {};
  AffineExpr a = getSize(shapes, op->getOperand(0), depth - 1),
             b = getSize(shapes, op->getOperand(1), depth - 1);
  return a && b ? getIndexFormula(op, {a, b}) : AffineExpr();
}

static LogicalResult require(cf::AssertOp op, Value condition,
                             const Shapes &shapes, Requirements &requirements,
                             int depth = maxDepth) {
  if (matchPattern(condition, m_One()))
    return success();
  if (auto both = condition.getDefiningOp<arith::AndIOp>(); both && depth > 0)
    return success(
        succeeded(
            require(op, both.getLhs(), shapes, requirements, depth - 1)) &&
        succeeded(require(op, both.getRhs(), shapes, requirements, depth - 1)));
  auto comparison = condition.getDefiningOp<arith::CmpIOp>();
  AffineExpr a =
      comparison ? getSize(shapes, comparison.getLhs()) : AffineExpr();
  AffineExpr b =
      comparison ? getSize(shapes, comparison.getRhs()) : AffineExpr();
  if (!a || !b)
    return failure();
  auto add = [&](Requirements::Relation relation, AffineExpr bound) {
    requirements.add(op, "its condition to hold (" + op.getMsg() + ")", a,
                     relation, bound);
    return success();
  };
  switch (comparison.getPredicate()) {
  case eq:
    return add(Equal, b);
  case sle:
    return add(AtMost, b);
  case slt:
    return add(AtMost, b - 1);
  case sge:
    return add(AtLeast, b);
  case sgt:
    return add(AtLeast, b + 1);
  case ne:
    return b == 0 && isa<AffineSymbolExpr>(a) ? add(AtLeast, b + 1) : failure();
  default:
    return failure();
  }
}

/// Whether it says that an index of a `tensor.extract` beside it is in bounds.
static bool guardsExtract(cf::AssertOp op, const Shapes &shapes) {
  auto comparison = op.getArg().getDefiningOp<arith::CmpIOp>();
  AffineExpr bound =
      comparison ? getSize(shapes, comparison.getRhs()) : AffineExpr();
  if (!bound)
    return false;
  for (auto extract : op->getBlock()->getOps<tensor::ExtractOp>())
    for (auto [axis, index] : llvm::enumerate(extract.getIndices()))
      if (skipCasts(index) == skipCasts(comparison.getLhs()) &&
          (comparison.getPredicate() == sge
               ? bound == 0
               : comparison.getPredicate() == slt &&
                     bound == shapes.getDim(extract.getTensor(), int(axis))))
        return true;
  return false;
}

LogicalResult rocq::replaceAssertion(cf::AssertOp op, const Shapes &shapes,
                                     Requirements &requirements) {
  bool isInBody = !isa<func::FuncOp>(op->getParentOp());
  if (!(isInBody && guardsExtract(op, shapes)) &&
      failed(require(op, op.getArg(), shapes, requirements)))
    return failure();
  op.erase();
  return success();
}
