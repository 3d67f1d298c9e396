//===- ControlFlow.cpp - Tiles through loops and branches -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/BlockToTile/Distributor.h"
#include "Dialect/Tile/Analysis/KnownBits.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace rocq;
using namespace rocq::block;

using Values = KernelBuilder::Values;

namespace {
/// The lane-level values of a list, each tile shaped as that of a model list.
class Carried {
public:
  Carried(Distributor &k, ValueRange model) : k(k), model(model) {}

  Values flatten(ValueRange values) const;
  /// Makes `flat` stand for `values`.
  void bind(ValueRange values, ValueRange flat) const;

private:
  Distributor &k;
  Values model;
};
} // namespace

Values Carried::flatten(ValueRange values) const {
  Values flat;
  for (auto [value, like] : llvm::zip_equal(values, model)) {
    if (isTile(value.getType()))
      flat.append(k.get(value).flatten(k, k.get(like)));
    else if (isDistributed(value.getType()))
      flat.append(k.getHandles(value));
    else
      flat.push_back(value);
  }
  return flat;
}

void Carried::bind(ValueRange values, ValueRange flat) const {
  for (auto [value, like] : llvm::zip_equal(values, model)) {
    if (isTile(value.getType())) {
      k.set(value, k.get(like).unflatten(flat));
      continue;
    }
    size_t count = 1;
    if (isDistributed(value.getType())) {
      count = k.getHandles(like).size();
      k.setHandles(value, flat.take_front(count));
    } else {
      Value(value).replaceAllUsesWith(flat.front());
    }
    flat = flat.drop_front(count);
  }
}

static LogicalResult verifyCarried(Operation *op) {
  if (llvm::any_of(op->getResultTypes(), llvm::IsaPred<ViewType, LdsType>))
    return op->emitOpError("cannot carry a view or a buffer");
  return success();
}

/// LLVM splits a vector that starts from a constant into its elements. And it
/// would carry a narrow load as it is in memory, and wait for all of those at
/// the top of the loop to extend them.
static Value keepWhole(Distributor &k, Value initial) {
  Type element = getElementTypeOrSelf(initial);
  bool isConstant = getLength(initial) && matchPattern(initial, m_Constant());
  if ((element.isF32() || element.isInteger(32)) &&
      (isConstant || initial.getDefiningOp<arith::ExtUIOp>()))
    return tile::OpaqueCopyOp::create(k, initial);
  return initial;
}

static LogicalResult lowerFor(Distributor &k, scf::ForOp op) {
  if (failed(verifyCarried(op)))
    return failure();
  bool multiplies = !op.getOps<MmaOp>().empty();
  Carried carried(k, op.getInitArgs());
  Values initial = carried.flatten(op.getInitArgs());
  if (multiplies)
    for (Value &value : initial)
      value = keepWhole(k, value);
  auto loop = scf::ForOp::create(
      k, op.getLowerBound(), op.getUpperBound(), op.getStep(), initial,
      [](OpBuilder &, Location, Value, ValueRange) {}, op.getUnsignedCmp());
  Block &body = *loop.getBody();
  body.getOperations().splice(body.end(), op.getBody()->getOperations());

  // Else LLVM gives each address a counter, and steps them all at the branch.
  Value counter = loop.getInductionVar();
  k.setInsertionPointToStart(&body);
  if (multiplies && counter.getType().isInteger(32)) {
    // The mask shows LLVM the zeros that `uniform` hides.
    uint32_t mask = -getKnownDivisor(k.wrap(counter));
    counter = (k.uniform(k.wrap(counter)) & mask).get(k);
  }
  op.getInductionVar().replaceAllUsesWith(counter);
  carried.bind(op.getRegionIterArgs(), loop.getRegionIterArgs());
  if (failed(k.lower(body)))
    return failure();

  Operation *yield = body.getTerminator();
  k.setInsertionPoint(yield);
  yield->setOperands(carried.flatten(yield->getOperands()));
  if (yield->getNumOperands() != initial.size())
    return op.emitOpError("carries the tokens of copies of different sizes");
  carried.bind(op.getResults(), loop.getResults());
  return success();
}

static LogicalResult lowerIf(Distributor &k, scf::IfOp op) {
  if (failed(verifyCarried(op)) || failed(k.lower(*op.thenBlock())) ||
      failed(k.lower(*op.elseBlock())))
    return failure();
  // What a branch hands on unchanged stays in the registers that it has.
  bool passesOn = llvm::hasSingleElement(*op.elseBlock());
  Carried carried(k,
                  (passesOn ? op.elseYield() : op.thenYield()).getOperands());
  for (scf::YieldOp yield : {op.thenYield(), op.elseYield()}) {
    k.setInsertionPoint(yield);
    yield->setOperands(carried.flatten(yield.getOperands()));
  }
  if (op.thenYield().getNumOperands() != op.elseYield().getNumOperands())
    return op.emitOpError("carries the tokens of copies of different sizes");
  k.setInsertionPoint(op);
  auto branch =
      scf::IfOp::create(k, op.thenYield().getOperandTypes(), op.getCondition(),
                        /*addThenBlock=*/false, /*addElseBlock=*/false);
  branch.getThenRegion().takeBody(op.getThenRegion());
  branch.getElseRegion().takeBody(op.getElseRegion());
  carried.bind(op.getResults(), branch.getResults());
  return success();
}

void block::populateControlFlowLowerings(Lowerings &lowerings) {
  lowerings.add(lowerFor);
  lowerings.add(lowerIf);
}
