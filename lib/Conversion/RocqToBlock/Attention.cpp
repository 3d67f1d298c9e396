//===- Attention.cpp - Flash attention ------------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A workgroup has a tile of one head's queries. It takes the keys a step at a
// time, so that no score ever reaches memory. For each query it keeps the
// largest score so far, and two sums of exponentials relative to that score.
// Whenever the largest rises, both sums are scaled down to match.
//
//               keys ->
//     queries   . . . . x x          .  steps that all its queries see whole
//        |      . . . . . x x        x  steps that are masked
//
// Scores are in units of ln 2, since the hardware's exponential is 2^x.
//
//===----------------------------------------------------------------------===//

#include "Conversion/RocqToBlock/Attention.h"

#include "Conversion/RocqToPlan/LaunchBuilder.h"
#include "Dialect/Block/Utils/Build.h"
#include "Dialect/Rocq/Transforms/Matmuls.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/Support/FormatVariadic.h"

#include <numbers>

using namespace mlir;
using namespace rocq;
using namespace rocq::block;
using enum AttentionOp::Axis;
using vector::CombiningKind;

namespace {

/// An online softmax. Each tile has a row for each query.
struct Softmax {
  Value maximum, total, weighted;

  static Softmax from(ValueRange tiles) {
    return {tiles[0], tiles[1], tiles[2]};
  }
  SmallVector<Value> getTiles() const { return {maximum, total, weighted}; }
};

class AttentionKernel : LaunchBuilder {
public:
  AttentionKernel(ProgramBuilder &program, AttentionOp op, const Tiling &tiling,
                  const MatrixInstruction &instruction);
  void emit();

private:
  Softmax attend(Softmax softmax, Value query, Int begin, Int end,
                 bool isMasked);
  Softmax step(Softmax before, Value query, Int firstKey, bool isMasked);
  Value mask(Value scores, Int firstKey);
  Value normalize(const Softmax &softmax);

  Int countSeenKeys(Int query);
  Value open(Value pointer, Value tensor, Int firstToken, Int column);
  Value load(Value tensor, Int firstToken, Int column, int tokens, int size);
  Value multiply(Value lhs, Value rhs, Value accumulators);
  Value fill(float number, int columns);
  Value reduceRows(CombiningKind kind, Value tile);
  /// An elementwise op, for which `b` is repeated to the shape of `a`.
  template <typename Op>
  Value apply(Value a, Value b) {
    return Op::create(*this, a,
                      createBroadcast(*this, b, getRows(a), getColumns(a)));
  }

  AttentionOp op;
  Tiling tiling;
  const MatrixInstruction &instruction;
  int keySize = getProblem(op).getPaddedKeySize();
  /// The lengths, and the place of this workgroup.
  Int queries, keys, batch, head, firstQuery, firstColumn;
};

} // namespace

//===----------------------------------------------------------------------===//
// The algorithm
//===----------------------------------------------------------------------===//

Softmax AttentionKernel::step(Softmax before, Value query, Int firstKey,
                              bool isMasked) {
  using namespace arith;
  Value key = load(op.getKey(), firstKey, 0, tiling.k, keySize);
  Value scores = apply<MulFOp>(
      multiply(query, key, fill(0, tiling.k)),
      fill(op.getScaleOrDefault() * std::numbers::log2e, tiling.k));
  if (isMasked)
    scores = mask(scores, firstKey);

  // `afn` lets a weight below 2^-126 be zero, which spares four instructions.
  Value maximum = apply<MaxNumFOp>(before.maximum,
                                   reduceRows(CombiningKind::MAXNUMF, scores));
  auto weigh = [&](Value tile) -> Value {
    return math::Exp2Op::create(*this, apply<SubFOp>(tile, maximum),
                                FastMathFlags::afn);
  };
  Value weights = weigh(scores), decay = weigh(before.maximum);
  Value total = apply<AddFOp>(apply<MulFOp>(before.total, decay),
                              reduceRows(CombiningKind::ADD, weights));
  Value rounded = TruncFOp::create(
      *this, getTileType(weights).clone(getElementTypeOrSelf(query)), weights);
  Value decayed = apply<MulFOp>(before.weighted, decay);

  Value value = load(op.getValue(), firstKey, firstColumn, tiling.k, tiling.n);
  Value transposed = TransposeOp::create(
      *this, getTileType(value).clone({tiling.n, tiling.k}), value);
  return {maximum, total, multiply(rounded, transposed, decayed)};
}

/// Gives minus infinity for the keys that a query does not see.
Value AttentionKernel::mask(Value scores, Int firstKey) {
  using namespace arith;
  auto count = [&](int axis, int rows, int columns) -> Value {
    return IotaOp::create(
        *this, RankedTensorType::get({rows, columns}, getI32Type()), axis);
  };
  // How many of the step's keys each query sees. It may be negative.
  Value seen = i32(keys - firstKey);
  if (op.getCausal())
    seen = apply<AddIOp>(count(0, tiling.m, 1),
                         i32(keys - firstKey - (queries - firstQuery - 1)));
  Value isSeen =
      CmpIOp::create(*this, CmpIPredicate::slt, count(1, tiling.m, tiling.k),
                     createBroadcast(*this, seen, tiling.m, tiling.k));
  return SelectOp::create(*this, isSeen, scores, fill(-INFINITY, tiling.k));
}

Softmax AttentionKernel::attend(Softmax softmax, Value query, Int begin,
                                Int end, bool isMasked) {
  Values last = loop(
      begin, end, tiling.k, softmax.getTiles(),
      [&](Int firstKey, ValueRange tiles) {
        return step(Softmax::from(tiles), query, firstKey, isMasked).getTiles();
      });
  last.front().getDefiningOp()->setAttr(BlockDialect::stagesAttrName,
                                        getI64IntegerAttr(tiling.stages));
  return Softmax::from(last);
}

Value AttentionKernel::normalize(const Softmax &softmax) {
  using namespace arith;
  Value mean =
      apply<MulFOp>(softmax.weighted, apply<DivFOp>(fill(1, 1), softmax.total));
  Value seesNothing =
      CmpFOp::create(*this, CmpFPredicate::OEQ, softmax.total, fill(0, 1));
  Value result = SelectOp::create(
      *this, createBroadcast(*this, seesNothing, tiling.m, tiling.n),
      fill(0, tiling.n), mean);
  return TruncFOp::create(
      *this, getTileType(result).clone(op.getType().getElementType()), result);
}

void AttentionKernel::emit() {
  // Under a causal mask the last queries have the most work, so they go first.
  AffineExpr tiles =
      getProgram().getDim(op.getQuery(), Tokens).ceilDiv(tiling.m);
  Int tile = workgroup() / op.getHeads();
  head = workgroup() % op.getHeads();
  batch = tile / scalar(tiles);
  firstQuery = (scalar(tiles) - 1 - tile % scalar(tiles)) * tiling.m;

  int64_t parts = llvm::divideCeil(op.getValueSize(), tiling.n);
  if (parts > 1)
    firstColumn = workgroup(1) * tiling.n;
  Value query = load(op.getQuery(), firstQuery, 0, tiling.m, keySize);
  // A finite maximum gives weights of zero, not NaN, until a key is seen.
  Softmax softmax{fill(std::numeric_limits<float>::lowest(), 1), fill(0, 1),
                  fill(0, tiling.n)};
  Int whole = countSeenKeys(firstQuery) / tiling.k * tiling.k;
  Int end = countSeenKeys(firstQuery + (tiling.m - 1));
  softmax = attend(softmax, query, 0, whole, /*isMasked=*/false);
  softmax = attend(softmax, query, whole, end, /*isMasked=*/true);
  Value result = write(getProgram().getStorage(op).data);
  createStore(*this, normalize(softmax),
              open(result, op, firstQuery, firstColumn), 0, 0);

  report("instruction", getStringAttr(instruction.mnemonic));
  setTiling(tiling);
  launch({getProgram().getDim(op.getQuery(), Batch) * tiles * op.getHeads(),
          getProgram().getSize(parts)});
}

//===----------------------------------------------------------------------===//
// Its parts
//===----------------------------------------------------------------------===//

AttentionKernel::AttentionKernel(ProgramBuilder &program, AttentionOp op,
                                 const Tiling &tiling,
                                 const MatrixInstruction &instruction)
    : LaunchBuilder(
          program, op.getLoc(),
          llvm::formatv("attention_{0}x{1}x{2}", tiling.m, tiling.n, tiling.k),
          tiling.getWaves() * program.getTarget().chip.waveSize),
      op(op), tiling(tiling), instruction(instruction),
      queries(scalar(program.getDim(op.getQuery(), Tokens))),
      keys(scalar(program.getDim(op.getKey(), Tokens))) {}

/// A query past the last counts as the last.
Int AttentionKernel::countSeenKeys(Int query) {
  if (!op.getCausal())
    return keys;
  Int later = queries - min(query + 1, queries);
  return keys - min(later, keys);
}

/// This workgroup's head of `tensor`, as a matrix of tokens by size.
Value AttentionKernel::open(Value pointer, Value tensor, Int firstToken,
                            Int column) {
  Shape shape = getProgram().getShapes().getShape(tensor);
  int64_t heads = *getConstant(shape[Heads]), size = *getConstant(shape[Size]);
  Int ownHead = head / (op.getHeads() / heads);
  Int offset = (wide(batch) * scalar(shape[Tokens]) * heads + ownHead) * size;
  auto type =
      ViewType::get(shape[Tokens], shape[Size], getElementTypeOrSelf(tensor),
                    /*panel=*/{}, /*pitch=*/shape[Heads] * size);
  return createView(*this, pointer, type, firstToken, column,
                    {.offset = offset});
}

/// Each tile opens a view of its own, so a sequence may be of any length.
Value AttentionKernel::load(Value tensor, Int firstToken, Int column,
                            int tokens, int size) {
  Value pointer = read(getProgram().getStorage(tensor).data);
  return createLoad(*this, open(pointer, tensor, firstToken, column), 0, 0,
                    tokens, size);
}

/// The waves divide only the queries, so each has whole rows of scores.
Value AttentionKernel::multiply(Value lhs, Value rhs, Value accumulators) {
  auto [n, k] = getAttentionPhase(instruction, getRows(rhs), getColumns(rhs));
  auto method =
      MmaAttr::get(getContext(), instruction.mnemonic, {tiling.getWaves(), 1},
                   /*vector=*/{}, {tiling.m, n, k});
  return MmaOp::create(
      *this, accumulators.getType(), lhs, /*lhs_scales=*/nullptr, rhs,
      /*rhs_scales=*/nullptr, /*indices=*/nullptr, accumulators, method);
}

Value AttentionKernel::fill(float number, int columns) {
  return createSplat(*this, getF32FloatAttr(number), tiling.m, columns);
}

Value AttentionKernel::reduceRows(CombiningKind kind, Value tile) {
  return ReduceOp::create(*this, getTileType(tile).clone({tiling.m, 1}), kind,
                          tile);
}

LogicalResult rocq::lowerAttention(ProgramBuilder &program, AttentionOp op) {
  if (!op.getTilingAttr())
    return op.emitError("has no tiling; run --rocq-select-tiling first");
  Tiling tiling = getTiling(op.getTilingAttr());
  llvm::Expected<const MatrixInstruction *> instruction =
      findAttentionInstruction(program.getTarget().chip, getProblem(op),
                               tiling);
  if (!instruction)
    return op.emitError(toString(instruction.takeError()));
  AttentionKernel(program, op, tiling, **instruction).emit();
  return success();
}
