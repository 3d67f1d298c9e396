//===- Work.cpp - The work that a wave of a kernel does -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Integers that follow from the ids and the scalar arguments are computed for
// each lane. They give the trips of loops, the branches that are taken, and the
// cache lines of each access. What depends on data is unknown: such a branch
// counts as taken, and such an access as a line for each lane.
//
// A loop is followed for two trips, and the second stands for all the rest.
//
//===----------------------------------------------------------------------===//

#include "Dialect/Tile/Analysis/Work.h"

#include "Dialect/Tile/Analysis/InstructionCounts.h"
#include "rocq/Dialect/Tile/IR/TileOps.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/ROCDLDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace rocq;
using namespace rocq::tile;

/// As shares of the latency of device memory. A hit in L1 returns in order, and
/// so waits for some of the misses before it.
constexpr double l1Latency = 0.15, ldsLatency = 0.05;

namespace {

/// What is known of a value.
struct Fact {
  /// An integer: one for all lanes or one for each, and none if it is unknown.
  SmallVector<APInt, 1> lanes;
  bool isUniform = true;
  /// The waits after which it is there.
  double ready = 0;
  /// The loops in which it changes. LLVM moves it out of the others.
  unsigned depth = 0;

  const APInt &operator[](size_t lane) const {
    return lanes[lanes.size() == 1 ? 0 : lane];
  }
};

class Counter {
public:
  Counter(gpu::GPUFuncOp kernel, const Chip &chip, ArrayRef<int64_t> scalars,
          std::array<int64_t, 3> workgroup);

  void count(Block &block);
  CountedWave wave;

private:
  void count(Operation *op);
  void countLoop(scf::ForOp loop);
  void countBranch(scf::IfOp branch);
  /// Returns its latency.
  double countAccess(Value descriptor, Value offset, Value uniformOffset);
  SmallVector<APInt, 1> compute(Operation *op);
  std::optional<int64_t> getInteger(Value value) const;
  void forward(ValueRange from, ValueRange to, unsigned depth);

  const Chip &chip;
  std::array<int64_t, 3> workgroup;
  DenseMap<Value, Fact> facts;
  /// By the pointer's number.
  DenseSet<std::pair<unsigned, int64_t>> seenLines;
  /// How many trips the present one stands for, at each depth of loops.
  SmallVector<double> repeats = {1};
  /// The depth from which the present trip is not the first of its loop.
  unsigned laterFrom = 0;
  /// No access starts before this, as a barrier or an earlier trip holds it up.
  double earliest = 0;
};

} // namespace

Counter::Counter(gpu::GPUFuncOp kernel, const Chip &chip,
                 ArrayRef<int64_t> scalars, std::array<int64_t, 3> workgroup)
    : chip(chip), workgroup(workgroup) {
  wave.movedLines.resize(kernel.getNumArguments() - scalars.size());
  for (auto [argument, scalar] :
       llvm::zip(kernel.getArguments().take_back(scalars.size()), scalars))
    facts[argument].lanes = {APInt(64, scalar).trunc(32)};
}

std::optional<int64_t> Counter::getInteger(Value value) const {
  Fact fact = facts.lookup(value);
  if (fact.lanes.empty())
    return std::nullopt;
  return fact[0].getSExtValue();
}

static unsigned getWidth(Type type) {
  return type.isIndex() ? 64 : type.getIntOrFloatBitWidth();
}

/// One lane of an op on integers.
static std::optional<APInt> evaluate(Operation *op, ArrayRef<APInt> x) {
  using namespace arith;
  unsigned width = getWidth(op->getResult(0).getType());
  if (isa<DivUIOp, CeilDivUIOp, RemUIOp, FloorDivSIOp>(op) && x[1].isZero())
    return std::nullopt;
  using Result = std::optional<APInt>;
  return TypeSwitch<Operation *, Result>(op)
      .Case([&](AddIOp) { return x[0] + x[1]; })
      .Case([&](SubIOp) { return x[0] - x[1]; })
      .Case([&](MulIOp) { return x[0] * x[1]; })
      .Case([&](DivUIOp) { return x[0].udiv(x[1]); })
      .Case([&](RemUIOp) { return x[0].urem(x[1]); })
      .Case([&](CeilDivUIOp) {
        return llvm::APIntOps::RoundingUDiv(x[0], x[1], APInt::Rounding::UP);
      })
      .Case([&](FloorDivSIOp) {
        return llvm::APIntOps::RoundingSDiv(x[0], x[1], APInt::Rounding::DOWN);
      })
      .Case([&](AndIOp) { return x[0] & x[1]; })
      .Case([&](OrIOp) { return x[0] | x[1]; })
      .Case([&](XOrIOp) { return x[0] ^ x[1]; })
      .Case([&](ShLIOp) { return x[0].shl(x[1]); })
      .Case([&](ShRUIOp) { return x[0].lshr(x[1]); })
      .Case([&](MinUIOp) { return llvm::APIntOps::umin(x[0], x[1]); })
      .Case([&](MaxUIOp) { return llvm::APIntOps::umax(x[0], x[1]); })
      .Case([&](MinSIOp) { return llvm::APIntOps::smin(x[0], x[1]); })
      .Case([&](MaxSIOp) { return llvm::APIntOps::smax(x[0], x[1]); })
      .Case([&](SelectOp) { return x[0].isOne() ? x[1] : x[2]; })
      .Case([&](CmpIOp compare) {
        return APInt(1, applyCmpPredicate(compare.getPredicate(), x[0], x[1]));
      })
      .Case<ExtUIOp, TruncIOp, IndexCastUIOp>(
          [&](Operation *) { return x[0].zextOrTrunc(width); })
      .Default(Result());
}

SmallVector<APInt, 1> Counter::compute(Operation *op) {
  if (op->getNumResults() != 1 || !op->getResult(0).getType().isIntOrIndex())
    return {};
  if (APInt constant; matchPattern(op, m_ConstantInt(&constant)))
    return {constant};
  if (auto id = dyn_cast<gpu::BlockIdOp>(op))
    return {APInt(64, workgroup[llvm::to_underlying(id.getDimension())])};
  if (isa<gpu::ThreadIdOp>(op))
    return llvm::map_to_vector<1>(llvm::seq(chip.waveSize),
                                  [](int lane) { return APInt(64, lane); });

  SmallVector<const Fact *> operands;
  size_t count = 1;
  for (Value operand : op->getOperands()) {
    auto fact = facts.find(operand);
    if (fact == facts.end() || fact->second.lanes.empty())
      return {};
    operands.push_back(&fact->second);
    count = std::max(count, fact->second.lanes.size());
  }
  if (isa<ROCDL::ReadfirstlaneOp>(op))
    return {(*operands.front())[0]};
  SmallVector<APInt, 1> lanes;
  for (size_t lane : llvm::seq(count)) {
    std::optional<APInt> result =
        evaluate(op, llvm::map_to_vector<3>(operands, [&](const Fact *fact) {
                   return (*fact)[lane];
                 }));
    if (!result)
      return {};
    lanes.push_back(*result);
  }
  return lanes;
}

/// The kernel's argument that an address or a descriptor starts from.
static BlockArgument getPointer(Value address) {
  while (Operation *op = address.getDefiningOp()) {
    if (!isa<DescriptorOp, LLVM::GEPOp>(op))
      return {};
    address = op->getOperand(0);
  }
  auto argument = cast<BlockArgument>(address);
  return isa<gpu::GPUFuncOp>(argument.getOwner()->getParentOp()) ? argument
                                                                 : nullptr;
}

double Counter::countAccess(Value base, Value offset, Value uniformOffset) {
  int64_t start = uniformOffset ? getInteger(uniformOffset).value_or(0) : 0;
  uint64_t size = UINT64_MAX;
  if (auto descriptor = base.getDefiningOp<DescriptorOp>()) {
    start += getInteger(descriptor.getOffset()).value_or(0);
    size = std::clamp<int64_t>(
        getInteger(descriptor.getSize()).value_or(INT64_MAX), 0,
        maxDescriptorBytes);
  }
  BlockArgument pointer = getPointer(base);
  unsigned number = pointer ? pointer.getArgNumber() : 0;

  Fact offsets = facts.lookup(offset);
  llvm::SmallDenseSet<int64_t, 64> lines;
  for (const APInt &lane : offsets.lanes)
    if (lane.ult(size))
      lines.insert((start + lane.getZExtValue()) / Chip::cacheLineBytes);
  double touched = lines.size();
  double moved = llvm::count_if(lines, [&](int64_t line) {
    return seenLines.insert({number, line}).second;
  });
  if (offsets.lanes.empty())
    touched = moved = offsets.isUniform ? 1 : chip.waveSize;

  // L1 takes the addresses of 16 lanes in a cycle, even if they are masked.
  wave.work.touchedLines +=
      repeats.back() * std::max(touched, chip.waveSize / 16.0);
  wave.work.movedLines += repeats.back() * moved;
  if (pointer)
    wave.movedLines[number] += repeats.back() * moved;
  return moved ? 1 : l1Latency;
}

/// Values that pass through control flow keep only their time.
void Counter::forward(ValueRange from, ValueRange to, unsigned depth) {
  auto sources = llvm::map_to_vector(
      from, [&](Value value) { return facts.lookup(value); });
  for (auto [source, target] : llvm::zip(sources, to))
    facts[target] = {{}, source.isUniform, source.ready, depth};
}

void Counter::countLoop(scf::ForOp loop) {
  std::optional<int64_t> first = getInteger(loop.getLowerBound()),
                         end = getInteger(loop.getUpperBound()),
                         step = getInteger(loop.getStep());
  int64_t trips = 1;
  if (first && end && step > 0)
    trips = *end > *first ? llvm::divideCeil(*end - *first, *step) : 0;

  unsigned depth = repeats.size(), outerLaterFrom = laterFrom;
  Value index = loop.getInductionVar();
  ValueRange carried = loop.getInitArgs();
  double outerRepeats = repeats.back();
  for (int64_t trip : llvm::seq(std::min<int64_t>(trips, 2))) {
    forward(carried, loop.getRegionIterArgs(), depth);
    facts[index] = {.depth = depth};
    if (first && step)
      facts[index].lanes = {
          APInt(64, *first + trip * *step).trunc(getWidth(index.getType()))};
    double own = trip ? trips - 1 : 1, before = wave.work.latencies;
    repeats.push_back(outerRepeats * own);
    laterFrom = trip ? depth : outerLaterFrom;
    constexpr double branchSlots = 8;
    wave.work.scalarSlots += repeats.back() * branchSlots;
    count(*loop.getBody());
    repeats.pop_back();
    earliest = wave.work.latencies =
        before + (wave.work.latencies - before) * own;
    carried = loop.getYieldedValues();
  }
  laterFrom = outerLaterFrom;
  forward(carried, loop.getResults(), depth - 1);
}

void Counter::countBranch(scf::IfOp branch) {
  SmallVector<APInt, 1> lanes = facts.lookup(branch.getCondition()).lanes;
  for (Region &region : branch->getRegions()) {
    bool isThen = region.getRegionNumber() == 0;
    bool isTaken = lanes.empty() || llvm::is_contained(lanes, APInt(1, isThen));
    if (region.empty() || !isTaken)
      continue;
    count(region.front());
    forward(region.front().back().getOperands(), branch.getResults(),
            repeats.size() - 1);
  }
}

void Counter::count(Operation *op) {
  Fact fact{.lanes = compute(op), .isUniform = !isa<gpu::ThreadIdOp>(op)};
  for (Value operand : op->getOperands()) {
    const Fact &source = facts[operand];
    fact.isUniform &= source.isUniform;
    fact.ready = std::max(fact.ready, source.ready);
    fact.depth = std::max(fact.depth, source.depth);
  }
  fact.isUniform |= isa<ROCDL::ReadfirstlaneOp>(op);
  if (!isPure(op))
    fact.depth = repeats.size() - 1;

  double latency =
      TypeSwitch<Operation *, double>(op)
          .Case<LoadOp, StoreOp>([&](auto access) {
            double wait =
                countAccess(access.getDescriptor(), access.getOffset(),
                            access.getUniformOffset());
            return isa<LoadOp>(op) ? wait : 0;
          })
          .Case([&](LLVM::LoadOp load) {
            auto address = load.getAddr().getDefiningOp<LLVM::GEPOp>();
            return address && address.getDynamicIndices().size() == 1
                       ? countAccess(address.getBase(),
                                     address.getDynamicIndices().front(), {})
                       : 1;
          })
          .Case<LdsReadOp, LdsWriteOp>([](Operation *) { return ldsLatency; })
          .Default(0.0);
  if (isa<BarrierOp>(op))
    earliest = wave.work.latencies;
  if (latency)
    fact.ready = std::max(fact.ready, earliest) + latency;
  wave.work.latencies = std::max(wave.work.latencies, fact.ready);

  if (fact.depth >= laterFrom) {
    bool isScalar = fact.isUniform && isPure(op) &&
                    llvm::none_of(op->getResultTypes(),
                                  llvm::IsaPred<FloatType, VectorType>);
    (isScalar ? wave.work.scalarSlots : wave.work.vectorSlots) +=
        repeats[fact.depth] * countSlots(op, chip);
  }
  for (Value result : op->getResults())
    facts[result] = fact;
}

void Counter::count(Block &block) {
  for (Operation &op : block.without_terminator())
    TypeSwitch<Operation *>(&op)
        .Case([&](scf::ForOp loop) { countLoop(loop); })
        .Case([&](scf::IfOp branch) { countBranch(branch); })
        .Default([&](Operation *other) { count(other); });
}

CountedWave tile::countWork(gpu::GPUFuncOp kernel, const Chip &chip,
                            ArrayRef<int64_t> scalars,
                            std::array<int64_t, 3> workgroup) {
  Counter counter(kernel, chip, scalars, workgroup);
  counter.count(kernel.front());
  return counter.wave;
}
