//===- Sort.cpp - Choices in the order of their experts -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A workgroup takes one expert and one stretch of the choices. It counts those
// that come before its own, which gives its first row, and then numbers its
// own. No workgroup waits for another, and the order is the same in every run.
//
//===----------------------------------------------------------------------===//

#include "Conversion/RocqToBlock/Indexing.h"
#include "Conversion/RocqToBlock/Routing/Routing.h"

using namespace mlir;
using namespace rocq;
using namespace rocq::block;
using Values = KernelBuilder::Values;

/// Every workgroup counts all choices, so there are only a few stretches.
static AffineExpr countStretches(ProgramBuilder &program, SortByExpertOp op) {
  constexpr int64_t leastChoices = 4096, most = 8;
  return getLesser(program.getDim(op.getTokens(), 0).floorDiv(leastChoices) + 1,
                   program.getSize(most));
}

namespace {
class Sorter {
public:
  Sorter(LaunchBuilder &k, SortByExpertOp op);

  void emit();

private:
  TileValue load(Value tensor, Int first);
  TileValue findExperts(TileValue chosen, Int first, bool raises);
  /// Returns the row after the last that it has given out.
  Int place(Int first, Int row);

  LaunchBuilder &k;
  ProgramBuilder &program;
  SortByExpertOp op;
  int64_t experts;
  AffineExpr choices;
  /// The choices in a tile.
  int columns;
  /// The skipped choices count as those of one more expert.
  Int own, stretch;
};
} // namespace

Sorter::Sorter(LaunchBuilder &k, SortByExpertOp op)
    : k(k), program(k.getProgram()), op(op), experts(op.getExpertCount()),
      choices(program.getDim(op.getTokens(), 0)), columns(8 * k.getThreads()),
      own(k.workgroup() % (experts + 1)),
      stretch(k.workgroup() / (experts + 1)) {}

TileValue Sorter::load(Value tensor, Int first) {
  auto type =
      ViewType::get(program.getSize(1), choices,
                    cast<ShapedType>(tensor.getType()).getElementType());
  Value view =
      createView(k, k.read(program.getStorage(tensor).data), type, 0, first);
  return {k, createLoad(k, view, 0, 0, 1, columns)};
}

/// What is no choice, past the end, comes after all experts.
TileValue Sorter::findExperts(TileValue chosen, Int first, bool raises) {
  TileValue exists =
      TileValue::count(k, 1, columns) < k.scalar(choices) - first;
  auto check = [&](Int end) {
    if (raises)
      FlagOp::create(k, k.write(program.getFlag(op)),
                     exists & isOutside(chosen + 1, end + 1));
    return isOutside(chosen, end);
  };
  if (Value map = op.getMap()) {
    AffineExpr size = program.getDim(map, 0);
    TileValue isSkipped = check(k.scalar(size));
    Value mapped = createGather(k, program.getStorage(map).data, k.getI32Type(),
                                select(isSkipped, 0, chosen), columns, 0, size);
    chosen = select(isSkipped, -1, TileValue(k, mapped));
  }
  return select(exists, select(check(experts), experts, chosen), experts + 1);
}

Int Sorter::place(Int first, Int row) {
  TileValue chosen = load(op.getChoices(), first);
  TileValue weights = op.getWeights() ? load(op.getWeights(), first) : 0;
  TileValue isOwn = isEqual(findExperts(chosen, first, /*raises=*/true), own);
  TileValue ones = select(isOwn, 1, 0);
  TileValue rows = TileValue(k, ScanOp::create(k, Value(ones))) + (row - 1);
  TileValue numbers = TileValue::count(k, 1, columns) + first;
  auto scatter = [&](Value result, TileValue tile, TileValue at) {
    if (result && !result.use_empty())
      ScatterOp::create(k, tile.repeat(1, columns),
                        k.write(program.getStorage(result).data),
                        at.convert(k.getI64Type()), isOwn);
  };
  TileValue isSkipped(k, k.i1(own == experts));
  scatter(op.getRowWeights(), weights, rows);
  scatter(op.getTokens(), numbers / op.getChoicesPerToken(), rows);
  scatter(op.getExperts(), select(isSkipped, -1, own), rows);
  scatter(op.getPlaces(), select(isSkipped, -1, rows), numbers);
  return row + ones.getSum();
}

void Sorter::emit() {
  Int all = k.scalar(choices);
  Int length =
      ceilDiv(ceilDiv(all, columns), k.scalar(countStretches(program, op))) *
      columns;
  Int begin = stretch * length;
  auto count = [&](Int first, ValueRange carried) -> Values {
    Value next = load(op.getChoices(), first + columns);
    TileValue expert = findExperts({k, carried[2]}, first, /*raises=*/false);
    TileValue isEarlier = expert < own + narrow(first < begin);
    return {TileValue(k, carried[0]) + select(isEarlier, 1, 0),
            TileValue(k, carried[1]) + select(isEqual(expert, own), 1, 0),
            next};
  };
  Value zeros = TileValue::fill(k, k.getI32IntegerAttr(0), 1, columns);
  Values sums =
      k.loop(0, all, columns, {zeros, zeros, load(op.getChoices(), 0)}, count);
  Int firstRow = TileValue(k, sums[0]).getSum();
  Int rows = TileValue(k, sums[1]).getSum();

  if (!op.getCounts().use_empty())
    k.when(stretch == 0, [&] {
      auto type = ViewType::get(program.getSize(experts), program.getSize(1),
                                k.getI32Type());
      Value pointer = k.write(program.getStorage(op.getCounts()).data);
      createStore(k, createBroadcast(k, k.i32(rows), 1, 1),
                  createView(k, pointer, type, own, 0), 0, 0);
    });
  Int end = select(rows == 0, 0, min(begin + length, all));
  k.loop(begin, end, columns, k.i32(firstRow), [&](Int first, ValueRange row) {
    return Values{k.i32(place(first, k.wrap(row[0])))};
  });
}

AffineExpr rocq::countWorkgroups(ProgramBuilder &program, SortByExpertOp op) {
  return countStretches(program, op) * (op.getExpertCount() + 1);
}

void rocq::emitSort(LaunchBuilder &k, SortByExpertOp op) {
  Sorter(k, op).emit();
}

void rocq::launchSort(ProgramBuilder &program, SortByExpertOp op) {
  constexpr int threads = 256;
  LaunchBuilder k(program, op.getLoc(), "sort", threads);
  emitSort(k, op);
  k.launch(countWorkgroups(program, op));
}
