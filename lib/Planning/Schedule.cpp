//===- Schedule.cpp - When the K loop does what ---------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "rocq/Planning/Schedule.h"

#include <numeric>

using namespace rocq;

Schedule::Schedule(const Chip &chip, int stages)
    : copiesToLds(chip.has(Feature::WideLdsLoads)), loadLead(stages - 1),
      stagedLead(copiesToLds ? 1 : std::min(stages, 3)),
      ldsSlots(copiesToLds ? stages : 2),
      unrolledSteps(std::lcm(stages, ldsSlots)) {}

int Phase::getDeepestSum(const Route &route) {
  return std::max(route.span,
                  getBits(route.lhs.type) <= 8 ? 128 : 32 * route.laneGroups);
}

Phase::Phase(const Chip &chip, const Route &route, const Tiling &tiling) {
  int partialK = route.getPartialK();
  int deepest = getDeepestSum(route);
  k = partialK ? std::min<int>({partialK, int(tiling.k), deepest}) : route.span;

  int registers = chip.has(Feature::Mfma) && !partialK ? 32 : 16;
  fragments = std::clamp(registers / route.getLhsRegisters(k), 1, 7);
  while (tiling.getRowFragments() % fragments != 0)
    --fragments;

  // Partial sums take the registers that widening ahead would.
  widensAhead = !route.rhs.isNative() && !partialK;
}
