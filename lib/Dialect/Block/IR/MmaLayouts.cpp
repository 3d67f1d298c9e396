//===- MmaLayouts.cpp - The layouts that an mma needs ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The accumulators repeat the instruction's fragment. Each wave has one stretch
// of the columns, and the waves take turns along the rows, so that any phase of
// consecutive rows gives all of them work. With waves = [2, 2]:
//
//     rows  0-15   0 0 1 1
//     rows 16-31   2 2 3 3
//     rows 32-47   0 0 1 1
//
// The operands follow: a wave holds the rows that its accumulators need.
//
//===----------------------------------------------------------------------===//

#include "rocq/Dialect/Block/IR/Tiles.h"

using namespace mlir;
using namespace rocq;
using namespace rocq::block;

/// How far apart the columns of a fragment are.
static int getSpacing(MmaOp op) {
  return op.getInterleaved()
             ? getLinearExtent(op.getN()) / op.getMethod().getInstruction().m
             : 1;
}

/// `fragment`, with its places along `axis` so far apart.
static Layout spread(const Layout &fragment, Dim axis, int spacing) {
  Layout wider;
  for (Dim index : {Dim::Register, Dim::Lane})
    for (Point basis : fragment.getBases(index)) {
      basis[axis] *= spacing;
      wider.append(index, basis);
    }
  return wider;
}

Layout MmaOp::getFragment() {
  return spread(getMethod().getInstruction().getC(), Dim::Column,
                getSpacing(*this));
}

Layout MmaOp::getUsualLayout() {
  const MatrixInstruction &instruction = getMethod().getInstruction();
  int down = getMethod().getWaves()[0], across = getMethod().getWaves()[1];
  int fragments = getLinearExtent(getM()) / down / instruction.n;
  // One load of the activations' scales serves up to four fragments.
  // But each phase must give every wave a turn.
  ArrayRef<int64_t> phase = getMethod().getPhase();
  int phaseRows = getLinearExtent(phase.empty() ? getM() : phase[0]);
  int turn =
      getLhsScales() ? std::clamp(phaseRows / down / instruction.n, 1, 4) : 1;
  using enum Dim;
  Layout row = getFragment();
  for (int column = 1; column < getSpacing(*this); column *= 2)
    row.append(Register, {.column = column});
  return row *
         Layout::identity(getLinearExtent(getN()) / across /
                              row.getExtent(Column),
                          Register, Column) *
         Layout::identity(across, Wave, Column) *
         Layout::identity(turn, Register, Row) *
         Layout::identity(down, Wave, Row) *
         Layout::identity(fragments / turn, Register, Row);
}

/// Repeats the fragment of an operand for the rows of `accumulators` that lie
/// beyond their own first fragment.
static Layout repeatFor(Layout fragment, const Layout &accumulators) {
  int rows = 0;
  for (Point basis : fragment.getBases(Dim::Lane))
    rows |= basis.row;
  for (Point basis : accumulators.getBases(Dim::Register))
    if (basis.row & ~rows)
      fragment.append(Dim::Register, {.row = basis.row});
  for (Point basis : accumulators.getBases(Dim::Wave))
    fragment.append(Dim::Wave, {.row = basis.row});
  return fragment;
}

RankedTensorType MmaOp::getRequiredType(OpOperand &operand) {
  if (&operand == &getAccumulatorsMutable())
    return getType();
  const MatrixInstruction &instruction = getMethod().getInstruction();
  unsigned number = operand.getOperandNumber();
  bool isWeight = number >= getRhsMutable().getOperandNumber();
  bool isScale =
      !llvm::is_contained({&getLhsMutable(), &getRhsMutable()}, &operand) &&
      !getElementTypeOrSelf(operand.get()).isInteger(2);
  Layout accumulators = getLayout(getType()).getValue();
  if (isWeight)
    accumulators = accumulators.transpose();

  // First the layout of a tile with an element for each position.
  int k = getLinearExtent(getK());
  Layout dense;
  if (isScale && !isAppliedByInstruction(operand.get())) {
    dense =
        Layout::identity(k, Dim::Register, Dim::Column) *
        accumulators.divide(Dim::Column, accumulators.getExtent(Dim::Column));
  } else {
    int vector = isScale ? MatrixInstruction::scaleBlock
                         : int(getMethod().getVector()[isWeight]);
    dense = repeatFor(spread(instruction.dealVectors(k, vector), Dim::Row,
                             isWeight ? getSpacing(*this) : 1),
                      accumulators);
  }
  Value tile = operand.get();
  Type element = getElementTypeOrSelf(tile);
  auto type =
      RankedTensorType::get({isWeight ? getN() : getM(), getK()}, element);
  return getProjectedType(withLayout(type, dense), getRows(tile),
                          getColumns(tile), element);
}
