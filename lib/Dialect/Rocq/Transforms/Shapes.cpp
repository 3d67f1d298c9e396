//===- Shapes.cpp - The dimensions of all tensors -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/Rocq/Transforms/Shapes.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"

using namespace mlir;
using namespace rocq;

SmallVector<Value> rocq::getTensors(func::FuncOp function) {
  SmallVector<Value> values(function.getArguments());
  function.walk(
      [&](Operation *op) { llvm::append_range(values, op->getResults()); });
  llvm::erase_if(values,
                 [](Value value) { return !isTensor(value.getType()); });
  return values;
}

AffineExpr rocq::getIndexFormula(Operation *op, ArrayRef<AffineExpr> operands) {
  if (auto apply = dyn_cast<affine::AffineApplyOp>(op)) {
    AffineMap map = apply.getAffineMap();
    return map.getResult(0).replaceDimsAndSymbols(
        operands.take_front(map.getNumDims()),
        operands.drop_front(map.getNumDims()));
  }
  if (operands.size() != 2)
    return {};
  AffineExpr a = operands[0], b = operands[1];
  if (isa<arith::AddIOp>(op))
    return a + b;
  if (isa<arith::SubIOp>(op))
    return a - b;
  if (isa<arith::MulIOp>(op))
    return a * b;
  if (getConstant(b).value_or(0) <= 0)
    return {};
  if (isa<arith::DivUIOp, arith::DivSIOp, arith::FloorDivSIOp>(op))
    return a.floorDiv(b);
  if (isa<arith::CeilDivUIOp, arith::CeilDivSIOp>(op))
    return a.ceilDiv(b);
  return {};
}

Shape Shapes::getShape(Value tensor) const { return shapes.lookup(tensor); }

AffineExpr Shapes::getDim(Value tensor, int axis) const {
  const Shape &shape = shapes.at(tensor);
  return shape[axis < 0 ? shape.size() + axis : axis];
}

AffineExpr Shapes::getSize(OpFoldResult index) const {
  if (std::optional<int64_t> constant = getConstantIntValue(index))
    return getAffineConstantExpr(*constant, context);
  auto value = cast<Value>(index);
  auto found = shapes.find(value);
  if (!value.getType().isIndex() || found == shapes.end())
    return {};
  return found->second.front();
}

std::optional<unsigned> rocq::getTiedResult(BlockArgument argument) {
  auto function = cast<func::FuncOp>(argument.getOwner()->getParentOp());
  auto result = function.getArgAttrOfType<IntegerAttr>(
      argument.getArgNumber(), RocqDialect::tiedAttrName);
  return result ? std::optional<unsigned>(result.getValue().getZExtValue())
                : std::nullopt;
}
