//===- BodyEmitter.cpp - Scalar ops, applied to tiles ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/RocqToBlock/BodyEmitter.h"

#include "Conversion/RocqToBlock/Indexing.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace rocq;

using Values = KernelBuilder::Values;

static std::pair<int, int> getCommonShape(ValueRange values) {
  int rows = 1, columns = 1;
  for (Value value : values) {
    if (!isa<RankedTensorType>(value.getType()))
      continue;
    rows = std::max(rows, block::getRows(value));
    columns = std::max(columns, block::getColumns(value));
  }
  return {rows, columns};
}

Values rocq::broadcastTogether(LaunchBuilder &k, ValueRange values) {
  std::pair<int, int> shape = getCommonShape(values);
  return llvm::map_to_vector(values, [&](Value value) {
    return block::createBroadcast(k, value, shape.first, shape.second);
  });
}

/// An index is an i64 in a kernel.
static Type getKernelElement(Builder &builder, Type type) {
  Type element = getElementTypeOrSelf(type);
  return element.isIndex() ? builder.getI64Type() : element;
}

static Value castIndex(LaunchBuilder &k, Value tile, ShapedType type,
                       bool isSigned) {
  if (tile.getType() == type)
    return tile;
  if (std::cmp_less(type.getElementTypeBitWidth(), block::getBits(tile)))
    return arith::TruncIOp::create(k, type, tile);
  if (isSigned)
    return arith::ExtSIOp::create(k, type, tile);
  return arith::ExtUIOp::create(k, type, tile);
}

Values rocq::applyToTiles(LaunchBuilder &k, Operation *op,
                          ValueRange operands) {
  Values tiles = broadcastTogether(k, operands);
  auto types = llvm::map_to_vector(op->getResultTypes(), [&](Type type) {
    return Type(block::getTileType(tiles[0]).clone(getKernelElement(k, type)));
  });
  if (isa<arith::IndexCastOp, arith::IndexCastUIOp>(op))
    return {castIndex(k, tiles[0], cast<ShapedType>(types[0]),
                      isa<arith::IndexCastOp>(op))};
  return k
      .OpBuilder::create(op->getLoc(), op->getName().getIdentifier(), tiles,
                         types, op->getAttrs())
      ->getResults();
}

static Value applyMap(LaunchBuilder &k, AffineMap map, ValueRange operands) {
  IndexBuilder index(k);
  auto terms = llvm::map_to_vector(
      operands, [&](Value operand) { return index.add(operand); });
  AffineExpr result = map.getResult(0).replaceDimsAndSymbols(
      ArrayRef(terms).take_front(map.getNumDims()),
      ArrayRef(terms).drop_front(map.getNumDims()));
  auto [rows, columns] = getCommonShape(operands);
  return index.build(result, rows, columns, 64);
}

Value BodyEmitter::get(Value number) {
  if (Value value = known.lookup(number))
    return value;
  if (number.getType().isIndex())
    if (AffineExpr size = k.getProgram().getShapes().getSize(number))
      return known[number] = k.i64(k.size(size));

  Operation *op = number.getDefiningOp();
  Values operands, results;
  for (Value operand : op->getOperands())
    if (!isTensor(operand.getType()))
      operands.push_back(get(operand));

  if (auto extract = dyn_cast<tensor::ExtractOp>(op))
    results = {
        gatherElements(k, extract.getTensor(), broadcastTogether(k, operands))};
  else if (auto apply = dyn_cast<affine::AffineApplyOp>(op))
    results = {applyMap(k, apply.getAffineMap(), operands)};
  else if (isa<arith::ConstantOp>(op))
    results = k.clone(*op)->getResults();
  else
    results = applyToTiles(k, op, operands);
  for (auto [result, value] : llvm::zip(op->getResults(), results))
    known[result] = value;
  return known[number];
}
