//===- LoopShape.cpp - The registers and LDS of a tiling's K loop ---------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "rocq/Planning/Tiling.h"

#include <numeric>

using namespace llvm;
using namespace rocq;

static constexpr int loadBytes = 16;

SmallVector<int, 2> rocq::getPlaneBits(const OperandRoute &lhs) {
  int bits = lhs.getPackedBits();
  if (bits == 6)
    return {4, 2};
  return {bits};
}

/// Registers that one step's weights, scales and indices take when loaded.
static int countLoadedRegisters(const Route &route, const Tiling &tiling,
                                int products) {
  const OperandRoute &lhs = route.lhs, &rhs = route.rhs;
  auto getBlocks = [&](const OperandRoute &operand) -> int {
    return divideCeil(tiling.k, operand.getBlockDepth());
  };
  int perFragment = route.getLaneWeights(tiling.k) * rhs.getPackedBits() / 32;
  if (route.isSparse())
    perFragment += divideCeil(tiling.k / route.laneGroups, 32);
  if (rhs.format.hasZeroPoints)
    perFragment += divideCeil(getBlocks(rhs), 4);
  int scaleBytes = getBlocks(rhs) * getBytes(rhs.format.scale);
  if (rhs.scaling == Scaling::PartialSum && rhs.format.blockRows == 1)
    scaleBytes *= fragmentRows / route.laneGroups;
  if (rhs.scaling == Scaling::Widening || rhs.scaling == Scaling::PartialSum)
    perFragment += divideCeil(scaleBytes, 4);

  int spans = tiling.k / route.span;
  int registers = perFragment * tiling.getColumnFragments() * products;
  if (rhs.scaling == Scaling::Instruction)
    registers += spans * divideCeil(tiling.getColumnFragments(), 4) * products;
  if (lhs.scaling == Scaling::Instruction)
    registers += spans * divideCeil(tiling.getRowFragments(), 4);
  if (lhs.scaling == Scaling::PartialSum)
    registers += getBlocks(lhs) * tiling.getRowFragments();
  return registers;
}

LoopShape::LoopShape(const Chip &chip, const Route &route, const Tiling &tiling,
                     int products) {
  int rowFragments = tiling.getRowFragments();
  int columnFragments = tiling.getColumnFragments() * products;
  int sumsPerFragment = fragmentRows / route.laneGroups;
  int partialDepth = route.getPartialDepth();

  // A deeper slice scales its sums less often, but holds more fragments.
  int deepestSlice = std::max(route.span, 32 * route.laneGroups);
  sliceDepth = partialDepth
                   ? std::min<int>({partialDepth, int(tiling.k), deepestSlice})
                   : route.span;
  auto getRegisters = [&](MatrixType type) {
    return sliceDepth / route.laneGroups * getBits(type) / 32;
  };
  int lhsRegisters = getRegisters(route.lhs.type);
  int phaseRegisters = chip.has(Feature::Mfma) && !partialDepth ? 32 : 16;
  phaseFragments = std::clamp(phaseRegisters / lhsRegisters, 1, 7);
  while (rowFragments % phaseFragments != 0)
    --phaseFragments;

  loadsStraightToLds = chip.has(Feature::WideLdsLoads);
  ldsSlots = loadsStraightToLds ? tiling.stages : 2;
  stagedSteps = loadsStraightToLds ? 0 : std::min<int>(tiling.stages - 1, 2);
  unrolledSteps = std::lcm<int>(tiling.stages, ldsSlots);
  int64_t bytesPerLoad = tiling.getWaves() * chip.waveSize * loadBytes;
  slotBytes = 0;
  for (int bits : getPlaneBits(route.lhs))
    slotBytes += alignTo(tiling.m * tiling.k * bits / 8, bytesPerLoad);
  int copies = slotBytes / bytesPerLoad;

  int64_t fragmentBytes =
      tiling.wavesM * fragmentRows * tiling.n * products * 4;
  ldsBytes = std::max(ldsSlots * slotBytes, fragmentBytes);
  epilogueFragments = std::gcd<int, int>(
      bit_floor(uint64_t(ldsBytes / fragmentBytes)), rowFragments);

  int widened = route.rhs.isNative()
                    ? 0
                    : (partialDepth ? 1 : 2) * columnFragments *
                          getRegisters(route.rhs.type) * route.rhs.getTerms() /
                          (route.isSparse() ? 2 : 1);
  int partialSums =
      partialDepth ? columnFragments * sumsPerFragment * 2 + sumsPerFragment
                   : 0;
  int addresses = copies + 2 * columnFragments + tiling.k / route.span +
                  (route.lhs.scaling == Scaling::PartialSum ? rowFragments : 4);
  int temporaries = route.isNative() ? 8 : 16;
  // Runs of six registers leave holes between the others.
  if (!isPowerOf2_32(lhsRegisters))
    temporaries += 2 * phaseFragments * lhsRegisters;
  vectorRegisters =
      tiling.stages * countLoadedRegisters(route, tiling, products) +
      stagedSteps * copies * loadBytes / 4 +
      (1 + route.lhs.getTerms() * route.lhs.getTerms()) * phaseFragments *
          lhsRegisters +
      widened + partialSums + addresses + temporaries;

  // Vector instructions cannot reach the accumulator file, so partial sums
  // would have to be copied in and out of it.
  accumulatorRegisters = rowFragments * columnFragments * sumsPerFragment;
  usesAccumulatorFile = chip.has(Feature::Mfma) && !partialDepth;
  if (!usesAccumulatorFile)
    vectorRegisters += accumulatorRegisters;
}
