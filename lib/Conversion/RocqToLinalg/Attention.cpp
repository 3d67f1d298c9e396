//===- Attention.cpp - Attention, with all scores in memory ---------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/RocqToLinalg/Attention.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;
using namespace rocq;
using namespace rocq::reference;

Value reference::attend(GenericBuilder &b, AttentionOp op) {
  Type f64 = b.getF64Type(), element = op.getType().getElementType();
  auto constant = [&](double value) -> Value {
    return arith::ConstantOp::create(b, b.getF64FloatAttr(value));
  };
  auto addProduct = [&](Value sum, Value x, Value y) -> Value {
    return arith::AddFOp::create(
        b, sum,
        arith::MulFOp::create(b, convertFloat(b, x, f64),
                              convertFloat(b, y, f64)));
  };

  // The loops are the three axes of a result's rows, and up to two more.
  AffineExpr batch, query, head, inner, innermost;
  bindDims(b.getContext(), batch, query, head, inner, innermost);
  AffineExpr keyHead = head.floorDiv(op.getHeads() / op.getKeyHeads());
  auto at = [&](unsigned loops, ArrayRef<AffineExpr> index) {
    return AffineMap::get(loops, 0, index, b.getContext());
  };
  AffineMap each = b.getMultiDimIdentityMap(4), row = each.getMajorSubMap(3),
            outer = at(5, {batch, query, head, inner});
  Sizes sizes = b.getSizes(op.getQuery(), op.getValueSize());
  Sizes rows(ArrayRef(sizes).drop_back()), pairs = rows;
  pairs.push_back(b.getSizes(op.getKey())[AttentionOp::Tokens]);

  Value dots =
      b.accumulate(pairs, f64, {op.getQuery(), op.getKey()},
                   {at(5, {batch, query, head, innermost}),
                    at(5, {batch, inner, keyHead, innermost}), outer},
                   [&](ValueRange v) { return addProduct(v[2], v[0], v[1]); });
  Value scores = b.generate(pairs, f64, [&](const Index &index) -> Value {
    Value score = arith::MulFOp::create(b, b.read(dots, index),
                                        constant(op.getScaleOrDefault()));
    if (!op.getCausal())
      return score;
    Int isSeen = index.back() + b.toInt(rows[AttentionOp::Tokens]) <=
                 index[AttentionOp::Tokens] + b.toInt(pairs.back());
    return arith::SelectOp::create(b, isSeen.get(b), score,
                                   constant(-INFINITY));
  });

  // A finite start gives weights of zero to a query that sees no key.
  Value maxima = b.accumulate(
      rows, f64, scores, {each, row},
      [&](ValueRange v) -> Value {
        return arith::MaximumFOp::create(b, v[0], v[1]);
      },
      constant(std::numeric_limits<double>::lowest()));
  Value weights = b.generate(pairs, f64, [&](const Index &index) -> Value {
    Value maximum = b.read(maxima, ArrayRef(index).drop_back());
    return math::ExpOp::create(
        b, arith::SubFOp::create(b, b.read(scores, index), maximum));
  });
  Value totals =
      b.accumulate(rows, f64, weights, {each, row}, [&](ValueRange v) -> Value {
        return arith::AddFOp::create(b, v[0], v[1]);
      });

  auto round = [&](Value x) {
    return convertFloat(b, convertFloat(b, x, b.getF32Type()), element);
  };
  Value sums = b.accumulate(
      sizes, f64, {weights, op.getValue()},
      {at(5, {batch, query, head, innermost}),
       at(5, {batch, innermost, keyHead, inner}), outer},
      [&](ValueRange v) { return addProduct(v[2], round(v[0]), v[1]); });
  return b.generate(sizes, element, [&](const Index &index) {
    Value total = b.read(totals, ArrayRef(index).drop_back());
    Value seesNothing =
        arith::CmpFOp::create(b, arith::CmpFPredicate::OEQ, total, constant(0));
    Value mean = arith::DivFOp::create(b, b.read(sums, index), total);
    return round(arith::SelectOp::create(b, seesNothing, constant(0), mean));
  });
}
