//===- Attention.cpp - Attention, with all scores in memory ---------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/RocqToLinalg/Attention.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace rocq;
using namespace rocq::reference;

namespace {
/// Where a query finds its keys.
struct Keys {
  /// How many its sequence has up to the query's own, and in all.
  Int before, count;
  /// The first two coordinates of a key.
  std::function<Index(Int)> locate;
};
} // namespace

/// For each token, the last sequence that starts at or before it.
static Value findSequences(GenericBuilder &b, PagedAttentionOp op,
                           OpFoldResult tokens) {
  auto getLoop = [&](unsigned loop) {
    return AffineMap::get(2, 0, b.getAffineDimExpr(loop));
  };
  return b.accumulate({tokens}, b.getI64Type(), op.getQueryStarts(),
                      {getLoop(1), getLoop(0)}, [&](ValueRange v) {
                        return select(wide(Int(b, v[0])) <= b.getLoopIndex(0),
                                      b.getLoopIndex(1), Int(b, v[1]))
                            .get(b);
                      });
}

static Keys findPagedKeys(GenericBuilder &b, PagedAttentionOp op,
                          Value sequences, Int token) {
  Int sequence(b, b.read(sequences, token));
  Int isListed = sequence < b.toInt(b.getSizes(op.getLengths()).front());
  auto readOwn = [&](Value tensor, Int index) {
    return wide(Int(b, b.when(isListed, Int(0).get(b),
                              [&] { return b.read(tensor, index); })));
  };
  Int count = readOwn(op.getLengths(), sequence);
  Int later =
      max(readOwn(op.getQueryStarts(), sequence + 1), token + 1) - (token + 1);
  return {
      count - min(later, count), count, [&b, op, sequence](Int key) mutable {
        Int page =
            b.readInt(op.getBlockTable(), {sequence, key / op.getPageSize()});
        return Index{page, key % op.getPageSize()};
      }};
}

SmallVector<Value> reference::attend(GenericBuilder &b, AttentionOpInterface op,
                                     Value query, Value key, Value value) {
  using namespace arith;
  Type f64 = b.getF64Type(), element = getElementTypeOrSelf(op.getOutput());
  auto constant = [&](double number) -> Value {
    return ConstantOp::create(b, b.getF64FloatAttr(number));
  };
  auto multiply = [&](Value x, Value y) -> Value {
    return y ? MulFOp::create(b, x, convertFloat(b, y, f64)) : x;
  };

  // A row is a head of a query.
  auto paged = dyn_cast<PagedAttentionOp>(*op);
  Sizes sizes = b.getSizes(query, op.getValueSize());
  Sizes rows(ArrayRef(sizes).drop_back()), pairs = rows;
  unsigned rank = sizes.size();
  Value sequences = paged ? findSequences(b, paged, rows.front()) : Value();
  pairs.push_back(
      paged ? b.toIndex(b.toInt(b.getSizes(paged.getBlockTable()).back()) *
                        paged.getPageSize())
            : b.getSizes(key)[1]);
  auto findKeys = [&] {
    Int first = b.getLoopIndex(0);
    if (paged)
      return findPagedKeys(b, paged, sequences, first);
    Int count = b.toInt(pairs.back()),
        later = b.toInt(rows[1]) - (b.getLoopIndex(1) + 1);
    return Keys{count - min(later, count), count,
                [first](Int place) { return Index{first, place}; }};
  };
  auto isSeen = [&](const Keys &keys, Int place) {
    Int seen = place < (op.isCausal() ? keys.before : keys.count);
    return op.getWindow()
               ? seen & (keys.before <= place + int64_t(*op.getWindow()))
               : seen;
  };
  auto readSeen = [&](Value tensor, Int place, Int column) {
    Keys keys = findKeys();
    Int head = b.getLoopIndex(rank - 2) / op.getGroup();
    return b.when(isSeen(keys, place), constant(0), [&] {
      Index index = keys.locate(place);
      index.append({head, column});
      return b.read(tensor, index);
    });
  };
  // The loops are the axes of the result, and then the one that is summed over.
  AffineMap loops = b.getMultiDimIdentityMap(rank + 1),
            each = b.getMultiDimIdentityMap(rank),
            row = each.getMajorSubMap(rank - 1);
  auto contract = [&](const Sizes &result, Value lhs,
                      function_ref<Value(Value, Int, Int)> term) {
    return b.accumulate(
        result, f64, lhs, {loops.dropResult(rank - 1), loops.dropResult(rank)},
        [&](ValueRange v) -> Value {
          return AddFOp::create(
              b, v[1],
              term(v[0], b.getLoopIndex(rank - 1), b.getLoopIndex(rank)));
        });
  };

  Value dots = contract(pairs, query, [&](Value x, Int place, Int column) {
    return multiply(x, readSeen(key, place, column));
  });
  Value scores = b.generate(pairs, f64, [&](const Index &index) -> Value {
    Value score = multiply(multiply(b.read(dots, index), op.getKeyScale()),
                           constant(op.getScaleOrDefault()));
    if (FloatAttr softcap = op.getSoftcapAttr()) {
      Value cap = constant(softcap.getValueAsDouble());
      score =
          multiply(math::TanhOp::create(b, DivFOp::create(b, score, cap)), cap);
    }
    return SelectOp::create(b, isSeen(findKeys(), index.back()).get(b), score,
                            constant(-INFINITY));
  });

  // A finite start gives weights of zero to a query that sees no key.
  Value maxima = b.accumulate(
      rows, f64, scores, {each, row},
      [&](ValueRange v) -> Value { return MaximumFOp::create(b, v[0], v[1]); },
      constant(std::numeric_limits<double>::lowest()));
  auto weigh = [&](Value score, Value maximum) -> Value {
    return math::ExpOp::create(b, SubFOp::create(b, score, maximum));
  };
  Value weights = b.generate(pairs, f64, [&](const Index &index) {
    return weigh(b.read(scores, index),
                 b.read(maxima, ArrayRef(index).drop_back()));
  });
  Value totals =
      b.accumulate(rows, f64, weights, {each, row}, [&](ValueRange v) -> Value {
        return AddFOp::create(b, v[0], v[1]);
      });
  Value logarithms = b.generate(rows, f64, [&](const Index &index) -> Value {
    Value maximum = b.read(maxima, index), total = b.read(totals, index);
    if (op.getSinks()) {
      Value sink = convertFloat(b, b.read(op.getSinks(), index.back()), f64);
      Value highest = MaximumFOp::create(b, maximum, sink);
      total = AddFOp::create(b, multiply(total, weigh(maximum, highest)),
                             weigh(sink, highest));
      maximum = highest;
    }
    return AddFOp::create(b, maximum, math::LogOp::create(b, total));
  });

  auto round = [&](Value x) {
    return convertFloat(b, convertFloat(b, x, b.getF32Type()), element);
  };
  Value sums =
      contract(sizes, weights, [&](Value weight, Int column, Int place) {
        return multiply(readSeen(value, place, column), round(weight));
      });
  SmallVector<Value> results{
      b.generate(sizes, element, [&](const Index &index) {
        ArrayRef<Int> own = ArrayRef(index).drop_back();
        Value total = b.read(totals, own);
        Value mean =
            op.getSinks()
                ? multiply(b.read(sums, index),
                           weigh(b.read(maxima, own), b.read(logarithms, own)))
                : DivFOp::create(b, b.read(sums, index), total);
        return round(SelectOp::create(
            b, CmpFOp::create(b, CmpFPredicate::OEQ, total, constant(0)),
            constant(0), multiply(mean, op.getValueScale())));
      })};
  if (op.getLse())
    results.push_back(b.generate(rows, b.getF32Type(), [&](const Index &index) {
      return convertFloat(b, b.read(logarithms, index), b.getF32Type());
    }));
  return results;
}
