//===- GatherRows.cpp - Rows that indices name ----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/RocqToBlock/Indexing.h"
#include "Conversion/RocqToBlock/Routing/Routing.h"
#include "Dialect/Block/Utils/TileMath.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace rocq;
using namespace rocq::block;

bool rocq::mayFail(const Shapes &shapes, GatherRowsOp op) {
  AffineExpr rows = shapes.getDim(op.getTable(), 0);
  if (auto sort = findSort(op.getIndices(), Sorted::Places))
    return rows != shapes.getDim(sort.getTokens(), 0);
  if (auto sort = findSort(op.getIndices(), Sorted::Tokens))
    return rows != shapes.getDim(sort.getChoices(), 0);
  auto sort = findSort(op.getIndices(), Sorted::Experts);
  return !sort || rows != sort.getExpertCount();
}

/// Raises the flag for a wrong index, unless it lies past the tensor's end.
static void checkRows(LaunchBuilder &k, const TilePlace &place, GatherRowsOp op,
                      AffineExpr coordinate, Extent domain, TileValue rows) {
  ProgramBuilder &program = k.getProgram();
  TileValue isWrong =
      isOutside(rows + 1, k.scalar(program.getDim(op.getTable(), 0)) + 1) &
      (TileValue::count(k, 0, place.rows) <
       k.scalar(domain.rows) - place.getRow());
  if (coordinate.isFunctionOfDim(1))
    isWrong = isWrong & (TileValue::count(k, 1, place.columns) <
                         k.scalar(domain.columns) - place.getColumn());
  FlagOp::create(k, k.write(program.getFlag(op)), isWrong);
}

Value rocq::gatherRows(LaunchBuilder &k, const TilePlace &place,
                       GatherRowsOp op, ArrayRef<AffineExpr> position,
                       Extent domain, ValueRange indices, bool isFresh) {
  ProgramBuilder &program = k.getProgram();
  if (mayFail(program.getShapes(), op))
    for (Value rows : indices)
      checkRows(k, place, op, position[0], domain, {k, rows});

  Value table = op.getTable();
  Type element = op.getType().getElementType(), f32 = k.getF32Type();
  if (auto type = dyn_cast<QuantizedType>(table.getType())) {
    Value rows = createBroadcast(k, indices[0], place.rows, 1);
    QuantizedTile tile =
        gatherQuantizedTile(k, place, table, op.getIndices(), rows);
    return TileValue(k, dequantizeCodes(k, type.getFormat(), tile))
        .convert(element);
  }
  Shape shape = program.getShapes().getShape(table);
  AffineExpr size = getProduct(shape, k.getContext());
  int height =
      position[1].isFunctionOfDim(0) ? place.rows : getRows(indices[0]);
  int width =
      position[1].isFunctionOfDim(1) ? place.columns : getColumns(indices[0]);
  int run = getColumns(indices[0]) > 1
                ? 1
                : countAdjacent(shape, position, domain, width);
  auto gather = [&](Value tile) {
    TileValue rows(k, tile), isZero = isOutside(rows, k.scalar(shape[0]));
    IndexBuilder index(k);
    Value offsets =
        index.build(index.add(Value(select(isZero, 0, rows))) * shape[1] +
                        index.locate(position[1], place, run),
                    height, width / run,
                    isFresh || isWithinReach(program, table) ? 32 : 64);
    Value gathered = createGather(
        k, program.getStorage(table).data, getElementTypeOrSelf(table), offsets,
        width, 0, size, isFalse(k, isZero).repeat(height, width / run));
    gathered.getDefiningOp<GatherOp>().setCoherent(isFresh);
    return TileValue(k, gathered);
  };
  auto add = [&] {
    auto terms = llvm::map_to_vector(indices, gather);
    TileValue sum = terms.front();
    for (TileValue term : llvm::drop_begin(terms))
      sum = sum.convert(f32) + term.convert(f32);
    return KernelBuilder::Values{sum.convert(element)};
  };
  // Else each gather would test for an empty table in a branch of its own, and
  // wait there for its rows.
  return k.when(k.size(size) != 0, add,
                createSplat(k, k.getZeroAttr(element), height, width))[0];
}
