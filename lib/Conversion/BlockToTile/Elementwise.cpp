//===- Elementwise.cpp - Upstream's ops on tiles --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/BlockToTile/Distributor.h"

using namespace mlir;
using namespace rocq;
using namespace rocq::block;

/// The op is repeated for each vector that a lane holds.
LogicalResult block::lowerElementwise(Distributor &k, Operation *op) {
  TileLayout layout(op->getResult(0));
  int length = layout.getVectorLength();
  SmallVector<Type> types;
  SmallVector<Registers> results;
  for (Type type : op->getResultTypes()) {
    Type element = getElementTypeOrSelf(type);
    types.push_back(getVectorOrScalar(element, length > 1 ? length : 0));
    results.emplace_back(element);
  }
  for (int first = 0; first < layout.size(); first += length) {
    SmallVector<Value> operands = op->getOperands();
    for (Value &operand : operands)
      if (isTile(operand.getType()))
        operand = length > 1 ? k.get(operand).getVector(k, first, length)
                             : k.get(operand).getScalar(k, first);
    Operation *copy =
        k.OpBuilder::create(op->getLoc(), op->getName().getIdentifier(),
                            operands, types, op->getAttrs());
    for (auto [registers, value] : llvm::zip(results, copy->getResults()))
      registers.append(value);
  }
  for (auto [result, registers] : llvm::zip(op->getResults(), results))
    k.set(result, registers);
  return success();
}
