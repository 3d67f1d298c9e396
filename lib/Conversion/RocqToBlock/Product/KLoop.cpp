//===- KLoop.cpp - The software-pipelined loop over K ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// While a step multiplies, it loads the weights and activations of a later
// step, reads its own next phase from LDS, and widens its next slice. So each
// phase is emitted as work for the future followed by matrix instructions that
// depend on none of it, and `--rocq-tile-interleave` zips the two together.
//
// A step has one barrier, at its last phase: by then this step's slot has been
// read for the last time, and the next step's is about to be read.
//
//===----------------------------------------------------------------------===//

#include "Conversion/RocqToBlock/Product/ActivationStream.h"
#include "Conversion/RocqToBlock/Product/WeightStream.h"
#include "Dialect/Tile/Codecs/Recipes.h"

#include "mlir/Dialect/Math/IR/Math.h"

#include <deque>

using namespace mlir;
using namespace rocq;

namespace {

using Values = KernelBuilder::Values;
/// A fragment is its terms, or its pieces from LDS.
using Fragments = SmallVector<SmallVector<Value, 2>>;

/// What one step hands to the next.
struct State {
  Sums sums;
  /// What the fetches loaded for this step, and for those that follow.
  std::deque<Values> fetched;
  /// Activations that wait for a slot, from the next step's on.
  std::deque<Values> staged;
  /// The tokens of the copies to LDS that are in flight, step by step.
  std::deque<Values> copying;
  /// The operands of this step's first phase.
  Fragments activations, weights;

  SmallVector<Value *> getValues();
};

/// Where a step stands in the loop.
struct Step {
  /// Gives its slot in LDS. It is negative in the prologue.
  int index;
  Int depth;
  /// The steps that follow it for certain, or that are loaded as if they did.
  int64_t following;
};

class KLoop {
public:
  KLoop(LaunchBuilder &k, const ProductKernel &kernel, const TilePlace &tile);

  Sums emit();

private:
  void emitPrologue();
  void emitSteadyLoop(int64_t trips);
  void emitStep(const Step &step);

  Int getDepthAhead(const Step &step, int distance) const;
  bool continuesUnit(int stepIndex, int64_t unitDepth) const;
  void fetch(const Step &step);
  void copyActivations(const Step &step);
  void emitLoads(const Step &step);
  void awaitNextStep();
  Fragments readActivations(int stepIndex, int phase);
  Fragments widen(Fetched step, int slice);
  void multiply(int phase);
  Value multiplySpan(Value sums, int row, int column, int depth, int part,
                     ArrayRef<Value> lhsTerms);
  Value addPartialSums(Value sums, Value partial, int row, int column,
                       int depth);
  Value getZeros(bool integers);

  LaunchBuilder &k;
  const Route &route;
  const Tiling &tiling;
  const LoopShape &shape;
  SmallVector<Fetch> fetches;
  ActivationStream activations;
  SmallVector<WeightStream, 2> weights;

  int lookahead, columnFragments, sliceSpans, slicePhases, stepPhases;
  /// Scaling partial sums takes the registers that widening ahead would.
  bool widensAhead;
  int64_t steps;
  Int firstDepth, lastDepth;
  /// Whether the loop goes on to the end, loading the last step over again.
  bool overruns;
  State state;
};

} // namespace

SmallVector<Value *> State::getValues() {
  SmallVector<Value *> values;
  auto append = [&](auto &lists) {
    for (auto &list : lists)
      append_range(values, make_pointer_range(list));
  };
  append_range(values, make_pointer_range(sums));
  append(fetched);
  append(staged);
  append(copying);
  append(activations);
  append(weights);
  return values;
}

KLoop::KLoop(LaunchBuilder &k, const ProductKernel &kernel,
             const TilePlace &tile)
    : k(k), route(kernel.route), tiling(kernel.tiling), shape(kernel.shape),
      activations(k, kernel, tile, fetches), lookahead(tiling.stages - 1),
      columnFragments(tiling.getColumnFragments() * kernel.weights.size()),
      sliceSpans(shape.phase.k / route.span),
      slicePhases(tiling.getRowFragments() / shape.phase.fragments),
      stepPhases(tiling.k / shape.phase.k * slicePhases),
      widensAhead(!route.rhs.isNative() && !route.getPartialDepth()),
      steps(tiling.getSteps(kernel.problem.k)),
      firstDepth(tile.split * (steps * tiling.k)),
      lastDepth(firstDepth + (steps - 1) * tiling.k) {
  for (const PackedWeights &packed : kernel.weights)
    weights.emplace_back(k, kernel, packed, tile, fetches);
  // Unrolling the last steps would double a large tile's code, while a small
  // tile is bound by memory, and must not read anything twice.
  overruns =
      tiling.getRowFragments() > 2 && steps >= 2 * shape.schedule.unrolledSteps;
}

Value KLoop::getZeros(bool integers) {
  auto type = VectorType::get(fragmentRows / route.laneGroups,
                              integers ? Type(k.getI32Type()) : k.getF32Type());
  return arith::ConstantOp::create(k, k.getZeroAttr(type));
}

Int KLoop::getDepthAhead(const Step &step, int distance) const {
  if (step.index < 0)
    return firstDepth + (step.index + distance) * tiling.k;
  Int depth = step.depth + distance * tiling.k;
  bool isInLoop = step.following == INT_MAX;
  // The last trip may be followed by a few steps outside the loop.
  int64_t certain = shape.schedule.unrolledSteps - 1 - step.index +
                    steps % shape.schedule.unrolledSteps;
  return overruns && isInLoop && distance > certain ? min(depth, lastDepth)
                                                    : depth;
}

/// Whether the step lies in the same unit as the one before it, in every trip
/// and split.
bool KLoop::continuesUnit(int stepIndex, int64_t unitDepth) const {
  auto fillsUnits = [&](int64_t count) {
    return count * tiling.k % unitDepth == 0;
  };
  // A value that lasts a whole trip is copied at the branch, which leaves an
  // MFMA unit idle for longer than a second load does.
  if (shape.usesAccumulatorFile &&
      shape.schedule.unrolledSteps * tiling.k == unitDepth)
    return false;
  return !fillsUnits(stepIndex) && fillsUnits(shape.schedule.unrolledSteps) &&
         (tiling.splitK == 1 || fillsUnits(steps));
}

void KLoop::fetch(const Step &step) {
  Values &arriving = state.fetched.emplace_back();
  if (step.index + lookahead < 0 || step.following < lookahead)
    return;
  Int depth = getDepthAhead(step, lookahead);
  for (auto [index, fetch] : enumerate(fetches))
    arriving.push_back(continuesUnit(step.index + lookahead, fetch.unitDepth)
                           ? state.fetched.end()[-2][index]
                           : fetch.emit(k, depth));
}

void KLoop::copyActivations(const Step &step) {
  int distance = shape.schedule.copiesToLds ? lookahead : shape.schedule.stagedLead;
  bool loads = step.index + distance >= 0 && step.following >= distance;
  Int depth = loads ? getDepthAhead(step, distance) : 0;
  auto copies = llvm::seq(activations.getCopies());
  if (shape.schedule.copiesToLds) {
    if (loads)
      state.copying.push_back(Values(map_range(copies, [&](int copy) {
        return activations.loadToLds(copy, depth,
                                     (step.index + distance) % shape.schedule.ldsSlots);
      })));
    return;
  }
  if (step.index >= -1 && step.following >= 1)
    for (int copy : copies)
      activations.write(copy, state.staged.front()[copy],
                        (step.index + 1) % shape.schedule.ldsSlots);
  state.staged.pop_front();
  Values &arriving = state.staged.emplace_back();
  if (loads)
    for (int copy : copies)
      arriving.push_back(activations.load(copy, depth));
}

void KLoop::emitLoads(const Step &step) {
  // With no step to spare, the fetches must go first to arrive in time.
  if (lookahead == 1)
    fetch(step);
  copyActivations(step);
  if (lookahead != 1)
    fetch(step);
}

void KLoop::awaitNextStep() {
  if (shape.schedule.copiesToLds) {
    tile::AwaitOp::create(k, state.copying.front());
    state.copying.pop_front();
  }
  k.barrier();
}

/// Reads backwards: LDS answers in order, so the wait for the fragment that is
/// used first then covers them all.
Fragments KLoop::readActivations(int stepIndex, int phase) {
  Fragments fragments(shape.phase.fragments * sliceSpans);
  for (int index = fragments.size() - 1; index >= 0; --index)
    fragments[index] = activations.read(
        stepIndex % shape.schedule.ldsSlots,
        phase % slicePhases * shape.phase.fragments + index / sliceSpans,
        phase / slicePhases * shape.phase.k + index % sliceSpans * route.span);
  return fragments;
}

/// The fragments of a slice, by column and span.
Fragments KLoop::widen(Fetched step, int slice) {
  Fragments fragments;
  int each = tiling.getColumnFragments();
  for (int index = 0; index < columnFragments * sliceSpans; ++index) {
    int column = index / sliceSpans;
    fragments.push_back(weights[column / each].getFragment(
        step, column % each,
        slice * shape.phase.k + index % sliceSpans * route.span));
  }
  return fragments;
}

/// The instructions for one part of the span at `depth`.
Value KLoop::multiplySpan(Value sums, int row, int column, int depth, int part,
                          ArrayRef<Value> lhsTerms) {
  auto getPart = [&](Value fragment) {
    int count =
        Dwords::getCount(fragment) / (route.span / route.instruction->k);
    return Dwords(k, fragment).slice(part * count, count);
  };
  Fetched step = state.fetched.front();
  int each = tiling.getColumnFragments();
  const WeightStream &stream = weights[column / each];
  ScaleByte rhsScale = stream.getScaleByte(step, column % each, depth);
  ScaleByte lhsScale = activations.getScaleByte(step, row, depth);
  Value indices = stream.getIndices(step, column % each, depth);
  for (Value rhs :
       state.weights[column * sliceSpans + depth / route.span % sliceSpans])
    for (Value lhs : lhsTerms)
      sums = tile::MmaOp::create(
          k, *route.instruction, route.rhs.type, getPart(rhs), route.lhs.type,
          getPart(lhs), sums, indices, rhsScale.dword, rhsScale.byte,
          lhsScale.dword, lhsScale.byte);
  return sums;
}

Value KLoop::addPartialSums(Value sums, Value partial, int row, int column,
                            int depth) {
  Fetched step = state.fetched.front();
  int each = tiling.getColumnFragments();
  std::optional<Real> scale;
  if (route.rhs.scaling == Scaling::PartialSum)
    scale = weights[column / each].getPartialScales(step, column % each, depth);
  if (route.lhs.scaling == Scaling::PartialSum) {
    Real own = activations.getPartialScale(step, row, depth);
    scale = scale ? *scale * own : own;
  }
  if (route.sumsIntegers())
    partial = Real::fromSigned(k.wrap(partial)).get(k);
  return math::FmaOp::create(
      k, partial, broadcast(k, scale->get(k), fragmentRows / route.laneGroups),
      sums);
}

void KLoop::multiply(int phase) {
  Fragments lhs;
  for (ArrayRef<Value> pieces : state.activations) {
    Dwords dwords(k, pieces);
    Value whole = dwords.slice(0, dwords.size());
    lhs.push_back(route.lhs.getTerms() == 1 ? SmallVector<Value, 2>{whole}
                                            : splitF16(k, whole));
  }

  int firstRow = phase % slicePhases * shape.phase.fragments;
  int depth = phase / slicePhases * shape.phase.k;
  int count = shape.phase.fragments * columnFragments;
  auto sums =
      MutableArrayRef(state.sums).slice(firstRow * columnFragments, count);
  bool isPartial = route.getPartialDepth();
  Values running = isPartial ? Values(count, getZeros(route.sumsIntegers()))
                             : Values(sums.begin(), sums.end());
  // Instructions on the same sums stand as far apart as they can.
  for (int span = 0; span < sliceSpans; ++span)
    for (int part = 0; part < route.span / route.instruction->k; ++part)
      for (auto [index, value] : enumerate(running)) {
        int row = index / columnFragments;
        value = multiplySpan(value, firstRow + row, index % columnFragments,
                             depth + span * route.span, part,
                             lhs[row * sliceSpans + span]);
      }
  for (auto [index, value] : enumerate(sums))
    value = isPartial ? addPartialSums(value, running[index],
                                       firstRow + index / columnFragments,
                                       index % columnFragments, depth)
                      : running[index];
}

void KLoop::emitStep(const Step &step) {
  int slices = stepPhases / slicePhases;
  Fragments nextWeights;
  for (int phase = 0; phase < stepPhases; ++phase) {
    Fragments nextActivations;
    if (phase + 1 < stepPhases)
      nextActivations = readActivations(step.index, phase + 1);
    if (phase == 0)
      emitLoads(step);
    if (phase + 1 == stepPhases && step.following > 0) {
      awaitNextStep();
      nextActivations = readActivations(step.index + 1, 0);
    }

    int slice = phase / slicePhases, within = phase % slicePhases;
    if (within == 0 && !widensAhead)
      state.weights = widen(state.fetched[0], slice);
    else if (within == 0 && (slice + 1 < slices || step.following > 0))
      nextWeights =
          widen(state.fetched[(slice + 1) / slices], (slice + 1) % slices);

    multiply(phase);
    tile::SchedBarrierOp::create(k);
    state.activations = std::move(nextActivations);
    if (within + 1 == slicePhases)
      state.weights = std::exchange(nextWeights, {});
  }
  state.fetched.pop_front();
}

/// Runs the loads of the steps that would come before the first.
void KLoop::emitPrologue() {
  state.sums.assign(tiling.getRowFragments() * columnFragments,
                    getZeros(route.sumsIntegers() && !route.getPartialDepth()));
  state.staged.resize(shape.schedule.stagedLead - 1);
  int earliest = std::max(lookahead, shape.schedule.stagedLead);
  for (int index = -earliest; index < 0; ++index) {
    emitLoads({index, firstDepth, steps - 1 - index});
    tile::SchedBarrierOp::create(k);
  }
  while (int(state.fetched.size()) > lookahead)
    state.fetched.pop_front();

  awaitNextStep();
  state.activations = readActivations(0, 0);
  if (widensAhead)
    state.weights = widen(state.fetched[0], 0);
  tile::SchedBarrierOp::create(k);
}

void KLoop::emitSteadyLoop(int64_t trips) {
  auto save = [&] {
    return Values(map_range(state.getValues(), [](Value *v) { return *v; }));
  };
  auto restore = [&](ValueRange values) {
    for (auto [place, value] : zip_equal(state.getValues(), values))
      *place = value;
  };
  state.sums.assign(state.sums.size(),
                    tile::OpaqueCopyOp::create(k, state.sums.front()));
  // LLVM would carry these as they are in memory, and wait for them all at the
  // top of the loop to extend them.
  for (Values &step : state.fetched)
    for (auto [value, fetch] : zip_equal(step, fetches))
      if (fetch.bytes < 4)
        value = tile::OpaqueCopyOp::create(k, value);
  int64_t stride = shape.schedule.unrolledSteps * tiling.k;
  restore(k.loop(firstDepth, firstDepth + trips * stride, stride, save(),
                 [&](Int counter, ValueRange carried) {
                   restore(carried);
                   // Else LLVM gives each stream a counter, and steps them all
                   // at the branch.
                   Int depth = k.uniform(counter);
                   for (int index = 0; index < shape.schedule.unrolledSteps;
                        ++index)
                     emitStep({index, depth + index * tiling.k, INT_MAX});
                   return save();
                 }));
}

Sums KLoop::emit() {
  emitPrologue();
  int64_t tail = overruns ? 0 : std::max(lookahead, shape.schedule.stagedLead);
  int64_t trips =
      std::max<int64_t>(steps - tail, 0) / shape.schedule.unrolledSteps;
  // LLVM would dissolve a single trip, and drop loads that `await` counts on.
  if (trips > 1)
    emitSteadyLoop(trips);
  for (int64_t index = trips > 1 ? trips * shape.schedule.unrolledSteps : 0;
       index < steps; ++index)
    emitStep({int(index), firstDepth + index * tiling.k, steps - 1 - index});

  // The epilogue takes over the slots.
  Values tokens;
  for (const Values &step : state.copying)
    tokens.append(step);
  if (!tokens.empty())
    tile::AwaitOp::create(k, tokens);
  return state.sums;
}

Sums rocq::emitKLoop(LaunchBuilder &k, const ProductKernel &kernel,
                     const TilePlace &tile) {
  return KLoop(k, kernel, tile).emit();
}
