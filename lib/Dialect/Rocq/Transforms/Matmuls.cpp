//===- Matmuls.cpp - Matmul ops, as the planner sees them -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/Rocq/Transforms/Matmuls.h"

#include "Dialect/Rocq/Transforms/Fusion.h"
#include "Dialect/Rocq/Transforms/MergedWeights.h"

#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace rocq;

/// A tile's rows must fit a buffer descriptor of 2 GiB, whatever their format.
static constexpr int64_t maxN = 1 << 20, maxK = 1 << 20;

SmallVector<MatmulOpInterface> rocq::getSiblings(MatmulOpInterface matmul) {
  if (!isa<FusedOp>(matmul->getParentOp()))
    return {matmul};
  return to_vector(matmul->getBlock()->getOps<MatmulOpInterface>());
}

LogicalResult rocq::verifyLimits(MatmulOpInterface matmul) {
  Type lhs = matmul.getLhs().getType(), rhs = matmul.getRhs().getType();
  if (isSparse(lhs))
    return matmul.emitError()
           << "only the second operand of a matmul can be 2:4; swap the "
              "operands, which transposes the result";
  ArrayRef<int64_t> weights = getShapeOf(rhs).take_back(2);
  if (weights[0] > maxN || weights[1] > maxK)
    return matmul.emitError()
           << "the weights are " << weights[0] << "x" << weights[1]
           << ", but may be at most " << maxN << "x" << maxK;

  for (Type type : {lhs, rhs, Type(matmul.getResultType())})
    if (failed(verifySize(matmul.getLoc(), type, getShapeOf(type))))
      return failure();
  if (getSiblings(matmul).size() > Fusion::maxMatmuls)
    return matmul.emitError()
           << "at most " << Fusion::maxMatmuls << " matmuls can share a kernel";
  return success();
}

Rounding rocq::getRounding(MatmulOpInterface matmul) {
  if (matmul->hasAttr(RocqDialect::exactAttrName))
    return Rounding::Never;
  return isBatchInvariant(matmul) ? Rounding::Always : Rounding::WhereFaster;
}

FailureOr<Route> rocq::getRoute(MatmulOpInterface matmul, const Chip &chip) {
  if (failed(verifyLimits(matmul)))
    return failure();
  Type lhs = matmul.getLhs().getType(), rhs = matmul.getRhs().getType();
  StringAttr pinned = matmul.getInstructionAttr();
  llvm::Expected<Route> route =
      planRoute(chip, getFormatOf(lhs), getFormatOf(rhs), isSparse(rhs),
                getShapeOf(rhs).back(), pinned ? pinned.getValue() : "",
                getRounding(matmul));
  if (!route)
    return matmul.emitError(toString(route.takeError()));
  return *route;
}

bool rocq::hasDynamicRows(MatmulOpInterface matmul) {
  return ShapedType::isDynamicShape(matmul.getResultType().getShape());
}

Problem rocq::getProblem(MatmulOpInterface matmul, int64_t maxRows) {
  constexpr int64_t manyRows = 4096, manyRowsPerBatch = 512, usualBatches = 8;
  ArrayRef<int64_t> result = matmul.getResultType().getShape();
  ArrayRef<int64_t> rhs = getShapeOf(matmul.getRhs().getType());
  Problem problem{.n = rhs.take_back(2)[0], .k = rhs.back()};
  if (rhs.size() > 2)
    problem.batches = ShapedType::isDynamic(rhs[0])
                          ? usualBatches
                          : std::max<int64_t>(rhs[0], 1);
  if (!hasDynamicRows(matmul))
    problem.m = ShapedType::getNumElements(result.drop_back());
  else
    problem.m = maxRows
                    ? maxRows
                    : std::max(manyRows, manyRowsPerBatch * problem.batches);

  problem.isGrouped = bool(matmul.getRowCounts());
  problem.isGathered = bool(matmul.getRowIndices());
  problem.matmuls = getSiblings(matmul).size();
  problem.resultBits = matmul.getResultType().getElementTypeBitWidth();
  if (isa<FusedOp>(matmul->getParentOp()))
    for (QuantizeOp quantize : matmul->getBlock()->getOps<QuantizeOp>())
      if (getScaleReach(quantize) == ScaleReach::Lanes)
        problem.resultBlock = std::max(
            problem.resultBlock, getConvertedFormat(quantize).blockColumns);
  if (Merging merging = getMerging(matmul); merging == Merging::Halves) {
    problem.n /= 2;
    problem.matmuls = 2;
  } else if (merging == Merging::Interleaved) {
    problem.resultBlock *= 2;
  }
  return problem;
}

/// A plain FP8 tensor gets a format with no scale.
static Format getHeadsFormat(Value tensor) {
  if (isa<QuantizedType>(tensor.getType()))
    return getFormatOf(tensor.getType());
  return {llvm::TypeSwitch<Type, Element>(getElementTypeOrSelf(tensor))
              .Case([](Float8E4M3FNType) { return Element::E4M3; })
              .Case([](Float8E4M3FNUZType) { return Element::E4M3FNUZ; })
              .Case([](Float8E5M2Type) { return Element::E5M2; })
              .Case([](Float16Type) { return Element::F16; })
              .Default(Element::BF16)};
}

AttentionProblem rocq::getProblem(AttentionOpInterface op) {
  AttentionProblem problem{.query = getHeadsFormat(op.getQuery()),
                           .key = getHeadsFormat(op.getKey()),
                           .value = getHeadsFormat(op.getValue()),
                           .half = getElementTypeOrSelf(op.getOutput()).isF16()
                                       ? MatrixType::F16
                                       : MatrixType::BF16,
                           .keySize = int(op.getHeadSize()),
                           .valueSize = int(op.getValueSize()),
                           .group = int(op.getGroup())};
  if (isa<FusedOp>(op->getParentOp()))
    for (Operation &member : *op->getBlock()) {
      if (getKind(&member) == OpKind::Conversion)
        problem.resultBlock = std::max(
            problem.resultBlock, getConvertedFormat(&member).blockColumns);
      problem.hasEpilogue |= findMergedAttention(&member) == op;
    }
  return problem;
}

Tiling rocq::getTiling(TilingAttr attribute) {
  return {
      attribute.getBlockM(), attribute.getBlockN(), attribute.getBlockK(),
      attribute.getWavesM(), attribute.getWavesN(), attribute.getStages(),
      attribute.getSplitK(), attribute.getBand(),   attribute.getWorkgroups()};
}

TilingAttr rocq::getTilingAttr(MLIRContext *context, const Tiling &tiling,
                               int64_t maxRows) {
  return TilingAttr::get(context, tiling.m, tiling.n, tiling.k, tiling.wavesM,
                         tiling.wavesN, tiling.stages, tiling.splitK,
                         tiling.band, maxRows, tiling.workgroups);
}
