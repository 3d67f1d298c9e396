//===- Elementwise.cpp - Upstream's ops on tiles --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/BlockToTile/Distributor.h"
#include "Conversion/BlockToTile/Expansions.h"

using namespace mlir;
using namespace rocq;
using namespace rocq::block;

using Values = KernelBuilder::Values;

/// `op` on scalars, or on vectors of one length.
static Values repeatOn(Distributor &k, Operation *op, Values operands,
                       int64_t length) {
  if (Value expanded = expandElementwise(k, op, operands))
    return {expanded};
  // What lies outside a tensor reads as zero, and dividing by that would be
  // undefined.
  if (isa<arith::DivSIOp, arith::DivUIOp, arith::RemSIOp, arith::RemUIOp,
          arith::CeilDivSIOp, arith::CeilDivUIOp, arith::FloorDivSIOp>(op))
    operands[1] = max(k.wrap(operands[1]), 1).get(k);
  auto types = llvm::map_to_vector(op->getResultTypes(), [&](Type type) {
    return getVectorOrScalar(getElementTypeOrSelf(type), length);
  });
  return k
      .OpBuilder::create(op->getLoc(), op->getName().getIdentifier(), operands,
                         types, op->getAttrs())
      ->getResults();
}

/// The op is repeated for each vector that a lane holds.
LogicalResult block::lowerElementwise(Distributor &k, Operation *op) {
  if (lowerFloatConversion(k, op))
    return success();
  TileLayout layout(op->getResult(0));
  int step = layout.getVectorLength();
  if (k.precedesMma())
    step = std::min(step, isa<arith::TruncFOp>(op) ? 2 : 1);
  int length = step > 1 ? step : 0;
  SmallVector<Registers> results;
  for (Type type : op->getResultTypes())
    results.emplace_back(getElementTypeOrSelf(type));
  for (int first = 0; first < layout.size(); first += step) {
    Values operands = op->getOperands();
    for (Value &operand : operands)
      if (isTile(operand.getType()))
        operand = length ? k.get(operand).getVector(k, first, length)
                         : k.get(operand).getScalar(k, first);
    for (auto [registers, value] :
         llvm::zip(results, repeatOn(k, op, operands, length)))
      registers.append(value);
  }
  for (auto [result, registers] : llvm::zip(op->getResults(), results))
    k.set(result, registers);
  return success();
}
