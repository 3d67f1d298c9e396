//===- Vectors.cpp - Taking vectors apart and joining them ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/Tile/Utils/Vectors.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace rocq;

int64_t rocq::getLength(Value value) {
  auto vector = dyn_cast<VectorType>(value.getType());
  return vector ? vector.getNumElements() : 0;
}

Type rocq::getVectorOrScalar(Type element, int64_t length) {
  return length ? VectorType::get(length, element) : element;
}

Value rocq::broadcast(ImplicitLocOpBuilder &builder, Value value,
                      int64_t length) {
  if (length == 0 || isa<VectorType>(value.getType()))
    return value;
  auto type = VectorType::get(length, value.getType());
  if (Attribute constant; matchPattern(value, m_Constant(&constant)) &&
                          isa<IntegerAttr, FloatAttr>(constant))
    return arith::ConstantOp::create(builder,
                                     DenseElementsAttr::get(type, constant));
  return vector::BroadcastOp::create(builder, type, value);
}

Value rocq::reinterpret(ImplicitLocOpBuilder &builder, Value value,
                        Type element) {
  value = broadcast(builder, value, 1);
  auto type = cast<VectorType>(value.getType());
  if (type.getElementType() == element)
    return value;
  int64_t length = type.getNumElements() * type.getElementTypeBitWidth() /
                   element.getIntOrFloatBitWidth();
  return vector::BitCastOp::create(builder, VectorType::get(length, element),
                                   value);
}

Value rocq::slice(ImplicitLocOpBuilder &builder, Value vector, int64_t first,
                  int64_t count, int64_t stride) {
  SmallVector<int64_t> indices;
  for (int64_t index = 0; index < count; ++index)
    indices.push_back(first + index * stride);
  return builder.createOrFold<vector::ShuffleOp>(vector, vector, indices);
}

Value rocq::concatenate(ImplicitLocOpBuilder &builder, ValueRange pieces) {
  if (pieces.size() == 1)
    return broadcast(builder, pieces.front(), 1);
  SmallVector<Value> elements;
  for (Value piece : pieces) {
    auto type = dyn_cast<VectorType>(piece.getType());
    if (!type)
      elements.push_back(piece);
    for (int64_t index = 0; type && index < type.getNumElements(); ++index)
      elements.push_back(builder.createOrFold<vector::ExtractOp>(piece, index));
  }
  auto type = VectorType::get(elements.size(), elements.front().getType());
  return vector::FromElementsOp::create(builder, type, elements);
}

Value rocq::padWithZeros(ImplicitLocOpBuilder &builder, Value vector,
                         int64_t length) {
  if (getLength(vector) == length)
    return vector;
  auto rest =
      VectorType::get(length - getLength(vector),
                      cast<VectorType>(vector.getType()).getElementType());
  Value zeros = arith::ConstantOp::create(builder, builder.getZeroAttr(rest));
  return concatenate(builder, {vector, zeros});
}
