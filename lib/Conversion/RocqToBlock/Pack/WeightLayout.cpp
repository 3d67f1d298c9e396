//===- WeightLayout.cpp - The arrays of packed weights --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/RocqToBlock/TilePlace.h"

using namespace mlir;
using namespace rocq;
using namespace rocq::block;

/// No panel is deeper than `step`, so that a step loads nothing it has no use
/// for.
static void describeParts(PackedMatrix &packed, const Chip &chip,
                          const Route &route, int step) {
  Builder b(packed.rows.getContext());
  const Format &format = route.rhs.format;
  auto describe = [&](Type element, const Layout &held, int blockColumns) {
    return packed.describe(
        element, 1, blockColumns,
        getPanel(held.divide(Dim::Column, blockColumns), element));
  };

  Layout operand = route.instruction->dealVectors(step, route.rhs.vector);
  packed.codes = describe(getPackedType(b.getContext(), chip, route.rhs),
                          operand, route.isSparse() ? 2 : 1);
  if (route.isSparse())
    packed.indices = describe(b.getI2Type(), operand, 2);
  if (format.hasZeroPoints)
    packed.zeroPoints = describe(b.getI8Type(), operand, route.rhs.getBlockK());

  Type scale = getScaleType(b.getContext(), format.scale);
  if (route.rhs.scaling == Scaling::Instruction)
    packed.scales = packed.describeInstructionScales(*route.instruction);
  if (route.rhs.scaling == Scaling::Widening)
    packed.scales = describe(scale, operand, format.blockColumns);
  if (route.rhs.scaling == Scaling::PartialSum && format.blockRows == 1) {
    // A lane needs the scales of the weights' rows that it has accumulators
    // for.
    Layout accumulators =
        route.instruction->getC().transpose().divide(Dim::Column, fragmentRows);
    packed.scales = describe(
        scale,
        accumulators * Layout::identity(step, Dim::Register, Dim::Column),
        format.blockColumns);
  } else if (route.rhs.scaling == Scaling::PartialSum) {
    packed.scales = packed.describe(
        scale, fragmentRows, format.blockColumns,
        Layout::identity(PackedMatrix::scalePanelRows / fragmentRows,
                         Dim::Offset, Dim::Row));
  }
  if (packed.hasRowScales() || packed.widensE8M0())
    packed.rowScales = packed.describe(b.getF32Type(), 1, Format::whole);
}

PackedMatrix rocq::describeWeights(const Chip &chip, const Route &route,
                                   const Problem &problem, AffineExpr batches,
                                   ArrayRef<Tiling> tilings) {
  PackedMatrix packed{.route = route.rhs, .columns = problem.k};
  packed.batches = batches;
  packed.paddedRows = llvm::alignTo(problem.n, PackedMatrix::scalePanelRows);
  packed.rows = packed.batches * packed.paddedRows;
  int64_t leastStep = INT_MAX;
  for (const Tiling &tiling : tilings) {
    leastStep = std::min(leastStep, tiling.k);
    packed.paddedColumns =
        std::max(packed.paddedColumns, tiling.getPaddedK(problem.k));
  }
  describeParts(packed, chip, route, int(leastStep));
  return packed;
}
