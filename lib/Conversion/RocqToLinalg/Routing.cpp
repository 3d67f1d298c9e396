//===- Routing.cpp - Routing, as plainly as can be ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/RocqToLinalg/Routing.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace rocq;
using namespace rocq::reference;

/// An i32 of -1, as `readInt` gives it.
static constexpr int64_t skipped = UINT32_MAX;

/// The sum of `getTerm` from 0 to `end`, in the terms' `type`.
static Value sumOver(GenericBuilder &b, Int end, Type type,
                     function_ref<Value(Int)> getTerm) {
  Value zero = arith::ConstantOp::create(b, b.getZeroAttr(type));
  Value first = b.toIndex(0), last = b.toIndex(end), step = b.toIndex(1);
  auto loop = scf::ForOp::create(b, first, last, step, zero);
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(loop.getBody());
  Value sum = loop.getRegionIterArg(0);
  Value term = getTerm(b.toInt(loop.getInductionVar()));
  scf::YieldOp::create(b, type.isInteger()
                              ? Value(arith::AddIOp::create(b, sum, term))
                              : arith::AddFOp::create(b, sum, term));
  return loop.getResult(0);
}

static Int count(GenericBuilder &b, Int end, function_ref<Int(Int)> getTerm) {
  return Int(b, sumOver(b, end, b.getI32Type(), [&](Int index) {
               return b.toBits(getTerm(index), 32);
             }));
}

/// `read()` if `isWanted`, and else an f32 zero.
static Value readIf(GenericBuilder &b, Int isWanted,
                    function_ref<Value()> read) {
  return sumOver(b, wide(isWanted), b.getF32Type(),
                 [&](Int) { return read(); });
}

/// How many elements of its row come before each, of those that `compete` with
/// it.
static Value rank(GenericBuilder &b, Value keys,
                  function_ref<Int(Index, Int)> compete) {
  Sizes sizes = b.getSizes(keys);
  return b.generate(sizes, b.getI32Type(), [&](const Index &index) {
    Value own = b.read(keys, index);
    auto isBefore = [&](Int column) {
      using enum arith::CmpFPredicate;
      Value other = b.read(keys, atColumn(index, column));
      auto isLarger = [&](Value x, Value y) {
        return Int(b, arith::CmpFOp::create(b, UGT, x, y)) &
               Int(b, arith::CmpFOp::create(b, ORD, y, y));
      };
      return compete(index, column) &
             (isLarger(other, own) |
              (!isLarger(own, other) & (column < index[1])));
    };
    return count(b, b.toInt(sizes[1]), isBefore).get(b);
  });
}

SmallVector<Value> reference::selectTop(GenericBuilder &b, TopKOp op) {
  Type f32 = b.getF32Type();
  Value keys = op.getKeys() ? op.getKeys() : op.getInput();
  int64_t size = op.getGroupSize(), columns = op.getColumns();
  Value inGroup = rank(b, keys, [&](Index own, Int other) {
    return own[1] / size == other / size;
  });
  Value scores = b.generate(
      b.getSizes(keys, op.getGroups()), f32, [&](const Index &group) {
        return sumOver(b, size, f32, [&](Int member) {
          Index at = atColumn(group, group[1] * size + member);
          return readIf(b, b.readInt(inGroup, at) < op.getGroupTop(),
                        [&] { return b.read(keys, at); });
        });
      });
  Value groups =
      rank(b, scores, [](const Index &, Int) { return Int::getBool(true); });
  auto isKept = [&](const Index &row, Int column) {
    return b.readInt(groups, atColumn(row, column / size)) < op.getKeptGroups();
  };
  Value ranks = rank(b, keys, isKept);

  int64_t chosen = op.getChosen();
  Sizes sizes = b.getSizes(keys, chosen + op.getAlways());
  Value indices = b.generate(sizes, b.getI32Type(), [&](const Index &index) {
    Int found = count(b, columns, [&](Int column) {
      Int place = b.readInt(ranks, atColumn(index, column));
      return select(isKept(index, column) & (place == index[1]), column, 0);
    });
    return b.toBits(
        select(index[1] < chosen, found, index[1] - chosen + columns), 32);
  });
  Value values = b.generate(sizes, f32, [&](const Index &index) -> Value {
    auto getValue = [&](Int place) {
      Int column = b.readInt(indices, atColumn(index, place));
      return b.read(op.getInput(), atColumn(index, column));
    };
    Value value = getValue(min(index[1], chosen - 1));
    if (op.getNormalize())
      value = arith::DivFOp::create(
          b, value,
          arith::AddFOp::create(b, sumOver(b, chosen, f32, getValue),
                                Real(TopKOp::leastSum).get(b)));
    if (FloatAttr scale = op.getScaleAttr())
      value =
          arith::MulFOp::create(b, value, arith::ConstantOp::create(b, scale));
    return arith::SelectOp::create(b, (index[1] < chosen).get(b), value,
                                   Real(1).get(b));
  });
  return {values, indices};
}

SmallVector<Value> reference::sortByExpert(GenericBuilder &b,
                                           SortByExpertOp op) {
  Type i32 = b.getI32Type();
  Sizes sizes = b.getSizes(op.getChoices());
  int64_t experts = op.getExpertCount(), each = op.getChoicesPerToken();
  Int total = b.toInt(sizes[0]) * each;
  Sizes rows = {getAsOpFoldResult(b.toIndex(total))};
  auto check = [&](Int number, Int end) {
    b.require((number < end) | (number == skipped),
              "an expert's number is neither -1 nor in range");
  };
  Value flat = b.generate(rows, i32, [&](Index index) {
    Int expert = b.readInt(op.getChoices(), {index[0] / each, index[0] % each});
    if (Value map = op.getMap()) {
      check(expert, b.toInt(b.getSizes(map)[0]));
      Int isChosen = expert != skipped;
      Int mapped =
          count(b, wide(isChosen), [&](Int) { return b.readInt(map, expert); });
      expert = select(isChosen, mapped, expert);
    }
    check(expert, experts);
    return b.toBits(expert, 32);
  });
  // As an unsigned number, -1 comes last.
  Value places = b.generate(rows, i32, [&](Index index) {
    Int own = b.readInt(flat, index);
    return count(b, total,
                 [&](Int choice) {
                   Int other = b.readInt(flat, choice);
                   return (other < own) |
                          ((other == own) & (choice < index[0]));
                 })
        .get(b);
  });
  auto forEachRow = [&](Type element, function_ref<Value(Int)> getElement) {
    return b.generate(rows, element, [&](Index row) {
      return getElement(count(b, total, [&](Int choice) {
        return select(b.readInt(places, choice) == row[0], choice, 0);
      }));
    });
  };
  SmallVector<Value> results{
      b.generate({b.getIndexAttr(experts)}, i32,
                 [&](Index expert) {
                   return count(b, total,
                                [&](Int choice) {
                                  return b.readInt(flat, choice) == expert[0];
                                })
                       .get(b);
                 }),
      forEachRow(i32, [&](Int choice) { return b.toBits(choice / each, 32); }),
      forEachRow(i32, [&](Int choice) { return b.read(flat, choice); }),
      b.generate(sizes, i32, [&](Index index) {
        Int choice = index[0] * each + index[1];
        return b.toBits(select(b.readInt(flat, choice) == skipped, skipped,
                               b.readInt(places, choice)),
                        32);
      })};
  if (Value weights = op.getWeights())
    results.push_back(forEachRow(b.getF32Type(), [&](Int choice) {
      return b.read(weights, {choice / each, choice % each});
    }));
  return results;
}

Value reference::gatherRows(GenericBuilder &b, GatherRowsOp op, Value values) {
  Type f32 = b.getF32Type(), element = op.getType().getElementType();
  Sizes table = b.getSizes(values);
  Sizes sizes = {b.getSizes(op.getIndices())[0], table[1]};
  return b.generate(sizes, element, [&](Index index) {
    Value sum = sumOver(b, op.getTerms(), f32, [&](Int term) {
      Int row = b.readInt(op.getIndices(),
                          op.isSum() ? Index{index[0], term} : Index{index[0]});
      b.require((row < b.toInt(table[0])) | (row == skipped),
                "an index is neither -1 nor a row of the table");
      return readIf(b, row != skipped, [&] {
        return convertFloat(b, b.read(values, {row, index[1]}), f32);
      });
    });
    return convertFloat(b, sum, element);
  });
}
