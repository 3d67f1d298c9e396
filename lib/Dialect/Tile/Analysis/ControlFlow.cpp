//===- ControlFlow.cpp - Values in loops and branches ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/Tile/Analysis/ControlFlow.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;
using namespace rocq::tile;

Forwarding::Forwarding(OpOperand &use) {
  Operation *user = use.getOwner(), *parent = user->getParentOp();
  if (auto loop = dyn_cast<scf::ForOp>(user))
    result = loop.getTiedLoopResult(&use);
  else if (isa<scf::YieldOp>(user) && isa<scf::ForOp, scf::IfOp>(parent))
    result = parent->getOpResult(use.getOperandNumber());
  if (auto loop = result ? dyn_cast<scf::ForOp>(result.getOwner()) : nullptr)
    argument = loop.getRegionIterArg(result.getResultNumber());
}

SmallVector<Value, 2> Forwarding::getValues() const {
  SmallVector<Value, 2> values{result, argument};
  llvm::erase(values, Value());
  return values;
}

Value rocq::tile::getAddend(scf::ForOp loop) {
  auto sum = loop.getUpperBound().getDefiningOp<arith::AddIOp>();
  if (!sum || !llvm::is_contained(sum->getOperands(), loop.getLowerBound()))
    return {};
  return sum.getLhs() == loop.getLowerBound() ? sum.getRhs() : sum.getLhs();
}
