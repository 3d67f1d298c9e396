//===- Pipeline.cpp - Overlap the steps of a loop -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The timetable says by how many steps each op leads. Pass i of the new code
// runs an op that leads by n for step i + n, if there is such a step:
//
//     prologue     passes -2 and -1, which only load
//     loop         whole trips of passes, after which slots are as they were
//     rest         the passes that make no whole trip
//
// Near its end the loop loads the last step over again, so that it need not
// stop early. With `rocq_block.peel` it does stop, and the rest is longer. In a
// loop that is `rocq_block.persistent`, the last trip is the rest, and its
// passes are also the prologue of that loop's next trip.
//
//===----------------------------------------------------------------------===//

#include "Dialect/Block/Analysis/Timetable.h"
#include "Dialect/Block/Utils/Build.h"
#include "Dialect/Block/Utils/Kernels.h"
#include "Dialect/Tile/Analysis/ControlFlow.h"
#include "Dialect/Tile/Analysis/KnownBits.h"
#include "rocq/Dialect/Block/Transforms/Passes.h"
#include "rocq/Dialect/Tile/IR/TileOps.h"

#include "mlir/IR/IRMapping.h"
#include "mlir/Transforms/RegionUtils.h"

namespace rocq::block {
#define GEN_PASS_DEF_PIPELINEPASS
#include "rocq/Dialect/Block/Transforms/Passes.h.inc"
} // namespace rocq::block

using namespace mlir;
using namespace rocq;
using namespace rocq::block;

using Values = SmallVector<Value>;

namespace {
/// A stretch of the new code. It numbers steps from one that takes slot 0.
struct Stretch {
  /// The counter at step 0.
  Int counter;
  /// No step from `end` on exists. Those from `certain` on may not.
  int64_t certain, end;
  /// The loop's own arguments, for the next pass.
  Values carried;
  /// What each value of the loop is in each step.
  DenseMap<std::pair<Value, int64_t>, Value> values{};
  /// From step `restart` on, the loop runs anew, with these values in place of
  /// those before it.
  int64_t restart = INT64_MAX;
  IRMapping setup{};
};

class Pipeliner : ImplicitLocOpBuilder {
public:
  Pipeliner(scf::ForOp loop, const Chip &chip, const Schedule &schedule,
            const Timetable &table);
  void run();

private:
  Value lookup(Stretch &stretch, Value value, int64_t step);
  bool loadsAgain(Operation *op, int64_t step) const;
  void emitOp(Stretch &stretch, Operation *op, int64_t step);
  void emitPass(Stretch &stretch, int64_t pass);
  void emitPrologue(Stretch &stretch);
  void emitLoop(Stretch &stretch, Int end, int64_t certain);
  Values finish(Stretch &stretch, int64_t pass);
  Values emitCounted(int64_t steps);
  void emitPersistent(scf::ForOp outer, int64_t steps);
  IRMapping cloneSetup(scf::ForOp outer, Value counter);
  Values save(Stretch &stretch, int64_t pass);
  Stretch restore(Int counter, int64_t certain, ValueRange values);
  Values emitUncounted();
  Values emitGuardedRest(Stretch stretch, int64_t pass);
  Values choose(Value condition, function_ref<Values()> then,
                function_ref<Values()> otherwise);

  scf::ForOp loop;
  const Chip &chip;
  const Schedule &schedule;
  const Timetable &table;
  SmallVector<std::pair<Value, int>> inFlight;
  /// In a persistent loop, the ops before this one.
  SmallVector<Operation *> setupOps;
  DenseMap<Value, Values> slots;
  int64_t stride;
  int mostLead = 0;
  /// The counter at the first step and at the last.
  Int first, last;
};
} // namespace

Pipeliner::Pipeliner(scf::ForOp loop, const Chip &chip,
                     const Schedule &schedule, const Timetable &table)
    : ImplicitLocOpBuilder(loop.getLoc(), loop), loop(loop), chip(chip),
      schedule(schedule), table(table), inFlight(table.getInFlight()),
      stride(*getConstantIntValue(loop.getStep())),
      first(toInt(*this, loop.getLowerBound())) {
  for (const Timetable::Entry &entry : table.getEntries())
    mostLead = std::max(mostLead, entry.lead);
  for (Value buffer : table.getBuffers()) {
    InsertionGuard guard(*this);
    if (buffer.getParentBlock() != loop->getBlock())
      setInsertionPointAfterValue(buffer);
    slots[buffer] = {buffer};
    while (std::cmp_less(slots[buffer].size(), schedule.ldsSlots))
      slots[buffer].push_back(clone(*buffer.getDefiningOp())->getResult(0));
  }
}

//===----------------------------------------------------------------------===//
// One pass
//===----------------------------------------------------------------------===//

Value Pipeliner::lookup(Stretch &stretch, Value value, int64_t step) {
  if (auto buffer = slots.find(value); buffer != slots.end())
    return buffer->second[step % schedule.ldsSlots];
  if (value.getParentBlock() != loop.getBody())
    return step < stretch.restart ? value
                                  : stretch.setup.lookupOrDefault(value);
  if (auto argument = dyn_cast<BlockArgument>(value);
      argument && value != loop.getInductionVar())
    return stretch.carried[argument.getArgNumber() - 1];
  if (Value known = stretch.values.lookup({value, step}))
    return known;

  if (value == loop.getInductionVar()) {
    Int counter = step < stretch.restart
                      ? stretch.counter + step * stride
                      : first + (step - stretch.restart) * stride;
    bool isSafe =
        step < stretch.certain || loop->hasAttr(BlockDialect::boundedAttrName);
    stretch.values[{value, step}] =
        (isSafe ? counter : min(counter, last)).get(*this);
  } else {
    assert(table.isAddress(value.getDefiningOp()) && "used before it is made");
    emitOp(stretch, value.getDefiningOp(), step);
  }
  return stretch.values.at({value, step});
}

/// Whether `op` loads what it did in the step before, in every trip. That is so
/// for the scales of a block that is deeper than a step.
bool Pipeliner::loadsAgain(Operation *op, int64_t step) const {
  auto load = dyn_cast<LoadOp>(op);
  scf::ForOp loop = this->loop;
  APInt divisor;
  if (!load || load.getIndices().size() != 1 ||
      !loop.isDefinedOutsideOfLoop(load.getView()) ||
      !matchPattern(
          load.getIndices().front(),
          m_Op<arith::DivUIOp>(matchers::m_Val(loop.getInductionVar()),
                               m_ConstantInt(&divisor))) ||
      divisor.isZero())
    return false;
  int64_t block = divisor.getZExtValue(),
          trip = schedule.unrolledSteps * stride;
  // A value that lasts a whole trip is copied at the branch, which leaves an
  // MFMA unit idle for longer than a second load does.
  if (trip == block && chip.has(Feature::Mfma) &&
      llvm::all_of(op->getUsers(), llvm::IsaPred<WidenOp>))
    return false;
  return step * stride % block != 0 && block % stride == 0 &&
         trip % block == 0 && getKnownDivisor(first) % block == 0;
}

void Pipeliner::emitOp(Stretch &stretch, Operation *op, int64_t step) {
  if (!op) {
    Values tokens;
    if (step < stretch.end)
      for (Value token : table.getTokens())
        tokens.push_back(lookup(stretch, token, step));
    BarrierOp::create(*this, tokens);
    return;
  }
  if (step != stretch.restart && loadsAgain(op, step))
    if (Value before = stretch.values.lookup({op->getResult(0), step - 1})) {
      stretch.values[{op->getResult(0), step}] = before;
      return;
    }
  SetVector<Value> inputs(llvm::from_range, op->getOperands());
  getUsedValuesDefinedAbove(op->getRegions(), inputs);
  IRMapping mapping;
  for (Value input : inputs)
    mapping.map(input, lookup(stretch, input, step));
  Operation *copy = clone(*op, mapping);
  for (auto [result, made] : llvm::zip(op->getResults(), copy->getResults()))
    stretch.values[{result, step}] = made;
}

void Pipeliner::emitPass(Stretch &stretch, int64_t pass) {
  std::optional<int> openSection;
  auto endSection = [&] {
    if (std::exchange(openSection, std::nullopt))
      tile::SchedBarrierOp::create(*this);
  };
  for (auto [op, lead, section] : table.getEntries()) {
    bool isLastBarrier = !op && table.hasPause() && pass + lead == stretch.end;
    if ((pass + lead < 0 || pass + lead >= stretch.end) && !isLastBarrier)
      continue;
    if (section != openSection)
      endSection();
    emitOp(stretch, op, pass + lead);
    openSection = section;
    // A wait in the loop must also suit its first trip. So if LLVM swapped the
    // prologue's loads, every trip would wait for more than it needs.
    if (pass < 0 && stretch.end == INT64_MAX &&
        isa_and_present<LoadOp, CopyOp>(op))
      endSection();
  }
  endSection();
  if (pass >= 0)
    stretch.carried =
        llvm::map_to_vector(loop.getYieldedValues(), [&](Value value) {
          return lookup(stretch, value, pass);
        });
}

//===----------------------------------------------------------------------===//
// The whole loop
//===----------------------------------------------------------------------===//

void Pipeliner::emitPrologue(Stretch &stretch) {
  for (int pass = -mostLead; pass < 0; ++pass)
    emitPass(stretch, pass);
}

/// What goes from the passes before `pass` to the later ones.
Values Pipeliner::save(Stretch &stretch, int64_t pass) {
  Values values = stretch.carried;
  for (auto [value, step] : inFlight)
    values.push_back(lookup(stretch, value, pass + step));
  return values;
}

Stretch Pipeliner::restore(Int counter, int64_t certain, ValueRange values) {
  Stretch next{counter, certain, INT64_MAX,
               Values(values.drop_back(inFlight.size()))};
  for (auto [key, value] :
       llvm::zip(inFlight, values.take_back(inFlight.size())))
    next.values[key] = value;
  return next;
}

/// Runs whole trips until the counter is `end`, where `stretch` then starts.
void Pipeliner::emitLoop(Stretch &stretch, Int end, int64_t certain) {
  Value begin = first.get(*this), bound = end.get(*this);
  auto trips = scf::ForOp::create(
      *this, begin, bound, Int(schedule.unrolledSteps * stride).get(*this),
      save(stretch, 0), [](OpBuilder &, Location, Value, ValueRange) {},
      /*unsignedCmp=*/true);
  setInsertionPointToStart(trips.getBody());
  Stretch trip = restore(Int(*this, trips.getInductionVar()), certain,
                         trips.getRegionIterArgs());
  for (int pass : llvm::seq(schedule.unrolledSteps))
    emitPass(trip, pass);
  scf::YieldOp::create(*this, save(trip, schedule.unrolledSteps));
  setInsertionPointAfter(trips);
  stretch = restore(end, certain, trips.getResults());
}

/// Ends the code before `pass`. Copies for steps that do not exist must land
/// before their slots are put to another use.
Values Pipeliner::finish(Stretch &stretch, int64_t pass) {
  Values tokens;
  for (Value token : table.getTokens())
    for (int64_t step : llvm::seq(pass, pass + mostLead))
      if (Value copy = stretch.values.lookup({token, step}))
        tokens.push_back(copy);
  if (!tokens.empty() || loop->getParentOfType<LoopLikeOpInterface>())
    BarrierOp::create(*this, tokens);
  return stretch.carried;
}

Values Pipeliner::emitCounted(int64_t steps) {
  int64_t unrolled = schedule.unrolledSteps;
  bool peels = loop->hasAttr(BlockDialect::peelAttrName);
  int64_t trips =
      std::max<int64_t>(steps - (peels ? mostLead : 0), 0) / unrolled;
  // LLVM would dissolve a single trip anyway.
  int64_t looped = trips > 1 ? trips * unrolled : 0, rest = steps - looped;

  Stretch stretch{first, steps, looped ? INT64_MAX : steps,
                  Values(loop.getInitArgs())};
  if (looped && !peels)
    last = first + (steps - 1) * stride;
  emitPrologue(stretch);
  if (looped)
    emitLoop(stretch, first + looped * stride, unrolled + rest);
  stretch.end = rest;
  for (int64_t pass : llvm::seq(rest))
    emitPass(stretch, pass);
  return finish(stretch, rest);
}

/// What a trip of `outer` computes before the loop, for this counter.
IRMapping Pipeliner::cloneSetup(scf::ForOp outer, Value counter) {
  IRMapping setup;
  setup.map(outer.getInductionVar(), counter);
  for (Operation *op : setupOps)
    clone(*op, setup);
  return setup;
}

void Pipeliner::emitPersistent(scf::ForOp outer, int64_t steps) {
  setInsertionPoint(outer);
  Stretch start{first, INT64_MAX, INT64_MAX, {}};
  start.restart = 0;
  start.setup = cloneSetup(outer, outer.getLowerBound());
  emitPrologue(start);
  IRRewriter rewriter(*this);
  Values loaded = save(start, 0);
  outer = cast<scf::ForOp>(*outer.replaceWithAdditionalIterOperands(
      rewriter, loaded, /*replaceInitOperandUsesInLoop=*/false));
  outer->removeAttr(BlockDialect::persistentAttrName);

  setInsertionPoint(loop);
  Values carried(loop.getInitArgs());
  llvm::append_range(carried, outer.getRegionIterArgs());
  Stretch stretch = restore(first, INT64_MAX, carried);
  int64_t rest = schedule.unrolledSteps;
  if (steps > rest)
    emitLoop(stretch, first + (steps - rest) * stride, INT64_MAX);

  // The last trip loads for itself again.
  Int own(*this, outer.getInductionVar());
  Int next = own + Int(*this, outer.getStep());
  stretch.restart = rest;
  stretch.setup = cloneSetup(
      outer,
      select(next < Int(*this, outer.getUpperBound()), next, own).get(*this));
  for (int64_t pass : llvm::seq(rest))
    emitPass(stretch, pass);
  loop->replaceAllUsesWith(std::exchange(stretch.carried, {}));
  outer.getBody()->getTerminator()->setOperands(save(stretch, rest));

  setInsertionPointAfter(outer);
  stretch = restore(first, INT64_MAX, outer.getResults());
  finish(stretch, 0);
}

Values Pipeliner::choose(Value condition, function_ref<Values()> then,
                         function_ref<Values()> otherwise) {
  auto yield = [this](function_ref<Values()> build) {
    return [this, build](OpBuilder &, Location) {
      scf::YieldOp::create(*this, build());
    };
  };
  return scf::IfOp::create(*this, condition, yield(then), yield(otherwise))
      .getResults();
}

Values Pipeliner::emitGuardedRest(Stretch stretch, int64_t pass) {
  if (pass == stretch.end)
    return finish(stretch, pass);
  return choose((stretch.counter + pass * stride <= last).get(*this),
                [&] {
                  Stretch inner = stretch;
                  inner.certain = pass + 1;
                  emitPass(inner, pass);
                  return emitGuardedRest(inner, pass + 1);
                },
                [&] { return finish(stretch, pass); });
}

Values Pipeliner::emitUncounted() {
  auto emitSteps = [&] {
    int64_t unrolled = schedule.unrolledSteps;
    Int later = (Int(*this, loop.getUpperBound()) - first - 1) / stride;
    last = first + later * stride;
    Stretch stretch{first, 1, INT64_MAX, Values(loop.getInitArgs())};
    emitPrologue(stretch);
    emitLoop(stretch, first + (later + 1) / unrolled * (unrolled * stride),
             unrolled);
    stretch.end = unrolled - 1;
    return emitGuardedRest(stretch, 0);
  };
  Value hasSteps =
      arith::CmpIOp::create(*this,
                            loop.getUnsignedCmp() ? arith::CmpIPredicate::ult
                                                  : arith::CmpIPredicate::slt,
                            loop.getLowerBound(), loop.getUpperBound());
  return choose(hasSteps, emitSteps,
                [&] { return Values(loop.getInitArgs()); });
}

/// From the lower bound to the upper, if that is a constant.
static std::optional<int64_t> getDistance(scf::ForOp loop) {
  if (Value addend = tile::getAddend(loop))
    return getConstantIntValue(addend);
  std::optional<int64_t> first = getConstantIntValue(loop.getLowerBound());
  std::optional<int64_t> end = getConstantIntValue(loop.getUpperBound());
  return first && end ? std::optional(*end - *first) : std::nullopt;
}

void Pipeliner::run() {
  std::optional<int64_t> distance = getDistance(loop);
  int64_t steps =
      llvm::divideCeil(std::max<int64_t>(distance.value_or(0), 0), stride);
  auto outer = dyn_cast<scf::ForOp>(loop->getParentOp());
  if (outer && outer->hasAttr(BlockDialect::persistentAttrName)) {
    setupOps = llvm::to_vector(llvm::make_pointer_range(
        llvm::make_range(outer.getBody()->begin(), loop->getIterator())));
    if (steps > 0 && steps % schedule.unrolledSteps == 0 &&
        first.getConstant() && outer.getNumResults() == 0 &&
        !outer->hasAttr(BlockDialect::stagesAttrName) &&
        llvm::all_of(setupOps, isMemoryEffectFree)) {
      emitPersistent(outer, steps);
      return loop.erase();
    }
    mlir::emitRemark(
        loop.getLoc(),
        "the loop loads nothing for the next trip of the one around it, "
        "as it does not run whole trips from a constant, or comes after "
        "an op with effects");
  }
  loop->replaceAllUsesWith(distance >= 0 ? emitCounted(steps)
                                         : emitUncounted());
  loop.erase();
}

static llvm::Error pipeline(scf::ForOp loop, const Chip &chip, int stages) {
  if (!loop.getInductionVar().getType().isInteger(32) ||
      getConstantIntValue(loop.getStep()).value_or(0) < 1 ||
      (!loop.getUnsignedCmp() &&
       getConstantIntValue(loop.getLowerBound()).value_or(-1) < 0))
    return llvm::createStringError(
        "its counter is not an unsigned i32 with a constant step");
  Schedule schedule(chip, stages);
  llvm::Expected<Timetable> table = Timetable::get(loop, schedule);
  if (!table)
    return table.takeError();
  Pipeliner(loop, chip, schedule, *table).run();
  return llvm::Error::success();
}

static LogicalResult pipelineLoops(gpu::GPUFuncOp kernel,
                                   const Target &target) {
  SmallVector<scf::ForOp> loops;
  kernel.walk([&](scf::ForOp loop) {
    if (loop->hasAttr(BlockDialect::stagesAttrName))
      loops.push_back(loop);
  });
  for (scf::ForOp loop : loops) {
    auto stages =
        cast<IntegerAttr>(loop->removeAttr(BlockDialect::stagesAttrName));
    if (llvm::Error error = pipeline(loop, target.chip, stages.getInt()))
      emitRemark(loop.getLoc(), "the loop is not pipelined, as ")
          << llvm::toString(std::move(error));
  }
  return success();
}

namespace {
struct Pipeline : block::impl::PipelinePassBase<Pipeline> {
  void runOnOperation() override {
    if (failed(forEachKernel(getOperation(), pipelineLoops)))
      signalPassFailure();
  }
};
} // namespace
