//===- Untangle.cpp - Cuts the uses that carry no data --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/Rocq/Transforms/Untangle.h"

#include "Dialect/Rocq/Transforms/Fusion.h"
#include "rocq/Dialect/Rocq/IR/CheckOps.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace rocq;

namespace {

/// Builds sizes and empty tensors at the top of a function, from its arguments.
class SizeBuilder : public ImplicitLocOpBuilder {
public:
  SizeBuilder(func::FuncOp function, const Shapes &shapes);

  /// Both return null if a size is that of no tensor that `tensor.dim` takes.
  Value getIndex(AffineExpr size);
  Value getEmptyLike(Value tensor);

private:
  const Shapes &shapes;
  llvm::DenseMap<AffineExpr, std::pair<Value, int64_t>> sources;
  llvm::DenseMap<AffineExpr, Value> indices;
};

} // namespace

SizeBuilder::SizeBuilder(func::FuncOp function, const Shapes &shapes)
    : ImplicitLocOpBuilder(function.getLoc(), &function.front().front()),
      shapes(shapes) {
  for (Value argument : function.getArguments()) {
    Shape shape = shapes.getShape(argument);
    // A quantized tensor's data has all its sizes but the last.
    if (isa<QuantizedType>(argument.getType()))
      shape.pop_back();
    for (auto [axis, size] : llvm::enumerate(shape))
      sources.try_emplace(size, argument, axis);
  }
}

Value SizeBuilder::getIndex(AffineExpr size) {
  if (Value known = indices.lookup(size))
    return known;
  if (std::optional<int64_t> constant = getConstant(size))
    return indices[size] = arith::ConstantIndexOp::create(*this, *constant);
  if (auto binary = dyn_cast<AffineBinaryOpExpr>(size)) {
    Value lhs = getIndex(binary.getLHS()), rhs = getIndex(binary.getRHS());
    if (!lhs || !rhs)
      return {};
    AffineExpr right =
        getConstant(binary.getRHS()) ? binary.getRHS() : getAffineSymbolExpr(1);
    AffineExpr step =
        getAffineBinaryOpExpr(size.getKind(), getAffineSymbolExpr(0), right);
    return indices[size] = affine::AffineApplyOp::create(
               *this, AffineMap::get(0, 2, step), ValueRange{lhs, rhs});
  }
  auto [tensor, axis] = sources.lookup(size);
  if (!tensor)
    return {};
  if (isa<QuantizedType>(tensor.getType()))
    tensor = DisassembleOp::create(*this, tensor).getResult(0);
  return indices[size] = tensor::DimOp::create(*this, tensor, axis);
}

Value SizeBuilder::getEmptyLike(Value tensor) {
  auto type = cast<RankedTensorType>(tensor.getType());
  SmallVector<Value> sizes;
  for (auto [axis, size] : llvm::enumerate(shapes.getShape(tensor)))
    if (type.isDynamicDim(axis) && !sizes.emplace_back(getIndex(size)))
      return {};
  return tensor::EmptyOp::create(*this, type, sizes);
}

/// The one number that fills `tensor`, if that is plain to see.
static Value getSplat(ImplicitLocOpBuilder &top, Value tensor) {
  if (SplatElementsAttr splat; matchPattern(tensor, m_Constant(&splat)) &&
                               splat.getElementType().isIntOrFloat())
    return arith::ConstantOp::create(top, splat.getSplatValue<TypedAttr>());
  if (auto splat = tensor.getDefiningOp<tensor::SplatOp>())
    return splat.getInput();
  if (auto fill = tensor.getDefiningOp<linalg::FillOp>())
    return fill.value();
  return {};
}

void rocq::untangle(func::FuncOp function, const Shapes &shapes) {
  Block &body = function.front();
  SmallVector<Operation *> ops(llvm::make_pointer_range(body));
  SmallVector<tensor::DimOp> dims;
  body.walk([&](tensor::DimOp dim) { dims.push_back(dim); });
  SizeBuilder top(function, shapes);

  for (tensor::DimOp dim : dims)
    if (AffineExpr size = shapes.getSize(dim.getResult()))
      if (Value index = top.getIndex(size))
        dim.replaceAllUsesWith(index);

  for (Operation *op : ops) {
    if (getKind(op) == OpKind::None && !isa<CheckOp>(op) &&
        !op->hasTrait<OpTrait::IsTerminator>())
      continue;
    for (OpOperand &operand : op->getOpOperands()) {
      Value tensor = operand.get();
      if (!isa<RankedTensorType>(tensor.getType()) ||
          tensor.getDefiningOp<tensor::EmptyOp>())
        continue;
      bool isRead = readsElements(operand);
      Value splat = isRead ? getSplat(top, tensor) : Value();
      Value empty = splat || !isRead ? top.getEmptyLike(tensor) : Value();
      if (!empty)
        continue;
      OpBuilder here(op);
      operand.set(
          splat ? linalg::FillOp::create(here, tensor.getLoc(), splat, empty)
                      .getResult(0)
                : empty);
    }
  }
}
