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

Phase::Phase(const Chip &chip, const Route &route, const Tiling &tiling) {
  int partialK = route.getPartialK();
  // A deeper slice scales its partial sums less often, but holds more
  // fragments.
  int deepest = std::max(route.span, 32 * route.laneGroups);
  k = partialK ? std::min<int>({partialK, int(tiling.k), deepest}) : route.span;

  int registers = chip.has(Feature::Mfma) && !partialK ? 32 : 16;
  fragments = std::clamp(registers / route.getLhsRegisters(k), 1, 7);
  while (tiling.getRowFragments() % fragments != 0)
    --fragments;

  // Partial sums take the registers that widening ahead would.
  widensAhead = !route.rhs.isNative() && !partialK;
}
