//===- AttentionTiling.cpp - How a workgroup runs attention ---------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "rocq/Planning/AttentionTiling.h"

#include "rocq/Planning/Occupancy.h"
#include "rocq/Planning/Schedule.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/MathExtras.h"

#include <numeric>

using namespace rocq;

/// What a phase reads from LDS. The next phase's are read meanwhile.
constexpr int phaseRegisters = 16;
/// Addresses, and the softmax's maximum and sum.
constexpr int otherRegisters = 24;

std::pair<int, int> AttentionTiling::getPhase(int n, int k) const {
  // A lane reads eight neighbours at once.
  int depth = 8 * instruction->getLaneGroups();
  int elements = 2 * phaseRegisters * instruction->getWaveSize();
  int columns = std::gcd(n, elements / depth);
  return {columns, std::gcd(k, elements / columns)};
}

static bool leavesRoom(const Chip &chip, const AttentionTiling &tiling) {
  int waves = tiling.getWaves(), threads = waves * chip.waveSize;
  int stepBytes = 2 * tiling.keys * (tiling.keySize + tiling.valueSize);
  // Queries and weights are 16 bits wide, and results and scores 32.
  int queryBytes = 2 * tiling.keySize + 4 * tiling.valueSize + 6 * tiling.keys;
  int registers = (tiling.queries * queryBytes + stepBytes) / (4 * threads) +
                  2 * phaseRegisters + otherRegisters;
  int ldsBytes = Schedule(chip, tiling.stages).ldsSlots * stepBytes;
  return registers <= Chip::addressableRegisters &&
         computeOccupancy(chip, {waves, registers, ldsBytes}).wavesPerSimd >= 2;
}

AttentionTiling rocq::planAttention(const Chip &chip, MatrixType type,
                                    int keySize, int valueSize) {
  auto instructions = getInstructions(chip);
  llvm::erase_if(instructions, [&](const MatrixInstruction *each) {
    return each->isSparse() || !each->takes(type);
  });
  llvm::sort(instructions, [](const auto *a, const auto *b) {
    return std::pair(a->m, a->k) > std::pair(b->m, b->k);
  });

  constexpr int padding = 32;
  AttentionTiling tiling{.type = type,
                         .keySize = int(llvm::alignTo(keySize, padding)),
                         .valueSize = int(llvm::alignTo(valueSize, padding))};
  for (;; tiling.valueSize = llvm::bit_floor<unsigned>(tiling.valueSize - 1)) {
    for (const MatrixInstruction *instruction : instructions) {
      tiling.instruction = instruction;
      for (int keys = 64; keys >= std::max(instruction->m, instruction->k);
           keys /= 2) {
        tiling.keys = keys;
        if (leavesRoom(chip, tiling))
          return tiling;
      }
    }
    if (tiling.valueSize == padding)
      return tiling;
  }
}
