//===- Gather.cpp - Loads of broadcast and permuted tensors ---------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/RocqToBlock/Gather.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

#include <numeric>

using namespace mlir;
using namespace rocq;

namespace {

/// Reads elements by their row-major index, through a window where one reaches
/// them all, and by address otherwise.
class Source {
public:
  /// Indices count from element `first`, and the caller may promise that they
  /// are near it.
  Source(LaunchBuilder &k, Value tensor, Int first = 0, bool isNear = false);

  unsigned getIndexWidth() const { return window ? 32 : 64; }

  /// A vector of `count` stored elements, from `index + step` on.
  Value load(Int index, int step, int count, Int valid) const;

private:
  LaunchBuilder &k;
  Type element;
  int bytes;
  Int size;
  Value pointer, window;
};

} // namespace

Source::Source(LaunchBuilder &k, Value tensor, Int first, bool isNear)
    : k(k), element(getStoredElement(tensor.getType())),
      bytes(getElementBytes(element)),
      size(k.size(k.getProgram().getBytes(tensor, StoragePart::Data))),
      pointer(k.read(k.getProgram().getStorage(tensor).data)) {
  if (isNear || (size <= tile::maxWindowBytes).is(1))
    window = k.descriptor(pointer, first * bytes, size - first * bytes);
}

Value Source::load(Int index, int step, int count, Int valid) const {
  auto type = VectorType::get(count, element);
  if (window)
    return k.load(type, window,
                  k.mask(narrow(index) * bytes, valid) + step * bytes);
  Int offset = (wide(index) + step) * bytes;
  auto read = [&]() -> KernelBuilder::Values {
    return {LLVM::LoadOp::create(k, type, addBytes(k, pointer, offset),
                                 std::min(count * bytes, 4))};
  };
  Value zeros = arith::ConstantOp::create(k, k.getZeroAttr(type));
  return k.when(select(valid, offset < size, valid), read, zeros).front();
}

/// Where the rows of the domain lead `position` and few elements follow each,
/// the number of these leading axes.
static std::optional<size_t> countRowAxes(Value tensor,
                                          ArrayRef<AffineExpr> shape,
                                          ArrayRef<AffineExpr> position,
                                          Extent domain) {
  // Far more rows than a workgroup has still fit in one window.
  constexpr int64_t maxRowBytes = 1 << 20;
  MLIRContext *context = tensor.getContext();
  size_t axes = position.size();
  while (axes && !position[axes - 1].isFunctionOfDim(0))
    --axes;
  std::optional<int64_t> rest =
      getConstant(getProduct(shape.drop_front(axes), context));
  if (rest && *rest * getElementBytes(tensor.getType()) <= maxRowBytes &&
      getProduct(shape.take_front(axes), context) == domain.rows &&
      position.take_front(axes) ==
          ArrayRef(getRowPosition(shape.take_front(axes), context)))
    return axes;
  return std::nullopt;
}

/// How many elements of a run are next to each other in memory, and aligned.
static int64_t countAdjacent(ArrayRef<AffineExpr> shape,
                             ArrayRef<AffineExpr> position, Extent domain,
                             int length) {
  while (shape.back() == 1 && shape.size() > 1) {
    shape = shape.drop_back();
    position = position.drop_back();
  }
  MLIRContext *context = domain.rows.getContext();
  AffineExpr column = getAffineDimExpr(1, context);
  AffineExpr first =
      position.back().replace(column, getAffineConstantExpr(0, context));
  if (position.back() != column + first ||
      llvm::any_of(position.drop_back(),
                   [](AffineExpr other) { return other.isFunctionOfDim(1); }))
    return 1;
  int64_t count = length;
  for (AffineExpr size : {first, shape.back(), domain.columns})
    count = std::gcd(count, size.getLargestKnownDivisor());
  return count;
}

Value rocq::loadAt(LaunchBuilder &k, Value tensor, const Position &position,
                   const Access &access, const RunPlace &place) {
  auto dependsOn = [&](unsigned dimension) {
    return llvm::any_of(position, [&](AffineExpr coordinate) {
      return coordinate.isFunctionOfDim(dimension);
    });
  };
  if (dependsOn(1) && access.isOwn(tensor, position))
    return loadRun(k, tensor, place);

  Shape shape = access.shapes.getShape(tensor);
  std::optional<size_t> rowAxes =
      countRowAxes(tensor, shape, position, access.domain);
  Int first;
  if (rowAxes)
    first = wide(place.baseRow) *
            k.size(getProduct(ArrayRef(shape).drop_front(*rowAxes),
                              k.getContext()));
  Source source(k, tensor, first, rowAxes.has_value());
  auto getIndex = [&](Int column) {
    Int index = resize(rowAxes ? place.row - place.baseRow : Int(0),
                       source.getIndexWidth());
    for (size_t axis : llvm::seq(rowAxes.value_or(0), shape.size()))
      index = index * k.scalar(shape[axis]) +
              k.evaluate(position[axis], {place.row, column});
    return index;
  };

  Int valid = dependsOn(0) || rowAxes ? place.valid : Int::getBool(true);
  if (!dependsOn(1)) {
    Value one = source.load(getIndex(0), 0, 1, valid);
    return fromStored(k, vector::ExtractOp::create(k, one, 0),
                      tensor.getType());
  }

  int count =
      std::min<int>(countAdjacent(shape, position, access.domain, place.length),
                    16 / getElementBytes(tensor.getType()));
  bool isRagged = !access.domain.columns.isMultipleOf(place.length);
  Int columns = k.scalar(access.domain.columns);
  SmallVector<Value> pieces;
  for (int step = 0; step < place.length; step += count) {
    Int inside = valid;
    if (isRagged || place.mayPassEnd)
      inside = valid & (place.column + (isRagged ? step : 0) < columns);
    pieces.push_back(
        count > 1 ? source.load(getIndex(place.column), step, count, inside)
                  : source.load(getIndex(place.column + step), 0, 1, inside));
  }
  return fromStored(k, concatenate(k, pieces), tensor.getType());
}

Value rocq::loadElements(LaunchBuilder &k, Value tensor,
                         ArrayRef<Int> coordinates) {
  Shape shape = k.getProgram().getShapes().getShape(tensor);
  Source source(k, tensor);
  int64_t length = 0;
  for (Int coordinate : coordinates)
    length = std::max(length, coordinate.getLength());

  SmallVector<Value> elements;
  for (int64_t step = 0; step < std::max<int64_t>(length, 1); ++step) {
    Int index = wide(0), valid = Int::getBool(true);
    for (auto [coordinate, size] : llvm::zip(coordinates, shape)) {
      Int along = coordinate[step];
      valid = valid & (along < k.size(size));
      index = index * k.size(size) + along;
    }
    elements.push_back(source.load(index, 0, 1, valid));
  }
  Value stored = concatenate(k, elements);
  if (length == 0)
    stored = vector::ExtractOp::create(k, stored, 0);
  return fromStored(k, stored, tensor.getType());
}
