//===- Indexing.cpp - Loads of broadcast and permuted tensors -------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/RocqToBlock/Indexing.h"

#include <numeric>

using namespace mlir;
using namespace rocq;

/// The dimensions of a map that are the row and the column.
constexpr unsigned ownDimensions = 2;

AffineExpr IndexBuilder::add(Value value) {
  size_t index = llvm::find(operands, value) - operands.begin();
  if (index == operands.size())
    operands.push_back(value);
  return k.getAffineDimExpr(ownDimensions + index);
}

AffineExpr IndexBuilder::add(Int value) {
  if (std::optional<int64_t> constant = value.getConstant())
    return k.getAffineConstantExpr(*constant);
  return add(value.get(k));
}

AffineExpr IndexBuilder::locate(AffineExpr coordinate, const TilePlace &place,
                                int step) {
  AffineExpr row = getRow(), column = getColumn();
  if (coordinate.isFunctionOfDim(0))
    row = row + add(place.getRow());
  if (coordinate.isFunctionOfDim(1))
    column = column * step + add(place.getColumn());
  return coordinate.replaceDims({row, column});
}

Value IndexBuilder::build(AffineExpr expression, int rows, int columns,
                          unsigned width) const {
  // The op takes only the operands that the expression uses.
  SmallVector<AffineExpr> dimensions = {getRow(), getColumn()};
  SmallVector<Value> used;
  for (Value operand : operands) {
    bool isUsed = expression.isFunctionOfDim(dimensions.size());
    dimensions.push_back(k.getAffineDimExpr(ownDimensions + used.size()));
    if (isUsed)
      used.push_back(operand);
  }
  expression = expression.replaceDims(dimensions);
  unsigned symbols =
      AffineMap::inferFromExprList({ArrayRef(expression)}, k.getContext())[0]
          .getNumSymbols();
  return block::IndexOp::create(
      k, RankedTensorType::get({rows, columns}, k.getIntegerType(width)),
      AffineMap::get(ownDimensions + used.size(), symbols, expression), used);
}

Value rocq::createGather(LaunchBuilder &k, Value buffer, Type element,
                         Value offsets, int columns, Int first, AffineExpr size,
                         Value mask) {
  Value start = first.is(0) ? Value() : k.i64(first);
  return block::GatherOp::create(
      k, RankedTensorType::get({block::getRows(offsets), columns}, element),
      k.read(buffer), offsets, start, k.i64(k.size(size)), mask);
}

Value rocq::loadNumber(LaunchBuilder &k, Value buffer, Type element) {
  AffineExpr one = k.getAffineConstantExpr(1);
  return loadBlocks(k, {.rows = 1, .columns = 1, .inBounds = true}, buffer,
                    block::ViewType::get(one, one, element));
}

bool rocq::isWithinReach(ProgramBuilder &program, Value tensor) {
  std::optional<int64_t> bytes =
      getConstant(program.getBytes(tensor, StoragePart::Data));
  return bytes && *bytes <= tile::maxDescriptorBytes;
}

/// Where the rows of the domain lead `position` and few elements follow each,
/// the number of these leading axes.
static std::optional<size_t> countRowAxes(Value tensor,
                                          ArrayRef<AffineExpr> shape,
                                          ArrayRef<AffineExpr> position,
                                          Extent domain) {
  // Far more rows than a workgroup has are still within 2 GiB.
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

int rocq::countAdjacent(ArrayRef<AffineExpr> shape,
                        ArrayRef<AffineExpr> position, Extent domain,
                        int most) {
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
  int64_t count = most;
  for (AffineExpr size : {first, shape.back(), domain.columns})
    count = std::gcd(count, size.getLargestKnownDivisor());
  return int(count);
}

static bool dependsOn(const Position &position, unsigned dimension) {
  return llvm::any_of(position, [&](AffineExpr coordinate) {
    return coordinate.isFunctionOfDim(dimension);
  });
}

static Value gatherAt(LaunchBuilder &k, const TilePlace &place, Value tensor,
                      const Position &position, const Access &access) {
  ProgramBuilder &program = k.getProgram();
  Shape shape = access.shapes.getShape(tensor);
  int columns = 1, adjacent = 1;
  if (dependsOn(position, 1)) {
    columns = place.columns;
    adjacent = countAdjacent(shape, position, access.domain, columns);
  }

  IndexBuilder index(k);
  std::optional<size_t> rowAxes =
      countRowAxes(tensor, shape, position, access.domain);
  AffineExpr offset = program.getSize(0);
  Int first;
  if (rowAxes.value_or(0) != 0) {
    offset = index.getRow() + index.add(place.row);
    first = wide(place.baseRow) *
            k.size(getProduct(ArrayRef(shape).drop_front(*rowAxes),
                              k.getContext()));
  }
  for (size_t axis : llvm::seq(rowAxes.value_or(0), shape.size()))
    offset =
        offset * shape[axis] + index.locate(position[axis], place, adjacent);

  Value offsets = index.build(
      offset, dependsOn(position, 0) ? place.rows : 1, columns / adjacent,
      rowAxes || isWithinReach(program, tensor) ? 32 : 64);
  return createGather(k, program.getStorage(tensor).data,
                      getElementTypeOrSelf(tensor), offsets, columns, first,
                      getProduct(shape, k.getContext()));
}

Value rocq::loadAt(LaunchBuilder &k, const TilePlace &place, Value tensor,
                   const Position &position, const Access &access) {
  if (dependsOn(position, 1) && access.isOwn(tensor, position))
    return loadTile(k, place, tensor);

  Value buffer = k.getProgram().getStorage(tensor).data;
  Type element = getElementTypeOrSelf(tensor);
  AffineExpr one = k.getAffineConstantExpr(1);
  if (getProduct(access.shapes.getShape(tensor), k.getContext()) == 1)
    return loadNumber(k, buffer, element);
  if (access.isPerRow(tensor, position))
    return loadBlocks(k, place, buffer,
                      block::ViewType::get(access.domain.rows, one, element),
                      Format::whole);

  // A bias.
  Access firstRow{access.shapes, {one, access.domain.columns}};
  if (firstRow.isOwn(tensor, position))
    return loadTile(k,
                    {.rows = 1,
                     .columns = place.columns,
                     .baseColumn = place.baseColumn,
                     .column = place.column,
                     .inBounds = place.inBounds},
                    tensor);
  return gatherAt(k, place, tensor, position, access);
}

Value rocq::gatherElements(LaunchBuilder &k, Value tensor,
                           ValueRange coordinates) {
  ProgramBuilder &program = k.getProgram();
  Value buffer = program.getStorage(tensor).data;
  Type element = getElementTypeOrSelf(tensor);
  if (coordinates.empty())
    return loadNumber(k, buffer, element);

  int rows = block::getRows(coordinates.front());
  int columns = block::getColumns(coordinates.front());
  Shape shape = program.getShapes().getShape(tensor);
  IndexBuilder index(k);
  AffineExpr offset = program.getSize(0);
  Value mask;
  for (auto [coordinate, size] : llvm::zip(coordinates, shape)) {
    offset = offset * size + index.add(coordinate);
    Value inside = arith::CmpIOp::create(
        k, arith::CmpIPredicate::ult, coordinate,
        block::createBroadcast(k, k.i64(k.size(size)), rows, columns));
    mask = mask ? arith::AndIOp::create(k, mask, inside) : inside;
  }
  Value offsets = index.build(offset, rows, columns,
                              isWithinReach(program, tensor) ? 32 : 64);
  return createGather(k, buffer, element, offsets, columns, 0,
                      getProduct(shape, k.getContext()), mask);
}

block::TileValue rocq::countColumns(LaunchBuilder &k, int rows, int columns,
                                    int vector) {
  using namespace block;
  auto plain = RankedTensorType::get({rows, columns}, k.getI32Type());
  Layout layout =
      getBlockedLayout(getLinearExtent(rows), columns, vector, k.getWaveSize(),
                       k.getThreads() / k.getWaveSize());
  Value counts = IotaOp::create(k, withLayout(plain, layout), 1);
  return {k, ConvertLayoutOp::create(k, plain, counts)};
}
