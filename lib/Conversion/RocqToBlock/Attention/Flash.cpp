//===- Flash.cpp - The online softmax -------------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A workgroup takes its keys a step at a time, so that no score ever reaches
// memory. For each query it keeps a maximum, and two sums of exponentials
// relative to that. The maximum may lag behind the scores, and most steps need
// no mask. So in the usual step a wave branches over both, and a score costs an
// FMA, an exponential, an addition, and half a maximum and a conversion.
//
//===----------------------------------------------------------------------===//

#include "Conversion/RocqToBlock/Attention/AttentionKernel.h"

#include "Conversion/RocqToBlock/BodyEmitter.h"

#include <numbers>

using namespace mlir;
using namespace rocq;
using namespace rocq::block;
using Values = KernelBuilder::Values;
using std::numbers::log2e;
using vector::CombiningKind;

namespace {
/// What goes from step to step. Each tile has a row for each query.
struct State {
  /// The score that weights are relative to, and the most that may follow it
  /// before it must rise.
  TileValue maximum, limit;
  /// A weight is 2^(score * multiplier + offset).
  TileValue offset;
  /// The total is in parts, one for each lane.
  TileValue total, weighted;

  static State from(LaunchBuilder &k, ValueRange tiles) {
    return {{k, tiles[0]},
            {k, tiles[1]},
            {k, tiles[2]},
            {k, tiles[3]},
            {k, tiles[4]}};
  }
  Values getTiles() const { return {maximum, limit, offset, total, weighted}; }
  Values getTiles(TileValue scores) const {
    return {maximum, limit, offset, total, weighted, scores};
  }
};

class Flash {
public:
  Flash(LaunchBuilder &k, const Attention &attention, const FlashWork &work);
  Softmax run(PartLoader loadQueries);

private:
  State step(State state, Int firstKey);
  TileValue score(Int firstKey);
  void adjust(State &state, TileValue &scores, Int firstKey);
  TileValue mask(TileValue scores, Int firstKey);
  Values rescale(const State &state, TileValue scores, TileValue peaks);
  Value round(TileValue weights);
  TileValue sum(Value weights, TileValue weighted, Int firstKey);

  void prepareQueries(PartLoader load);
  TileValue multiply(const AttentionProduct &product, const QuantizedTile &lhs,
                     const QuantizedTile &rhs, Value accumulators, int vector,
                     bool isInterleaved);
  TileValue fill(float number, int columns) {
    return TileValue::fill(k, k.getF32FloatAttr(number), tiling.m, columns);
  }
  Int isAny(TileValue condition) {
    return k.wrap(AnyOp::create(k, Value(condition)));
  }

  LaunchBuilder &k;
  const Attention &attention;
  AttentionOpInterface op;
  const FlashWork &work;
  const Tiling &tiling;
  const AttentionRoute &route;
  KeyReader reader;
  /// How many lanes share a query.
  int lanes;
  /// In powers of two: by how much a weight may pass that of the maximum, and
  /// what that is. FP8 has little range, so its weights are lifted.
  float lag, lift;

  QuantizedTile queries;
  /// What takes a product of a query and a key to units of ln 2, or with a cap,
  /// to the argument of its tanh. `multiplier` is what is left for the softmax.
  TileValue scale, multiplier;
  bool scalesFirst;
  /// The last key that each query sees.
  TileValue lastKeys;
};
} // namespace

//===----------------------------------------------------------------------===//
// The algorithm
//===----------------------------------------------------------------------===//

State Flash::step(State state, Int firstKey) {
  TileValue scores = score(firstKey);
  adjust(state, scores, firstKey);
  TileValue weights = exp2(fma(scores, multiplier, state.offset));
  Value rounded = round(weights);
  state.total = state.total + weights.fold(CombiningKind::ADD, lanes);
  state.weighted = sum(rounded, state.weighted, firstKey);
  return state;
}

TileValue Flash::score(Int firstKey) {
  QuantizedTile keys =
      loadHeads(k, attention, op.getKey(), 0, route.keySize,
                route.scores.readsCodes(), [&](const HeadsPart &part) {
                  return reader.load(part, firstKey, tiling.k);
                });
  // A lane that loads its own keys takes 16 bytes of them at once.
  int vector =
      work.isDirect ? 128 / std::max(attention.problem.key.getBits(), 8) : 0;
  TileValue scores =
      multiply(route.scores, queries, keys, fill(0, tiling.k), vector,
               /*isInterleaved=*/false);
  if (FloatAttr softcap = op.getSoftcapAttr()) {
    double cap = softcap.getValueAsDouble() * log2e;
    return fma(invert(exp2(scores * scale) + 1), -2 * cap, cap);
  }
  return scalesFirst ? scores * scale : scores;
}

/// In few steps does a query miss a key, or a maximum have to rise.
void Flash::adjust(State &state, TileValue &scores, Int firstKey) {
  TileValue isCut = lastKeys < firstKey + (tiling.k - 1);
  if (std::optional<int64_t> window = op.getWindow())
    isCut = isCut | (TileValue(firstKey) <= max(lastKeys, 0) - *window);
  auto findPeaks = [&](TileValue of) {
    return of.fold(CombiningKind::MAXNUMF, lanes);
  };
  auto correct = [&] {
    auto cut = [&] { return Values{mask(scores, firstKey)}; };
    TileValue seen(k, k.when(isAny(isCut), cut, Value(scores))[0]);
    TileValue peaks = findPeaks(seen);
    return k.when(
        isAny(state.limit < peaks), [&] { return rescale(state, seen, peaks); },
        state.getTiles(seen));
  };
  Values tiles = k.when(isAny(isCut | (state.limit < findPeaks(scores))),
                        correct, state.getTiles(scores));
  state = State::from(k, tiles);
  scores = {k, tiles.back()};
}

/// Gives minus infinity for the keys that a query does not see.
TileValue Flash::mask(TileValue scores, Int firstKey) {
  TileValue keys = TileValue::count(k, 1, tiling.k), last = lastKeys - firstKey;
  TileValue isSeen = keys <= last;
  if (std::optional<int64_t> window = op.getWindow())
    isSeen = isSeen & (max(last, 0) - *window < keys);
  return select(isSeen, scores, -INFINITY);
}

/// Where a maximum rises, both sums are scaled down to match.
Values Flash::rescale(const State &state, TileValue scores, TileValue peaks) {
  // Past this, rounding `maximum * multiplier` could make weights overflow.
  // Such a maximum is taken off the scores themselves, in every step.
  constexpr double hugeScore = 0x1p20;
  TileValue peak = peaks.reduce(CombiningKind::MAXNUMF, tiling.m, 1);
  TileValue maximum =
      select(state.limit < peak, max(state.maximum, peak), state.maximum);
  TileValue decay = exp2((state.maximum - maximum) * multiplier);
  TileValue scaled = maximum * multiplier;
  TileValue isHuge = (hugeScore < abs(scaled)) | (0x1p127 < abs(maximum));
  State next{maximum,
             select(isHuge, -INFINITY, maximum + invert(multiplier) * lag),
             lift - select(isHuge, 0, scaled), state.total * decay,
             state.weighted * decay};
  return next.getTiles(scores - select(isHuge, maximum, 0));
}

Value Flash::round(TileValue weights) {
  Type element =
      getOperandType(k.getContext(), k.getTarget().chip, route.sums.lhs);
  // A NaN reaches the result through the total.
  auto rounded =
      arith::TruncFOp::create(k, getTileType(weights).clone(element), weights);
  rounded.setFastmath(arith::FastMathFlags::nnan | arith::FastMathFlags::ninf);
  return rounded;
}

TileValue Flash::sum(Value weights, TileValue weighted, Int firstKey) {
  Value values = loadHeads(k, attention, op.getValue(), work.firstColumn,
                           tiling.n, route.sums.readsCodes(),
                           [&](const HeadsPart &part) {
                             return reader.load(part, firstKey, tiling.k);
                           })
                     .data;
  Value transposed = TransposeOp::create(
      k, getTileType(values).clone({tiling.n, tiling.k}), values);
  return multiply(route.sums, {weights}, {transposed}, weighted, /*vector=*/0,
                  /*isInterleaved=*/work.isDirect);
}

Softmax Flash::run(PartLoader loadQueries) {
  prepareQueries(loadQueries);
  // A finite maximum gives weights of zero, not NaN, until a key is seen.
  State state{fill(std::numeric_limits<float>::lowest(), 1), fill(-INFINITY, 1),
              fill(0, 1), fill(0, lanes), fill(0, tiling.n)};
  Values last =
      k.loop(work.beginKey, work.endKey, tiling.k, state.getTiles(),
             [&](Int firstKey, ValueRange tiles) {
               return step(State::from(k, tiles), firstKey).getTiles();
             });
  Operation *loop = last.front().getDefiningOp();
  loop->setAttr(BlockDialect::stagesAttrName,
                k.getI64IntegerAttr(tiling.stages));
  loop->setAttr(BlockDialect::boundedAttrName, k.getUnitAttr());
  if (work.isDirect)
    loop->setAttr(BlockDialect::directAttrName, k.getUnitAttr());

  state = State::from(k, last);
  double unlift = std::exp2(-lift);
  TileValue total = state.total.reduce(CombiningKind::ADD, tiling.m, 1);
  return {state.maximum * multiplier, total * unlift, state.weighted * unlift};
}

//===----------------------------------------------------------------------===//
// Its parts
//===----------------------------------------------------------------------===//

Flash::Flash(LaunchBuilder &k, const Attention &attention,
             const FlashWork &work)
    : k(k), attention(attention), op(attention.op), work(work),
      tiling(work.tiling), route(work.route),
      reader(k, attention, work.sequence, work.keyHead,
             getFirstKey(attention, work.sequence, 0), work.endKey),
      lanes(route.scores.instruction->getLaneGroups()),
      lag(route.sums.readsCodes() ? 3 : 8),
      lift(route.sums.readsCodes() ? 4 : 0),
      scalesFirst(op.getSoftcapAttr() || op.getScaleOrDefault() < 0) {}

void Flash::prepareQueries(PartLoader load) {
  queries = loadHeads(k, attention, op.getQuery(), 0, route.keySize,
                      route.scores.readsCodes(), load);
  double factor = op.getScaleOrDefault() * log2e;
  if (FloatAttr softcap = op.getSoftcapAttr())
    factor *= 2 / softcap.getValueAsDouble();
  scale = fill(factor, 1);
  if (queries.scales && !route.scores.isScaled)
    scale =
        scale *
        TileValue(k, std::exchange(queries.scales, {})).convert(k.getF32Type());
  if (op.getKeyScale())
    scale = scale * TileValue(k, BodyEmitter(k).get(op.getKeyScale()));
  // Only a positive multiplier keeps the order of the scores, and their mask.
  multiplier =
      scalesFirst ? fill(1, 1) : select(0 <= scale, max(scale, 0x1p-126), NAN);

  const Sequence &sequence = work.sequence;
  lastKeys = op.isCausal()
                 ? work.places + (sequence.keys - sequence.queries)
                 : TileValue(k, k.i32(sequence.keys - 1)).repeat(tiling.m, 1);
}

/// The waves divide only the queries, so each has whole rows of scores.
TileValue Flash::multiply(const AttentionProduct &product,
                          const QuantizedTile &lhs, const QuantizedTile &rhs,
                          Value accumulators, int vector, bool isInterleaved) {
  const MatrixInstruction &instruction = *product.instruction;
  std::pair<int, int> phase(getRows(rhs.data), getColumns(rhs.data));
  if (!work.isDirect)
    phase = product.getPhase(phase.first, phase.second);
  SmallVector<int64_t, 2> vectors;
  if (vector && !product.isScaled && !instruction.repeatsOperands())
    vectors.assign(2, std::min(vector, getLinearExtent(phase.second) /
                                           instruction.getLaneGroups()));
  auto method = MmaAttr::get(
      k.getContext(), instruction.getName(product.rhs, product.lhs),
      {tiling.getWaves(), 1}, vectors, {tiling.m, phase.first, phase.second});
  return {k, MmaOp::create(k, accumulators.getType(), lhs.data, lhs.scales,
                           rhs.data, rhs.scales, /*indices=*/nullptr,
                           accumulators, method, isInterleaved)};
}

Softmax rocq::attend(LaunchBuilder &k, const Attention &attention,
                     const FlashWork &work, PartLoader loadQueries) {
  return Flash(k, attention, work).run(loadQueries);
}
