//===- Collective.cpp - Kernels for collectives ---------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/CollectiveToTile/Collective.h"

#include "Conversion/CollectiveToTile/Channel.h"
#include "Conversion/CollectiveToTile/Message.h"
#include "Conversion/RocqToBlock/FusionEmitter.h"
#include "rocq/CodeObject/PeerMemory.h"
#include "rocq/Dialect/Rocq/IR/CollectiveOps.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace rocq;

constexpr int blockValues = WireCodec::blockValues;
constexpr int usualThreads = 256;

namespace {

/// What all variants of one collective share.
struct Job {
  Job(ProgramBuilder &program, FusedOp fusion, CollectiveOpInterface op);

  FusedOp fusion;
  Value input, output;
  Collective collective;
  /// Whether other ops of the fusion take the result on, row by row.
  bool hasEpilogue;
  AffineExpr inputValues, partValues;
  StepShape shape{int64_t(usualThreads) * blockValues, usualThreads,
                  usualThreads};
};

/// Each algorithm is a round that scatters or broadcasts, after which a rank
/// sums what it got or delivers it. Two shots are one of each.
class Algorithm {
public:
  Algorithm(LaunchBuilder &k, const Job &job, Format wire, Channel &channel)
      : k(k), job(job), ranks(job.collective.ranks), wire(wire),
        channel(channel), message(k, job.shape, job.partValues, wire),
        quantizer(k, wire) {}

  void allReduceInOneShot(Int tile);
  void allReduceInTwoShots(Int tile);
  void reduceScatter(Int tile);
  void allGather(Int tile);

private:
  /// The step that belongs to a rank.
  using StepOf = function_ref<Step(Int rank)>;

  Value scatter(StepOf stepOf);
  Value broadcast(Value block, const Step &step);
  Value sum(Value inbox, const Step &step);
  void deliverEach(Value inbox, StepOf stepOf);
  void deliver(Value block, const Step &step);
  void runEpilogue(Value block, const Step &step);

  QuantizedVector encode(Value block) const;
  Value decode(const QuantizedVector &block) const;
  Value getOutbox(int distance) const {
    return channel.getOutbox(distance,
                             channel.getRank() * message.getPieceBytes());
  }

  LaunchBuilder &k;
  const Job &job;
  int ranks;
  Format wire;
  Channel &channel;
  Message message;
  Quantizer quantizer;
};

} // namespace

//===----------------------------------------------------------------------===//
// The algorithms
//===----------------------------------------------------------------------===//

void Algorithm::allReduceInOneShot(Int tile) {
  Step step = message.getStep(0, tile);
  Value total = sum(broadcast(message.load(job.input, step), step), step);
  // Rounded as two shots would, so that no result depends on the size.
  deliver(decode(encode(total)), step);
}

void Algorithm::allReduceInTwoShots(Int tile) {
  auto stepOf = [&](Int rank) {
    return message.getStep(0, tile * ranks + rank);
  };
  Step own = stepOf(channel.getRank());
  deliverEach(broadcast(sum(scatter(stepOf), own), own), stepOf);
}

void Algorithm::reduceScatter(Int tile) {
  Value inbox = scatter([&](Int rank) { return message.getStep(rank, tile); });
  Step step = message.getStep(0, tile);
  deliver(sum(inbox, step), step);
}

void Algorithm::allGather(Int tile) {
  Step step = message.getStep(0, tile);
  deliverEach(broadcast(message.load(job.input, step), step),
              [&](Int rank) { return message.getStep(rank, tile); });
}

//===----------------------------------------------------------------------===//
// Their pieces
//===----------------------------------------------------------------------===//

QuantizedVector Algorithm::encode(Value block) const {
  if (!wire.isScaled())
    return quantizer.encode(block, {});
  return quantizer.encode(
      block, quantizer.chooseScale(measureRange(k, block, /*hasSides=*/false),
                                   nullptr));
}

Value Algorithm::decode(const QuantizedVector &block) const {
  Type element = getElementTypeOrSelf(job.input);
  if (!wire.isScaled())
    return reinterpret(k, block.data, element);
  Value values = quantizer.decode(block);
  if (element.isF16() || k.getTarget().chip.has(Feature::PackedBf16Conversion))
    return values;
  // A decoded NaN has no low bits that could carry, so it needs no care.
  Int bits = Real(k, values).getBits();
  Int rounded = (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
  return reinterpret(k, resize(rounded, 16).get(k), element);
}

// These load all their blocks before they use one, to wait for memory once.

Value Algorithm::scatter(StepOf stepOf) {
  SmallVector<std::pair<Step, Value>> blocks;
  for (int distance = 0; distance < ranks; ++distance) {
    Step step = stepOf((channel.getRank() + distance) % ranks);
    blocks.emplace_back(step, message.load(job.input, step));
  }
  return channel.exchange([&] {
    for (auto [distance, block] : llvm::enumerate(blocks))
      message.send(encode(block.second), getOutbox(int(distance)), block.first);
  });
}

Value Algorithm::broadcast(Value block, const Step &step) {
  QuantizedVector encoded = encode(block);
  return channel.exchange([&] {
    for (int distance = 0; distance < ranks; ++distance)
      message.send(encoded, getOutbox(distance), step);
  });
}

Value Algorithm::sum(Value inbox, const Step &step) {
  SmallVector<QuantizedVector> blocks;
  for (int rank = 0; rank < ranks; ++rank)
    blocks.push_back(message.receive(inbox, rank, step));
  Value total = quantizer.decode(blocks.front());
  for (const QuantizedVector &block : llvm::drop_begin(blocks))
    total = quantizer.accumulate(total, block);
  return total;
}

void Algorithm::deliverEach(Value inbox, StepOf stepOf) {
  // An epilogue is too long to repeat for each rank.
  int unrolled = job.hasEpilogue ? 1 : ranks;
  k.loop(0, ranks, unrolled, [&](Int first) {
    SmallVector<std::pair<Step, QuantizedVector>> blocks;
    for (int next = 0; next < unrolled; ++next) {
      Int rank = unrolled == ranks ? Int(next) : first + next;
      Step step = stepOf(rank);
      blocks.emplace_back(step, message.receive(inbox, rank, step));
    }
    for (const auto &[step, block] : blocks)
      deliver(decode(block), step);
  });
}

/// A step is a tile of whole rows, of which each thread has its block.
void Algorithm::runEpilogue(Value block, const Step &step) {
  const StepShape &shape = job.shape;
  TilePlace place{shape.getRows(), shape.lanesPerRow * blockValues};
  place.baseRow = step.part * k.scalar(job.partValues.floorDiv(shape.columns)) +
                  step.index * place.rows;
  place.endRow = place.baseRow + step.values / shape.columns;
  place.inBounds = place.columns == shape.columns;

  auto type = RankedTensorType::get({place.rows, place.columns},
                                    getElementTypeOrSelf(block));
  Layout layout =
      block::getBlockedLayout(place.rows, place.columns, blockValues,
                              k.getWaveSize(), shape.threads / k.getWaveSize());
  Value tile =
      block::FromLanesOp::create(k, block::withLayout(type, layout), block);
  FusionEmitter emitter(k, job.fusion, place);
  emitter.bind(job.output, block::ConvertLayoutOp::create(k, type, tile));
  emitter.storeResults();
}

void Algorithm::deliver(Value block, const Step &step) {
  if (job.hasEpilogue)
    return runEpilogue(block, step);
  message.store(job.output, step, block);
}

//===----------------------------------------------------------------------===//
// Kernels and launches
//===----------------------------------------------------------------------===//

Job::Job(ProgramBuilder &program, FusedOp fusion, CollectiveOpInterface op)
    : fusion(fusion), input(op.getInput()), output(op->getResult(0)),
      collective(op.getCollective()),
      hasEpilogue(
          !llvm::hasSingleElement(fusion.getBody()->without_terminator())) {
  auto countValues = [&](Value tensor) {
    return getProduct(program.getShapes().getShape(tensor),
                      program.getContext());
  };
  inputValues = countValues(input);
  partValues = collective.kind == CollectiveKind::ReduceScatter
                   ? countValues(output)
                   : inputValues;
  if (!hasEpilogue)
    return;
  shape.columns = getShapeOf(output.getType()).back();
  int64_t covered = std::max(shape.columns, getPaddedColumns(program, fusion));
  shape.lanesPerRow =
      int(llvm::PowerOf2Ceil(llvm::divideCeil(covered, blockValues)));
  shape.threads = std::max(shape.lanesPerRow, usualThreads);
}

/// At least one, so that a rank with an empty message still meets the others.
static AffineExpr countTiles(AffineExpr values, int64_t tileValues) {
  // A size has no comparison, but no message has 2^48 values.
  AffineExpr isEmpty = 1 - values.ceilDiv(int64_t(1) << 48);
  return values.ceilDiv(tileValues) + isEmpty;
}

static void describe(LaunchBuilder &k, const Job &job,
                     const CollectiveVariant &variant) {
  k.report("ranks", k.getI64IntegerAttr(job.collective.ranks));
  k.report("codec", k.getStringAttr(variant.codec->name));
  k.report("shots", k.getI64IntegerAttr(variant.shots));
  k.report("error_bound",
           k.getF64FloatAttr(job.collective.getErrorBound(*variant.codec)));
  // The model's time is a line, so that these two give it for any size.
  k.report("fixed_microseconds", k.getF64FloatAttr(variant.fixedMicroseconds));
  k.report("values_per_microsecond",
           k.getF64FloatAttr(1 / variant.microsecondsPerValue));
}

static plan::LaunchOp emit(ProgramBuilder &program, const Job &job,
                           const CollectiveVariant &variant) {
  int ranks = job.collective.ranks;
  bool isF16 = getElementTypeOrSelf(job.input).isF16();
  Format wire = variant.codec->getFormat(isF16 ? Element::F16 : Element::BF16);
  std::string name = llvm::formatv(
      "{0}_{1}{2}", job.output.getDefiningOp()->getName().stripDialect(),
      variant.codec->name, variant.shots == 2 ? "_two_shots" : "");

  // One workgroup always fits on a compute unit, so all can wait at once.
  int64_t resident =
      std::min(peer::channels, program.getTarget().device.computeUnits);
  int64_t tileValues = job.shape.getValues() * (variant.shots == 2 ? ranks : 1);
  AffineExpr tiles = countTiles(job.partValues, tileValues);
  AffineExpr workgroups = tiles.ceilDiv(tiles.ceilDiv(resident));

  LaunchBuilder k(program, job.output.getLoc(), name, job.shape.threads);
  std::string purpose =
      llvm::formatv("{0} {1} {2}", name, isF16, job.shape.getValues());
  Channel channel(k, ranks, purpose, k.size(job.inputValues));
  Algorithm algorithm(k, job, wire, channel);
  channel.loop(k.workgroup(), k.scalar(tiles), k.scalar(workgroups),
               [&](Int tile) {
                 if (job.collective.kind == CollectiveKind::ReduceScatter)
                   algorithm.reduceScatter(tile);
                 else if (job.collective.kind == CollectiveKind::AllGather)
                   algorithm.allGather(tile);
                 else if (variant.shots == 1)
                   algorithm.allReduceInOneShot(tile);
                 else
                   algorithm.allReduceInTwoShots(tile);
               });
  describe(k, job, variant);
  plan::LaunchOp launch = k.launch(workgroups);

  constexpr int64_t usualValues = 1 << 20;
  int64_t values = getConstant(job.inputValues)
                       .value_or(std::clamp(usualValues, variant.minValues,
                                            variant.maxValues));
  // It waits on the links most of the time, and leaves the device to others.
  launch.setCost(variant.getMicroseconds(values),
                 getConstant(workgroups).value_or(resident) *
                     job.shape.threads / program.getTarget().chip.waveSize,
                 /*fill=*/0);
  return launch;
}

LogicalResult rocq::lowerCollective(ProgramBuilder &program, FusedOp fusion) {
  CollectiveOpInterface op = *fusion.getOps<CollectiveOpInterface>().begin();
  Job job(program, fusion, op);
  size_t ranks = getPeers(program, job.collective.ranks).size();
  if (std::cmp_not_equal(ranks, job.collective.ranks))
    return op.emitOpError("is over ")
           << job.collective.ranks << " ranks, but an earlier collective is "
           << "over " << ranks;

  SmallVector<CollectiveVariant> variants =
      planCollective(program.getTarget(), job.collective);
  if (std::optional<int64_t> values = getConstant(job.inputValues))
    llvm::erase_if(variants, [&](const CollectiveVariant &variant) {
      return *values < variant.minValues || *values > variant.maxValues;
    });
  for (const CollectiveVariant &variant : variants) {
    plan::LaunchOp launch = emit(program, job, variant);
    if (variants.size() > 1)
      launch.setWhen(job.inputValues, variant.minValues, variant.maxValues);
  }
  return success();
}
