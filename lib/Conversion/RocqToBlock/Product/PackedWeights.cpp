//===- PackedWeights.cpp - The kernel that prepares weights ---------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/RocqToBlock/Product/PackedWeights.h"

#include "Conversion/RocqToBlock/Product/Dwords.h"
#include "Conversion/RocqToBlock/Product/PackedRuns.h"
#include "Dialect/Tile/Codecs/Recipes.h"

#include <cmath>

using namespace mlir;
using namespace rocq;

static constexpr int64_t nanScale = 255;

PackedWeights::PackedWeights(const Route &route, const Problem &problem,
                             ArrayRef<Tiling> tilings)
    : route(route), paddedRows(llvm::alignTo(problem.n, ScalePanels::rows)),
      unitDepth(route.getLeastDepth()) {
  int64_t leastStep = INT_MAX;
  for (const Tiling &tiling : tilings) {
    leastStep = std::min(leastStep, tiling.k);
    paddedDepth = std::max(paddedDepth, tiling.getPaddedDepth(problem.k));
  }
  while (getCodeBytes() < 16 && unitDepth < leastStep)
    unitDepth *= 2;

  const OperandRoute &rhs = route.rhs;
  auto getTable = [&](int entryBytes, bool isPerLane) {
    BlockTable table{.blockDepth = rhs.getBlockDepth(),
                     .entryBytes = entryBytes,
                     .paddedDepth = paddedDepth};
    if (isPerLane) {
      table.slots = std::max<int64_t>(
          route.laneGroups * rhs.vector / table.blockDepth, 1);
      table.entries = std::clamp<int64_t>(leastStep / table.getUnitDepth(), 1,
                                          16 / entryBytes);
    }
    return table;
  };
  if (rhs.scaling == Scaling::Widening || rhs.scaling == Scaling::PartialSum)
    scaleTable =
        getTable(getBytes(rhs.format.scale), rhs.scaling == Scaling::Widening);
  if (rhs.format.hasZeroPoints)
    zeroPointTable = getTable(1, /*isPerLane=*/true);
}

static bool widensE8M0(const OperandRoute &operand) {
  return operand.scaling == Scaling::Widening &&
         operand.format.scale == ScaleType::E8M0;
}

namespace {
/// Each wave packs one unit of one fragment.
class WeightPacker {
public:
  WeightPacker(LaunchBuilder &k, Value tensor, const PackedWeights &packed,
               Int fragment, Int unit);

  void pack();

private:
  QuantizedRun load(Int column, int length);
  void storeBlock(const QuantizedRun &run, Int column);
  void storeInTable(Value buffer, const BlockTable &table, Int bits,
                    Int column);
  void storeRowScale();

  LaunchBuilder &k;
  Value tensor;
  const PackedWeights &packed;
  const OperandRoute &operand;
  /// Counts through all groups.
  Int fragment;
  Int unit, row;
  RunPlace place;
};
} // namespace

WeightPacker::WeightPacker(LaunchBuilder &k, Value tensor,
                           const PackedWeights &packed, Int fragment, Int unit)
    : k(k), tensor(tensor), packed(packed), operand(packed.route.rhs),
      fragment(fragment), unit(unit), row(k.lane() % fragmentRows) {
  int64_t rows = getShapeOf(tensor.getType()).take_back(2)[0];
  int64_t groupFragments = packed.paddedRows / fragmentRows;
  Int first = fragment % groupFragments * fragmentRows;
  place.baseRow = fragment / groupFragments * rows + min(first, rows);
  place.row = place.baseRow + row;
  place.valid = first + row < rows;
}

QuantizedRun WeightPacker::load(Int column, int length) {
  place.column = column;
  place.length = length;
  return loadOperandRun(k, tensor, place);
}

void WeightPacker::storeInTable(Value buffer, const BlockTable &table, Int bits,
                                Int column) {
  int64_t bytes = table.getFragmentBytes();
  k.store(truncate(k, bits, table.entryBytes),
          k.descriptor(k.write(buffer), wide(fragment) * bytes, bytes),
          k.mask(table.getOffset(row, column), column % table.blockDepth == 0));
}

void WeightPacker::storeBlock(const QuantizedRun &run, Int column) {
  if (packed.zeroPoints)
    storeInTable(packed.zeroPoints, packed.zeroPointTable, run.zeroPoint,
                 column);
  if (operand.scaling == Scaling::Instruction) {
    ScalePanels panels{packed.paddedDepth};
    Int panel = fragment / ScalePanels::fragments;
    Int panelRow = fragment % ScalePanels::fragments * fragmentRows + row;
    k.store(truncate(k, run.scale, 1),
            k.descriptor(k.write(packed.blockScales),
                         wide(panel) * panels.getBytes(), panels.getBytes()),
            k.mask(panels.getOffset(panelRow, column),
                   column % ScalePanels::blockDepth == 0));
  } else if (packed.blockScales) {
    Int bits = widensE8M0(operand) ? select(run.scale == nanScale, 0, run.scale)
                                   : run.scale;
    storeInTable(packed.blockScales, packed.scaleTable, bits, column);
  }
}

void WeightPacker::storeRowScale() {
  Real scale = getRowScale(k, operand, load(0, 16));
  if (widensE8M0(operand)) {
    Value largest =
        k.loop(0, getShapeOf(tensor.getType()).back(), operand.getBlockDepth(),
               k.i32(0), [&](Int column, ValueRange carried) {
                 return KernelBuilder::Values{
                     k.i32(max(k.wrap(carried[0]), load(column, 16).scale))};
               })[0];
    scale = select(k.wrap(largest) == nanScale, Real(NAN), scale);
  }
  constexpr int bytes = fragmentRows * sizeof(float);
  k.store(
      scale.get(k),
      k.descriptor(k.write(packed.rowScales), wide(fragment) * bytes, bytes),
      k.lane() * sizeof(float));
}

void WeightPacker::pack() {
  const Route &route = packed.route;
  int bits = operand.format.getBits(), thinning = route.isSparse() ? 2 : 1;
  // A run that is loaded has 8 columns or more, and fills whole bytes. Two
  // lanes may share one.
  int held = getRunLength(operand, operand.vector);
  int length = std::max(held, 8 / thinning * bits % 8 == 0 ? 8 : 16);
  bool copiesDwords = keepsBitStream(operand) && held == length &&
                      held / thinning * bits % 32 == 0;

  SmallVector<Int> dwords, codes, indices;
  for (int first = 0; first < packed.unitDepth / route.laneGroups;
       first += held) {
    Int column = unit * packed.unitDepth +
                 k.lane() / fragmentRows * operand.vector +
                 first % operand.vector +
                 first / operand.vector * operand.vector * route.laneGroups;
    Int skipped = held == length ? 0 : column % length;
    QuantizedRun run = load(column - skipped, length);
    storeBlock(run, column);
    if (route.isSparse()) {
      if (first % 32 == 0)
        indices.emplace_back(0);
      Int own =
          held == length ? run.indices : keepBits(run.indices >> skipped, held);
      indices.back() = indices.back() | own << first % 32;
    }
    if (copiesDwords) {
      Dwords loaded(k, run.data);
      for (int index = 0; index < loaded.size(); ++index)
        dwords.push_back(loaded[index]);
      continue;
    }
    Int fields = unpackFields(k.wrap(run.data), bits, length / thinning);
    for (int index = 0; index < held / thinning; ++index)
      codes.push_back(held == length ? fields[index]
                                     : select(skipped == 0, fields[index],
                                              fields[index + held / thinning]));
  }
  if (!copiesDwords)
    dwords = arrangeCodes(operand, codes);
  if (operand.recipe == Recipe::AsFnuz)
    for (Int &dword : dwords)
      dword = recodeAsFnuz(operand.format.element, dword);

  Value window = k.descriptor(k.write(packed.data),
                              wide(fragment) * packed.getFragmentBytes() +
                                  unit * packed.getUnitBytes(),
                              packed.getUnitBytes());
  int64_t offset = 0;
  auto storePieces = [&](ArrayRef<Int> rest, int bytes) {
    for (int width : splitIntoAccesses(bytes)) {
      k.store(width <= 4 ? truncate(k, rest.front(), width)
                         : gather(k, rest.take_front(width / 4)).get(k),
              window, k.lane() * width + offset);
      offset += width * k.getWaveSize();
      rest = rest.drop_front(width / 4);
    }
  };
  storePieces(dwords, packed.getCodeBytes());
  storePieces(indices, packed.getIndexBytes());
  if (packed.rowScales)
    k.when(unit == 0, [&] { storeRowScale(); });
}

void rocq::packWeights(ProgramBuilder &program, Location location, Value tensor,
                       PackedWeights &packed) {
  const OperandRoute &operand = packed.route.rhs;
  packed.groups = getShapeOf(tensor.getType()).size() > 2
                      ? program.getDim(tensor, 0)
                      : program.getSize(1);
  AffineExpr panels = packed.groups * (packed.paddedRows / ScalePanels::rows);
  auto allocate = [&](int64_t fragmentBytes) {
    return program.createBufferFor(
        tensor, panels * (fragmentBytes * ScalePanels::fragments));
  };
  packed.data = allocate(packed.getFragmentBytes());
  if (operand.scaling == Scaling::Instruction)
    packed.blockScales = allocate(ScalePanels{packed.paddedDepth}.getBytes() /
                                  ScalePanels::fragments);
  else if (operand.hasBlockScales())
    packed.blockScales = allocate(packed.scaleTable.getFragmentBytes());
  if (operand.format.hasZeroPoints)
    packed.zeroPoints = allocate(packed.zeroPointTable.getFragmentBytes());
  if (hasRowScale(operand) || widensE8M0(operand))
    packed.rowScales = allocate(fragmentRows * sizeof(float));

  LaunchBuilder k(program, location, "pack_weights",
                  ScalePanels::fragments * program.getTarget().chip.waveSize);
  int64_t units = packed.paddedDepth / packed.unitDepth;
  WeightPacker(k, tensor, packed,
               k.workgroup() / units * ScalePanels::fragments + k.wave(),
               k.workgroup() % units)
      .pack();
  k.launch(panels * units);
}
