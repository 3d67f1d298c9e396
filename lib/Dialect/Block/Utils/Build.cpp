//===- Build.cpp - Building ops on tiles ----------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/Block/Utils/Build.h"

using namespace mlir;
using namespace rocq;
using namespace rocq::block;

Indices::Indices(ImplicitLocOpBuilder &b, Int row, Int column) {
  for (Int index : {row, column}) {
    constants.push_back(index.getConstant().value_or(ShapedType::kDynamic));
    if (!index.getConstant())
      values.push_back(narrow(index).get(b));
  }
}

Int block::toInt(ImplicitLocOpBuilder &b, OpFoldResult index) {
  if (std::optional<int64_t> constant = getConstantIntValue(index))
    return *constant;
  return Int(b, cast<Value>(index));
}

Value block::createView(ImplicitLocOpBuilder &b, Value pointer, ViewType type,
                        Int row, Int column, const ViewBounds &bounds) {
  Indices origin(b, row, column);
  Value offset = bounds.offset.is(0) ? Value() : wide(bounds.offset).get(b);
  Value first = bounds.firstRow ? bounds.firstRow->get(b) : Value();
  Value end = bounds.endRow ? bounds.endRow->get(b) : Value();
  return ViewOp::create(b, type, pointer, origin.values, origin.constants,
                        offset, first, end, bounds.rowList);
}

Value block::createLoad(ImplicitLocOpBuilder &b, Value view, Int row,
                        Int column, int rows, int columns, bool inBounds) {
  Indices at(b, row, column);
  auto type = RankedTensorType::get(
      {rows, columns}, cast<ViewType>(view.getType()).getElementType());
  return LoadOp::create(b, type, view, at.values, at.constants, inBounds);
}

void block::createStore(ImplicitLocOpBuilder &b, Value tile, Value view,
                        Int row, Int column, bool inBounds) {
  Indices at(b, row, column);
  StoreOp::create(b, tile, view, at.values, at.constants, inBounds);
}

Value block::createSlice(ImplicitLocOpBuilder &b, Value tile, Int row,
                         Int column, int rows, int columns) {
  if (rows == getRows(tile) && columns == getColumns(tile) && row.is(0))
    return tile;
  Indices at(b, row, column);
  Type source =
      at.values.empty() ? getTileType(tile) : getTileType(tile).dropEncoding();
  return SliceOp::create(b, getSliceType(source, rows, columns), tile,
                         at.values, at.constants);
}

Int block::createExtract(ImplicitLocOpBuilder &b, Value tile, int column) {
  Indices at(b, 0, column);
  return Int(b, ExtractOp::create(b, tile, at.values, at.constants));
}

Value block::createSplat(ImplicitLocOpBuilder &b, TypedAttr number, int rows,
                         int columns) {
  auto type = RankedTensorType::get({rows, columns}, number.getType());
  return arith::ConstantOp::create(b, SplatElementsAttr::get(type, number));
}

Value block::createBroadcast(ImplicitLocOpBuilder &b, Value source, int rows,
                             int columns) {
  if (TypedAttr number;
      !isTile(source.getType()) && matchPattern(source, m_Constant(&number)))
    return createSplat(b, number, rows, columns);
  auto type =
      RankedTensorType::get({rows, columns}, getElementTypeOrSelf(source));
  if (isTile(source.getType()) && getTileType(source).dropEncoding() == type)
    return source;
  return BroadcastOp::create(b, type, source);
}
