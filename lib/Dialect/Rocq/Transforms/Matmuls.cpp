//===- Matmuls.cpp - Product ops, as the planner sees them ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/Rocq/Transforms/Matmuls.h"

#include "Dialect/Rocq/Transforms/Fusion.h"

using namespace mlir;
using namespace rocq;

/// A tile's rows must fit one window of 2 GiB, whatever their format.
static constexpr int64_t maxDepth = 1 << 20;
static constexpr int64_t maxColumns = 1 << 20;

SmallVector<MatmulOpInterface> rocq::getSiblings(MatmulOpInterface product) {
  if (!isa<FusedOp>(product->getParentOp()))
    return {product};
  return to_vector(product->getBlock()->getOps<MatmulOpInterface>());
}

LogicalResult rocq::verifyLimits(MatmulOpInterface product) {
  Type lhs = product.getLhs().getType(), rhs = product.getRhs().getType();
  if (isSparse(lhs))
    return product.emitError()
           << "only the second operand of a product can be 2:4; swap the "
              "operands, which transposes the result";
  ArrayRef<int64_t> weights = getShapeOf(rhs).take_back(2);
  if (weights[0] > maxColumns || weights[1] > maxDepth)
    return product.emitError()
           << "the weights are " << weights[0] << "x" << weights[1]
           << ", but may be at most " << maxColumns << "x" << maxDepth;

  for (Type type : {lhs, rhs, Type(product.getResultType())})
    if (failed(verifySize(product.getLoc(), type, getShapeOf(type))))
      return failure();
  if (getSiblings(product).size() > Group::maxProducts)
    return product.emitError() << "at most " << Group::maxProducts
                               << " products can share a kernel";
  return success();
}

FailureOr<Route> rocq::getRoute(MatmulOpInterface product, const Chip &chip) {
  if (failed(verifyLimits(product)))
    return failure();
  Type lhs = product.getLhs().getType(), rhs = product.getRhs().getType();
  StringAttr pinned = product.getInstructionAttr();
  llvm::Expected<Route> route =
      planRoute(chip, getFormatOf(lhs), getFormatOf(rhs), isSparse(rhs),
                getShapeOf(rhs).back(), pinned ? pinned.getValue() : "");
  if (!route)
    return product.emitError(toString(route.takeError()));
  return *route;
}

bool rocq::hasDynamicRows(MatmulOpInterface product) {
  return ShapedType::isDynamicShape(getShapeOf(product.getLhs().getType()));
}

Problem rocq::getProblem(MatmulOpInterface product, int64_t maxRows) {
  constexpr int64_t manyRows = 4096, usualGroups = 8;
  ArrayRef<int64_t> lhs = getShapeOf(product.getLhs().getType());
  ArrayRef<int64_t> rhs = getShapeOf(product.getRhs().getType());
  Problem problem{.n = rhs.take_back(2)[0], .k = rhs.back()};
  if (rhs.size() > 2)
    problem.batches = ShapedType::isDynamic(rhs[0])
                          ? usualGroups
                          : std::max<int64_t>(rhs[0], 1);
  if (!hasDynamicRows(product))
    problem.m = ShapedType::getNumElements(lhs.drop_back());
  else
    problem.m = maxRows ? maxRows : std::max(manyRows, 512 * problem.batches);

  problem.matmuls = getSiblings(product).size();
  problem.resultBits = product.getResultType().getElementTypeBitWidth();
  if (isa<FusedOp>(product->getParentOp()))
    for (QuantizeOp quantize : product->getBlock()->getOps<QuantizeOp>())
      if (Format format = getConvertedFormat(quantize);
          getScaleReach(format) == ScaleReach::Lanes)
        problem.resultBlock =
            std::max(problem.resultBlock, format.blockColumns);
  return problem;
}

Tiling rocq::getTiling(TilingAttr attribute) {
  return {attribute.getBlockM(), attribute.getBlockN(), attribute.getBlockK(),
          attribute.getWavesM(), attribute.getWavesN(), attribute.getStages(),
          attribute.getSplitK(), attribute.getBand()};
}
