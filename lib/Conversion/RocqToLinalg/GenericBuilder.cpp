//===- GenericBuilder.cpp - Tensors defined element by element ------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/RocqToLinalg/GenericBuilder.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace rocq;
using namespace rocq::reference;

Sizes GenericBuilder::getSizes(Value tensor) {
  return tensor::getMixedSizes(*this, getLoc(), tensor);
}

Sizes GenericBuilder::getSizes(Value tensor, int64_t columns) {
  Sizes sizes = getSizes(tensor);
  sizes.back() = getIndexAttr(columns);
  return sizes;
}

static Value buildGeneric(GenericBuilder &b, ValueRange inputs, Value output,
                          ArrayRef<AffineMap> maps,
                          function_ref<Value(ValueRange)> body) {
  SmallVector<utils::IteratorType> loops(maps.back().getNumDims(),
                                         utils::IteratorType::reduction);
  for (AffineExpr coordinate : maps.back().getResults())
    if (auto loop = dyn_cast<AffineDimExpr>(coordinate))
      loops[loop.getPosition()] = utils::IteratorType::parallel;
  auto op = linalg::GenericOp::create(b, output.getType(), inputs, output, maps,
                                      loops);

  OpBuilder::InsertionGuard guard(b);
  auto types = llvm::map_to_vector(op->getOperands(), [](Value operand) {
    return getElementTypeOrSelf(operand);
  });
  Block *block = b.createBlock(&op.getRegion(), {}, types,
                               SmallVector<Location>(types.size(), b.getLoc()));
  linalg::YieldOp::create(b, body(block->getArguments()));
  return op.getResult(0);
}

Value GenericBuilder::generate(const Sizes &sizes, Type element,
                               function_ref<Value(Index)> formula) {
  return buildGeneric(*this, {}, tensor::EmptyOp::create(*this, sizes, element),
                      getMultiDimIdentityMap(sizes.size()), [&](ValueRange) {
                        Index index;
                        for (unsigned loop = 0; loop < sizes.size(); ++loop)
                          index.push_back(getLoopIndex(loop));
                        return formula(index);
                      });
}

Value GenericBuilder::accumulate(const Sizes &sizes, Type element,
                                 ValueRange inputs, ArrayRef<AffineMap> maps,
                                 function_ref<Value(ValueRange)> step,
                                 Value initial) {
  if (!initial)
    initial = arith::ConstantOp::create(*this, getZeroAttr(element));
  Value empty = tensor::EmptyOp::create(*this, sizes, element);
  Value start = linalg::FillOp::create(*this, initial, empty).getResult(0);
  return buildGeneric(*this, inputs, start, maps, step);
}

Int GenericBuilder::getLoopIndex(unsigned loop) {
  return toInt(linalg::IndexOp::create(*this, loop).getResult());
}

Value GenericBuilder::read(Value tensor, ArrayRef<Int> index) {
  return tensor::ExtractOp::create(
      *this, tensor,
      llvm::map_to_vector(index, [&](Int each) { return toIndex(each); }));
}

Int GenericBuilder::readInt(Value tensor, ArrayRef<Int> index) {
  return narrow(Int(*this, read(tensor, index)));
}

Value GenericBuilder::when(Int condition, Value otherwise,
                           function_ref<Value()> compute) {
  auto branch =
      scf::IfOp::create(*this, otherwise.getType(), condition.get(*this),
                        /*withElseRegion=*/true);
  OpBuilder::InsertionGuard guard(*this);
  setInsertionPointToStart(branch.elseBlock());
  scf::YieldOp::create(*this, otherwise);
  setInsertionPointToStart(branch.thenBlock());
  scf::YieldOp::create(*this, compute());
  return branch.getResult(0);
}

void GenericBuilder::require(Int holds, StringRef message) {
  cf::AssertOp::create(*this, holds.get(*this), message);
}

Int GenericBuilder::toInt(OpFoldResult size) {
  if (std::optional<int64_t> constant = getConstantIntValue(size))
    return Int::getConstant(*constant, 64);
  return Int(*this, arith::IndexCastUIOp::create(*this, getI64Type(),
                                                 cast<Value>(size)));
}

Value GenericBuilder::toIndex(Int value) {
  return createOrFold<arith::IndexCastUIOp>(getIndexType(), toBits(value, 64));
}

Value GenericBuilder::toBits(Int value, unsigned width) {
  return resize(value, width).get(*this);
}
