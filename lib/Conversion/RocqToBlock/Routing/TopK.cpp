//===- TopK.cpp - The largest elements of each row ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/RocqToBlock/Routing/Routing.h"

#include "Dialect/Block/Utils/TileMath.h"

using namespace mlir;
using namespace rocq;
using namespace rocq::block;
using Values = KernelBuilder::Values;
using vector::CombiningKind;

/// Below the order of any float, and above any rank.
static constexpr int excluded = INT32_MIN, unranked = INT32_MAX;

/// Integers that compare as the floats do. The zeros are equal, and NaN is the
/// largest.
static TileValue getOrder(LaunchBuilder &k, TileValue floats) {
  TileValue bits(k, arith::BitcastOp::create(
                        k, getTileType(floats).clone(k.getI32Type()), floats));
  TileValue magnitude = bits & INT32_MAX;
  return select(isEqual(floats, floats),
                select(bits < 0, 0 - magnitude, magnitude), INT32_MAX);
}

/// The ranks of the `count` largest in each of a row's `blocks`. Elements with
/// one label are taken together, and the lowest label wins a tie.
static TileValue rank(LaunchBuilder &k, TileValue order, TileValue labels,
                      int64_t count, int blocks) {
  int rows = getRows(order), columns = getColumns(order);
  Value none = TileValue::fill(k, k.getI32IntegerAttr(unranked), rows, columns);
  auto takeBest = [&](Int step, ValueRange carried) -> Values {
    TileValue left(k, carried[0]), ranks(k, carried[1]);
    TileValue best = left.reduce(CombiningKind::MAXSI, rows, blocks);
    TileValue label = select(isEqual(left, best), labels, unranked)
                          .reduce(CombiningKind::MINSI, rows, blocks);
    TileValue isTaken = isEqual(labels, label);
    return {select(isTaken, excluded, left), select(isTaken, step, ranks)};
  };
  return {k, k.loop(0, count, 1, {order, none}, takeBest)[1]};
}

/// For each column, the score of its group.
static TileValue scoreGroups(LaunchBuilder &k, TopKOp op, TileValue keys,
                             TileValue order, TileValue labels) {
  int rows = getRows(keys), columns = getColumns(keys);
  auto sumBest = [&](TileValue among, int blocks) {
    TileValue ranks = rank(k, among, labels, op.getGroupTop(), blocks);
    return select(ranks < unranked, keys, 0)
        .reduce(CombiningKind::ADD, rows, blocks);
  };
  int64_t size = op.getGroupSize();
  if (llvm::isPowerOf2_64(size))
    return sumBest(order, int(columns / size)).repeat(rows, columns);
  auto scoreOne = [&](Int group, ValueRange scores) -> Values {
    TileValue isOwn = isEqual(labels / size, group);
    return {select(isOwn, sumBest(select(isOwn, order, excluded), 1),
                   TileValue(k, scores[0]))};
  };
  return {k, k.loop(0, op.getGroups(), 1, Value(keys), scoreOne)[0]};
}

void rocq::storeTopK(LaunchBuilder &k, const TilePlace &place, TopKOp op,
                     Value values, Value keys) {
  TileValue labels = TileValue::count(k, 1, place.columns);
  TileValue exists = labels < op.getColumns();
  TileValue order = select(exists, getOrder(k, {k, keys}), excluded);
  if (op.getKeptGroups() < op.getGroups()) {
    TileValue scores =
        getOrder(k, scoreGroups(k, op, {k, keys}, order, labels));
    TileValue ranks = rank(k, select(exists, scores, excluded),
                           labels / op.getGroupSize(), op.getKeptGroups(), 1);
    order = select(ranks < unranked, order, excluded);
  }
  TileValue ranks = rank(k, order, labels, op.getChosen(), 1);
  TileValue isChosen = ranks < unranked, chosen(k, values);
  if (op.getNormalize())
    chosen =
        chosen /
        (select(isChosen, chosen, 0).reduce(CombiningKind::ADD, place.rows, 1) +
         TopKOp::leastSum);
  if (FloatAttr scale = op.getScaleAttr())
    chosen = chosen * scale.getValueAsDouble();

  ProgramBuilder &program = k.getProgram();
  Type i64 = k.getI64Type();
  TileValue rows = TileValue::count(k, 0, place.rows).convert(i64) +
                   TileValue(k, k.i64(place.getRow()));
  TileValue isRow =
      rows < TileValue(k, k.i64(k.scalar(program.getRows(op.getInput()))));
  auto store = [&](Value result, TileValue tile, TileValue column,
                   TileValue isWanted) {
    if (result.use_empty())
      return;
    ScatterOp::create(k, tile.repeat(place.rows, place.columns),
                      k.write(program.getStorage(result).data),
                      rows * (op.getChosen() + op.getAlways()) +
                          column.convert(i64),
                      isRow & isWanted);
  };
  store(op.getValues(), chosen, ranks, isChosen);
  store(op.getIndices(), labels, ranks, isChosen);
  if (int64_t always = op.getAlways()) {
    TileValue ones = TileValue::fill(k, k.getF32FloatAttr(1), 1, 1);
    TileValue column = labels + op.getChosen();
    store(op.getValues(), ones, column, labels < always);
    store(op.getIndices(), labels + op.getColumns(), column, labels < always);
  }
}
