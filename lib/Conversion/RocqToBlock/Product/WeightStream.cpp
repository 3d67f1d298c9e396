//===- WeightStream.cpp - Weights, straight to registers ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/RocqToBlock/Product/WeightStream.h"

#include "Conversion/RocqToBlock/Quantizer.h"
#include "Dialect/Tile/Codecs/Recipes.h"

using namespace mlir;
using namespace rocq;

WeightStream::WeightStream(LaunchBuilder &k, const ProductKernel &kernel,
                           const PackedWeights &packed, const TilePlace &tile,
                           SmallVectorImpl<Fetch> &fetches)
    : k(k), packed(packed), fragments(kernel.tiling.getColumnFragments()) {
  const Route &route = packed.route;
  Int groupRow = tile.group * packed.paddedRows;
  Int row = groupRow + tile.column + tile.waveColumn;
  Int endRow = select(tile.isLeftOver, 0, groupRow + packed.paddedRows);
  Int laneRow = k.lane() % fragmentRows, laneGroup = k.lane() / fragmentRows;

  /// Repeats the fetches of one fragment's first unit for a whole step.
  auto addSection = [&](Value buffer, int64_t fragmentBytes,
                        ArrayRef<Fetch> pieces) {
    Section section{int(fetches.size()), int(pieces.size()),
                    pieces[0].unitDepth};
    Value window = openRange(k, buffer, row / fragmentRows,
                             endRow / fragmentRows, fragmentBytes);
    for (int unit = 0; unit * section.unitDepth < kernel.tiling.k; ++unit)
      for (int fragment = 0; fragment < fragments; ++fragment)
        for (Fetch fetch : pieces) {
          fetch.window = window;
          fetch.offset =
              fetch.offset + fragment * fragmentBytes + unit * fetch.unitBytes;
          fetches.push_back(fetch);
        }
    return section;
  };

  int64_t pieceOffset = 0;
  auto addData = [&](int bytes) {
    SmallVector<Fetch> pieces;
    for (int width : splitIntoAccesses(bytes)) {
      pieces.push_back({{},
                        k.lane() * width + pieceOffset,
                        width,
                        packed.unitDepth,
                        packed.getUnitBytes()});
      pieceOffset += width * k.getWaveSize();
    }
    return addSection(packed.data, packed.getFragmentBytes(), pieces);
  };
  auto addTable = [&](Value buffer, const BlockTable &table, Int offset,
                      int bytes) {
    SmallVector<Fetch> pieces;
    for (int width : splitIntoAccesses(bytes))
      pieces.push_back({{},
                        offset + 16 * pieces.size(),
                        width,
                        table.getUnitDepth(),
                        table.getUnitBytes()});
    return addSection(buffer, table.getFragmentBytes(), pieces);
  };
  auto addLaneTable = [&](Value buffer, const BlockTable &table) {
    Int column = table.slots > 1 ? laneGroup * route.rhs.vector : 0;
    return addTable(buffer, table, table.getOffset(laneRow, column),
                    table.entries * table.entryBytes);
  };

  // Loads return in order, so a wait for the codes covers what comes before.
  if (packed.zeroPoints)
    zeroPoints = addLaneTable(packed.zeroPoints, packed.zeroPointTable);
  const BlockTable &table = packed.scaleTable;
  if (route.rhs.scaling == Scaling::Instruction)
    panels = PanelStream(k, packed.blockScales, packed.paddedDepth, row, endRow,
                         fragments, kernel.tiling.k, fetches);
  if (route.rhs.scaling == Scaling::Widening)
    scales = addLaneTable(packed.blockScales, table);
  if (route.rhs.scaling == Scaling::PartialSum) {
    int rows = fragmentRows / route.laneGroups;
    scales = route.rhs.format.blockRows == 1
                 ? addTable(packed.blockScales, table,
                            table.getOffset(laneGroup * rows, 0),
                            rows * table.entryBytes)
                 : addTable(packed.blockScales, table, 0, table.entryBytes);
  }
  codes = addData(packed.getCodeBytes());
  if (route.isSparse())
    indices = addData(packed.getIndexBytes());
}

Dwords WeightStream::getDwords(const Section &section, Fetched step,
                               int fragment, int depth) const {
  int64_t index = depth / section.unitDepth * fragments + fragment;
  return Dwords(
      k, step.slice(section.first + index * section.pieces, section.pieces));
}

Int WeightStream::getEntry(const Section &section, const BlockTable &table,
                           Fetched step, int fragment, int depth) const {
  Dwords dwords = getDwords(section, step, fragment, depth);
  if (table.entries == 1)
    return dwords[0];
  return dwords.getField(depth / (table.blockDepth * table.slots) %
                             table.entries,
                         8 * table.entryBytes);
}

SmallVector<Value, 2> WeightStream::getFragment(Fetched step, int fragment,
                                                int depth) const {
  const Route &route = packed.route;
  const OperandRoute &operand = route.rhs;
  Dwords loaded = getDwords(codes, step, fragment, depth);
  int first = route.getLaneWeights(depth % packed.unitDepth);
  int count = route.getLaneWeights(route.span), bits = operand.getPackedBits();
  if (operand.isNative() || operand.recipe == Recipe::SplitF16) {
    Value stored = loaded.slice(first * bits / 32, count * bits / 32);
    return operand.isNative() ? SmallVector<Value, 2>{stored}
                              : splitF16(k, stored);
  }

  Int unit = gather(k, map_to_vector(llvm::seq(loaded.size()),
                                     [&](int index) { return loaded[index]; }));
  SmallVector<Int> dwords;
  int runDepth = route.laneGroups * operand.vector;
  for (int index = 0; index < count; index += 4) {
    int runStart = depth + index / route.getLaneWeights(runDepth) * runDepth;
    BlockBits block;
    if (operand.scaling == Scaling::Widening)
      block.scale =
          getEntry(scales, packed.scaleTable, step, fragment, runStart);
    if (packed.zeroPoints)
      block.zeroPoint =
          getEntry(zeroPoints, packed.zeroPointTable, step, fragment, runStart);
    dwords.append(
        widenFour(k, k.getTarget().chip, operand, unit, first + index, block));
  }
  return {gather(k, dwords).get(k)};
}

Value WeightStream::getIndices(Fetched step, int fragment, int depth) const {
  if (!packed.route.isSparse())
    return {};
  // A lane has one bit of indices for each position that it holds.
  int bit = depth % packed.unitDepth / packed.route.laneGroups;
  return k.i32(getDwords(indices, step, fragment, depth)[bit / 32] >> bit % 32);
}

Real WeightStream::getPartialScales(Fetched step, int fragment,
                                    int depth) const {
  const Format &format = packed.route.rhs.format;
  Dwords dwords = getDwords(scales, step, fragment, depth);
  if (format.blockRows != 1)
    return decodeScale(k, format.scale, dwords[0]);
  SmallVector<Value> values;
  for (int row = 0; row < fragmentRows / packed.route.laneGroups; ++row)
    values.push_back(
        decodeScale(k, format.scale,
                    dwords.getField(row, 8 * getBytes(format.scale)))
            .get(k));
  return Real(k,
              vector::FromElementsOp::create(
                  k, VectorType::get(values.size(), k.getF32Type()), values));
}
