//===- Side.cpp - One operand of a contraction ----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/LinalgToRocq/Side.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;
using namespace rocq;
using namespace rocq::import;

static SmallVector<unsigned> getReductions(linalg::LinalgOp contraction) {
  SmallVector<unsigned> loops;
  contraction.getReductionDims(loops);
  return loops;
}

static SmallVector<int64_t> getRanges(linalg::LinalgOp contraction,
                                      ArrayRef<unsigned> loops) {
  SmallVector<int64_t> sizes = contraction.getStaticLoopRanges();
  return llvm::map_to_vector(loops, [&](unsigned loop) { return sizes[loop]; });
}

SmallVector<int64_t> Side::getShape() const {
  SmallVector<int64_t> shape = getRanges(contraction, batch);
  llvm::append_range(shape, getRanges(contraction, rows));
  if (rows.empty())
    shape.push_back(1);
  shape.push_back(
      llvm::product_of(getRanges(contraction, getReductions(contraction))));
  return shape;
}

SmallVector<OpFoldResult> Side::getSizes(ImplicitLocOpBuilder &b) const {
  linalg::LinalgOp op = contraction;
  OpOperand *output = op.getDpsInitOperand(0);
  AffineMap written = op.getMatchingIndexingMap(output);
  SmallVector<int64_t> known = op.getStaticLoopRanges();
  SmallVector<OpFoldResult> sizes;
  for (unsigned loop : llvm::concat<const unsigned>(batch, rows))
    sizes.push_back(ShapedType::isStatic(known[loop])
                        ? b.getIndexAttr(known[loop])
                        : tensor::getMixedSize(b, b.getLoc(), output->get(),
                                               *written.getResultPosition(
                                                   b.getAffineDimExpr(loop))));
  if (rows.empty())
    sizes.push_back(b.getIndexAttr(1));
  return sizes;
}

Value Side::collapse(ImplicitLocOpBuilder &b, Value tensor) const {
  if (batch.size() < 2 && rows.size() < 2)
    return tensor;
  int64_t firstRow = std::ssize(batch), last = std::ssize(getShape()) - 1;
  SmallVector<ReassociationIndices> groups{
      llvm::to_vector<2>(llvm::seq(firstRow)),
      llvm::to_vector<2>(llvm::seq(firstRow, last)),
      {last}};
  return tensor::CollapseShapeOp::create(
      b, tensor, ArrayRef(groups).drop_front(batch.empty()));
}

AffineMap Side::getLoops() const {
  linalg::LinalgOp op = contraction;
  MLIRContext *context = op.getContext();
  unsigned rank = getShape().size();
  SmallVector<AffineExpr> loops(op.getNumLoops(),
                                getAffineConstantExpr(0, context));
  unsigned axis = 0;
  for (unsigned loop : llvm::concat<const unsigned>(batch, rows))
    loops[loop] = getAffineDimExpr(axis++, context);
  SmallVector<unsigned> reductions = getReductions(op);
  SmallVector<AffineExpr> parts =
      delinearize(getAffineDimExpr(rank - 1, context),
                  computeStrides(getRanges(op, reductions)));
  for (auto [loop, part] : llvm::zip(reductions, parts))
    loops[loop] = part;
  return AffineMap::get(rank, 0, loops, context);
}

int64_t import::evaluate(AffineExpr expression, ArrayRef<int64_t> loops) {
  if (auto loop = dyn_cast<AffineDimExpr>(expression))
    return loops[loop.getPosition()];
  auto binary = dyn_cast<AffineBinaryOpExpr>(expression);
  if (!binary)
    return cast<AffineConstantExpr>(expression).getValue();
  int64_t a = evaluate(binary.getLHS(), loops),
          b = evaluate(binary.getRHS(), loops);
  switch (expression.getKind()) {
  case AffineExprKind::Add:
    return a + b;
  case AffineExprKind::Mul:
    return a * b;
  case AffineExprKind::FloorDiv:
    return b > 0 ? llvm::divideFloorSigned(a, b) : -1;
  case AffineExprKind::CeilDiv:
    return b > 0 ? llvm::divideCeilSigned(a, b) : -1;
  default:
    return b > 0 ? llvm::mod(a, b) : -1;
  }
}
