//===- Sizes.cpp - Dimensions as affine expressions -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/Rocq/IR/Sizes.h"

#include "mlir/IR/Diagnostics.h"
#include "llvm/Support/CheckedArithmetic.h"

#include <map>

using namespace mlir;
using namespace rocq;

std::optional<int64_t> rocq::getConstant(AffineExpr size) {
  if (auto constant = dyn_cast<AffineConstantExpr>(size))
    return constant.getValue();
  return std::nullopt;
}

bool rocq::hasNegativeConstant(AffineExpr expression) {
  bool found = false;
  expression.walk(
      [&](AffineExpr part) { found |= getConstant(part).value_or(0) < 0; });
  return found;
}

bool rocq::isShort(AffineExpr expression) {
  SmallVector<AffineExpr> pending = {expression};
  for (int left = 256; left > 0 && !pending.empty(); --left)
    if (auto binary = dyn_cast<AffineBinaryOpExpr>(pending.pop_back_val()))
      pending.append({binary.getLHS(), binary.getRHS()});
  return pending.empty();
}

AffineExpr rocq::getProduct(ArrayRef<AffineExpr> sizes, MLIRContext *context) {
  SmallVector<AffineExpr> pending(sizes);
  // By the number of the symbol, and what is no symbol last.
  std::multimap<unsigned, AffineExpr> factors;
  int64_t constant = 1;
  while (!pending.empty()) {
    AffineExpr size = pending.pop_back_val();
    if (size.getKind() == AffineExprKind::Mul) {
      auto product = cast<AffineBinaryOpExpr>(size);
      pending.append({product.getLHS(), product.getRHS()});
    } else if (std::optional<int64_t> value = getConstant(size)) {
      constant = llvm::checkedMul(constant, *value).value_or(INT64_MAX);
    } else {
      auto symbol = dyn_cast<AffineSymbolExpr>(size);
      factors.emplace(symbol ? symbol.getPosition() : ~0u, size);
    }
  }
  AffineExpr product = getAffineConstantExpr(1, context);
  for (AffineExpr factor : llvm::make_second_range(factors))
    product = product * factor;
  return product * constant;
}

AffineExpr rocq::getLesser(AffineExpr a, AffineExpr b) {
  // An affine expression has no minimum. The quotient is -1 if a < b, else 0.
  return b - (a - b) * (a - b).floorDiv(int64_t(1) << 31);
}

Extent rocq::getExtent(ArrayRef<AffineExpr> shape, MLIRContext *context) {
  if (shape.empty())
    return {getProduct({}, context), getProduct({}, context)};
  return {getProduct(shape.drop_back(), context), shape.back()};
}

Shape rocq::getPartShape(QuantizedType type, Shape shape, StoragePart part) {
  Format format = type.getFormat();
  AffineExpr one = getAffineConstantExpr(1, type.getContext());
  auto countBlocks = [&](AffineExpr size, int32_t block) {
    return block == Format::whole ? one : size.ceilDiv(block);
  };
  AffineExpr &columns = shape.back();
  switch (part) {
  case StoragePart::Data:
    if (type.isSparse())
      columns = columns.ceilDiv(4) * 2;
    columns = (columns * format.getBits()).ceilDiv(8);
    break;
  case StoragePart::Factor:
    return {one};
  case StoragePart::Indices:
    columns = columns.ceilDiv(8);
    break;
  default:
    columns = countBlocks(columns, format.describe(part).blockColumns);
    if (shape.size() > 1)
      shape.end()[-2] = countBlocks(shape.end()[-2], format.blockRows);
  }
  return shape;
}

bool rocq::isTensor(Type type) {
  return isa<RankedTensorType, QuantizedType>(type);
}

LogicalResult rocq::verifySize(Location location, Type type,
                               ArrayRef<int64_t> shape) {
  constexpr size_t maxRank = 32;
  if (shape.size() > maxRank)
    return emitError(location, "cannot compile a tensor of ")
           << shape.size() << " axes: the limit is " << maxRank;
  // Kernels count rows and columns in 32 bits, and bytes in 64.
  constexpr double limit = std::numeric_limits<int32_t>::max();
  double rows = 1, columns = 1;
  for (int64_t size : shape) {
    if (ShapedType::isStatic(size) && size < 0)
      return emitError(location,
                       "cannot compile a tensor with an axis of size ")
             << size;
    rows *= columns;
    columns = std::max<int64_t>(size, 1);
  }
  if (rows > limit || columns > limit || rows * columns > 0x1p48)
    return emitError(location, "cannot compile a tensor of type ")
           << type << ": the last axis, and all others together, "
           << "must each be below 2^31, and the whole at most 2^48";
  return success();
}

std::string rocq::spellShape(ArrayRef<int64_t> shape) {
  auto spellSize = [](int64_t size) {
    return ShapedType::isDynamic(size) ? "?" : std::to_string(size);
  };
  return llvm::join(llvm::map_to_vector(shape, spellSize), "x");
}

LogicalResult rocq::verifyShape(Operation *op, StringRef name, Value tensor,
                                ArrayRef<int64_t> shape) {
  if (!tensor || getShapeOf(tensor.getType()) == shape)
    return success();
  return op->emitOpError() << name << " has shape "
                           << spellShape(getShapeOf(tensor.getType()))
                           << ", but must have " << spellShape(shape);
}
