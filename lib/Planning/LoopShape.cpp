//===- LoopShape.cpp - What a step of the K loop does ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "rocq/Planning/LoopShape.h"

#include <cmath>

using namespace llvm;
using namespace rocq;
using enum Activity::Kind;

static constexpr int accessBytes = 16, accessRegisters = 4;

StringRef rocq::getName(Activity::Kind kind) {
  static constexpr StringRef names[] = {
      "copy to LDS", "load", "LDS write",          "LDS read",
      "widen",       "mma",  "scale partial sums", "control"};
  return names[int(kind)];
}

namespace {
/// Lists a step's activities, in the order in which data passes through them.
struct StepDescriber {
  void stageActivations(int copies);
  void loadWeightsAndScales();
  void readActivations();
  void stageWeights();
  void widen();
  void multiply();
  void control();

  int countLoadedRegisters() const;
  void add(const Activity &activity) { loop.activities.push_back(activity); }

  LoopShape &loop;
  const Chip &chip;
  const Route &route;
  const Tiling &tiling;
  int matmuls;

  const OperandRoute &lhs = route.lhs, &rhs = route.rhs;
  /// The fragments of a wave, along M and along N.
  int rows = tiling.getRowFragments();
  int columns = tiling.getColumnFragments() * matmuls;
  /// The positions along K that a lane holds of a step.
  int laneK = tiling.k / route.laneGroups;
  /// What a phase's activations take.
  int phaseRegisters =
      loop.phase.fragments * route.getLhsRegisters(loop.phase.k);
};
} // namespace

void StepDescriber::stageActivations(int copies) {
  double instructions = copies;
  if (loop.schedule.copiesToLds)
    return add({.kind = CopyToLds,
                .instructions = instructions,
                .lead = loop.schedule.loadLead,
                .scratch = copies});
  add({.kind = Load,
       .instructions = instructions,
       .registers = copies * accessRegisters,
       .lead = loop.schedule.stagedLead - 1,
       // LLVM does not keep to that order for very many loads.
       .refills = copies <= 8 || loop.schedule.stagedLead < 3,
       .scratch = copies});
  add({.kind = LdsWrite,
       .instructions = instructions,
       .waits = instructions,
       .lead = 1});
}

/// What one step's weights and scales take.
int StepDescriber::countLoadedRegisters() const {
  auto getBlocks = [&](const OperandRoute &operand) -> int {
    return divideCeil(tiling.k, operand.getBlockK());
  };
  // The waves that share staged weights each load a part.
  int sharers = tiling.stagesWeights(route) ? int(tiling.wavesM) : 1;
  int perFragment = route.getLaneWeights(tiling.k) * rhs.getPackedBits() / 32;
  if (route.isSparse())
    perFragment += divideCeil(laneK, 32);
  for (StoragePart part : rhs.format.getBlockParts())
    if (PartInfo info = rhs.format.describe(part); part != StoragePart::Scales)
      perFragment += divideCeil(info.getColumns(tiling.k) * info.bits, 32);
  int scaleBytes = getBlocks(rhs) * getBytes(rhs.format.scale);
  if (rhs.scaling == Scaling::PartialSum && rhs.format.blockRows == 1)
    scaleBytes *= route.instruction->getLaneAccumulators();
  if (rhs.scaling == Scaling::Widening || rhs.scaling == Scaling::PartialSum)
    perFragment += divideCeil(scaleBytes, 4);

  // A register has the instruction's scales for one span of four fragments.
  int spans = tiling.k / route.span;
  int registers = divideCeil(perFragment * columns,
                             rhs.scaling == Scaling::PartialSum ? 1 : sharers);
  if (rhs.scaling == Scaling::Instruction)
    registers += spans * divideCeil(tiling.getColumnFragments(), 4) * matmuls;
  if (lhs.scaling == Scaling::Instruction)
    registers += spans * divideCeil(rows, 4);
  if (lhs.scaling == Scaling::PartialSum)
    registers += getBlocks(lhs) * rows;
  return registers;
}

void StepDescriber::loadWeightsAndScales() {
  double fragmentBytes = laneK * rhs.getPackedBytes(route.isSparse());
  add({.kind = Load,
       .instructions = columns * std::ceil(fragmentBytes / accessBytes),
       .registers = countLoadedRegisters(),
       .lead = loop.schedule.loadLead,
       .scratch =
           2 * columns + (lhs.scaling == Scaling::PartialSum ? rows / 2 : 4)});
}

void StepDescriber::readActivations() {
  int phases = rows / loop.phase.fragments * tiling.k / loop.phase.k;
  int addresses = tiling.k / route.span;
  // Operands of six registers leave holes between the others.
  int holes = isPowerOf2_32(route.getLhsRegisters(loop.phase.k))
                  ? 0
                  : 2 * phaseRegisters;
  add({.kind = LdsRead,
       .instructions = rows * route.getLaneActivations(tiling.k) *
                       lhs.getPackedBits() / 8.0 / accessBytes,
       .waits = double(phases),
       .registers = phaseRegisters,
       .lead = 1,
       .scratch = addresses + holes});
}

void StepDescriber::stageWeights() {
  double vectors = 1.0 * columns * laneK / 8 / tiling.wavesM;
  int registers = columns * route.getRhsRegisters(loop.phase.k);
  add({.kind = Widen, .instructions = vectors * rhs.getWideningCost(chip)});
  add({.kind = LdsWrite, .instructions = vectors, .waits = 1, .lead = 1});
  add({.kind = LdsRead,
       .instructions =
           1.0 * columns * route.getRhsRegisters(tiling.k) / accessRegisters,
       .registers = registers * rhs.getTerms(),
       .lead = 1});
}

void StepDescriber::widen() {
  if (tiling.stagesWeights(route))
    stageWeights();
  else if (!rhs.isNative() || route.getExchangingCost())
    add({.kind = Widen,
         .instructions =
             columns * route.getLaneWeights(tiling.k) *
             (rhs.getWideningCost(chip) + route.getExchangingCost()) / 8.0,
         .registers =
             columns * route.getRhsRegisters(loop.phase.k) * rhs.getTerms(),
         .lead = loop.phase.widensAhead});
  if (lhs.getTerms() > 1)
    add({.kind = Widen,
         .instructions = rows * route.getLaneActivations(tiling.k) *
                         lhs.getWideningCost(chip) / 8.0,
         .registers = phaseRegisters * lhs.getTerms(),
         .scratch = phaseRegisters});
}

void StepDescriber::multiply() {
  add({.kind = Mma,
       .instructions = 1.0 * rows * columns * lhs.getTerms() * rhs.getTerms() *
                       tiling.k / route.instruction->k,
       .registers = loop.usesAccumulatorFile ? 0 : loop.accumulatorRegisters});
  if (!route.getPartialK())
    return;
  // A batch is a row of fragments, which is scaled while the next is summed.
  bool multipliesScales =
      lhs.scaling == rhs.scaling && rhs.format.blockRows == 1;
  int perAccumulator = 1 + multipliesScales + route.accumulatesIntegers();
  int laneAccumulators = route.instruction->getLaneAccumulators();
  // Widening between MFMAs and their scaling keeps more sums waiting.
  int waiting = chip.has(Feature::Mfma) && !rhs.isNative() ? 2 * rows : 0;
  add({.kind = ScalePartialSums,
       .instructions = 1.0 * loop.accumulatorRegisters * perAccumulator *
                       tiling.k / loop.phase.k,
       .registers = columns * laneAccumulators,
       .lead = 1,
       .scratch = std::max(laneAccumulators, waiting)});
}

void StepDescriber::control() {
  // A persistent loop keeps its epilogue's addresses, for which there is room
  // beside accumulators in AGPRs.
  int epilogue = tiling.workgroups && !loop.usesAccumulatorFile ? 16 : 0;
  add({.kind = Control,
       .instructions = 16,
       .scratch = (route.isNative() ? 8 : 16) + epilogue});
}

LoopShape::LoopShape(const Chip &chip, const Route &planned,
                     const Tiling &tiling, int matmuls)
    : route(adaptRoute(chip, planned, tiling.getRowFragments())),
      schedule(chip, tiling.stages), phase(chip, route, tiling) {
  int64_t turnBytes = tiling.getWaves() * chip.waveSize * copyBytes;
  slotBytes = 0;
  for (int bits : getPlaneBits(route.lhs))
    slotBytes += alignTo(tiling.m * tiling.k * bits / 8, turnBytes);

  int64_t lhsBytes = slotBytes;
  if (tiling.stagesWeights(route))
    slotBytes +=
        alignTo(tiling.n * tiling.k * getBits(route.rhs.type) / 8, turnBytes) *
        matmuls;
  // The epilogue takes over the slots, unless they hold the next tile by then.
  int64_t fragmentBytes =
      tiling.wavesM * route.instruction->n * tiling.n * matmuls * 4;
  ldsBytes = tiling.workgroups
                 ? schedule.ldsSlots * slotBytes + fragmentBytes
                 : std::max(schedule.ldsSlots * slotBytes, fragmentBytes);

  accumulatorRegisters = tiling.getRowFragments() *
                         tiling.getColumnFragments() * matmuls *
                         route.instruction->getLaneAccumulators();
  // Vector instructions cannot reach AGPRs, so partial sums would have to be
  // copied in and out of them.
  usesAccumulatorFile = chip.has(Feature::Mfma) && !route.getPartialK() &&
                        accumulatorRegisters > fewAccumulators;

  StepDescriber step{*this, chip, route, tiling, matmuls};
  step.stageActivations(lhsBytes / turnBytes);
  step.loadWeightsAndScales();
  step.readActivations();
  step.widen();
  step.multiply();
  step.control();

  vectorRegisters = 0;
  for (const Activity &activity : activities)
    vectorRegisters += activity.getLiveRegisters();
}
