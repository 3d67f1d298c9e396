//===- Streams.cpp - What the K loop loads --------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/RocqToTile/Product/Streams.h"

#include "Conversion/RocqToTile/Product/PackedRuns.h"
#include "rocq/Target/Layout.h"

using namespace mlir;
using namespace rocq;

static constexpr int copyBytes = 16;
/// What the offset of an LDS instruction can reach.
static constexpr int64_t pageBytes = 1 << 16;

Value Fetch::emit(KernelBuilder &k, Int depth) const {
  Value loaded = k.load(getAccessType(k, bytes), window, offset,
                        depth / unitDepth * unitBytes);
  return bytes < 4 ? arith::ExtUIOp::create(k, k.getI32Type(), loaded) : loaded;
}

/// The items from `first` to `end` of an array, and none if `end` is less.
static Value openRange(KernelBuilder &k, Value buffer, Int first, Int end,
                       int64_t itemBytes) {
  return k.window(k.read(buffer), wide(first) * itemBytes,
                  wide(max(end, first) - first) * itemBytes);
}

//===----------------------------------------------------------------------===//
// Scale panels
//===----------------------------------------------------------------------===//

PanelStream::PanelStream(KernelBuilder &k, Value buffer, int64_t paddedDepth,
                         Int row, Int endRow, int fragments, int stepDepth,
                         SmallVectorImpl<Fetch> &fetches)
    : first(fetches.size()),
      panels(llvm::divideCeil(fragments, ScalePanels::fragments)) {
  int64_t panelBytes = ScalePanels{paddedDepth}.getBytes();
  Value window = openRange(k, buffer, row / ScalePanels::rows,
                           ceilDiv(endRow, ScalePanels::rows), panelBytes);
  Int offset = k.lane() * ScalePanels::fragments;
  if (fragments < ScalePanels::fragments)
    offset = offset + row / fragmentRows % ScalePanels::fragments;
  for (int unit = 0; unit < stepDepth / ScalePanels::depth; ++unit)
    for (int panel = 0; panel < panels; ++panel)
      fetches.push_back(
          {window, offset + panel * panelBytes + unit * ScalePanels::unitBytes,
           std::min(fragments, ScalePanels::fragments), ScalePanels::depth,
           ScalePanels::unitBytes});
}

ScaleByte PanelStream::get(Fetched step, int fragment, int depth) const {
  if (panels == 0)
    return {};
  return {step[first + depth / ScalePanels::depth * panels +
               fragment / ScalePanels::fragments],
          fragment % ScalePanels::fragments};
}

//===----------------------------------------------------------------------===//
// Weights
//===----------------------------------------------------------------------===//

WeightStream::WeightStream(KernelBuilder &k, const ProductKernel &kernel,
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
    for (int unit = 0; unit * section.unitDepth < kernel.tiling.depth; ++unit)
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
                        packed.getUnitBytes(),
                        true});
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
    Int column = table.slots > 1 ? laneGroup * route.rhs.run : 0;
    return addTable(buffer, table, table.getOffset(laneRow, column),
                    table.entries * table.entryBytes);
  };

  // Loads return in order, so a wait for the codes covers what comes before.
  if (packed.zeroPoints)
    zeroPoints = addLaneTable(packed.zeroPoints, packed.zeroPointTable);
  const BlockTable &table = packed.scaleTable;
  if (route.rhs.scaling == Scaling::Instruction)
    panels = PanelStream(k, packed.blockScales, packed.paddedDepth, row, endRow,
                         fragments, kernel.tiling.depth, fetches);
  if (route.rhs.scaling == Scaling::Widening)
    scales = addLaneTable(packed.blockScales, table);
  if (route.rhs.scaling == Scaling::PartialSum) {
    int rows = fragmentRows / route.groups;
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

  SmallVector<Int> dwords;
  int runDepth = route.groups * operand.run;
  for (int index = 0; index < count; index += 4) {
    int runStart = depth + index / route.getLaneWeights(runDepth) * runDepth;
    BlockBits block;
    if (operand.scaling == Scaling::Widening)
      block.scale =
          getEntry(scales, packed.scaleTable, step, fragment, runStart);
    if (packed.zeroPoints)
      block.zeroPoint =
          getEntry(zeroPoints, packed.zeroPointTable, step, fragment, runStart);
    widenFour(k, operand, loaded, first + index, block, dwords);
  }
  return {gather(k, dwords).get(k)};
}

Value WeightStream::getIndices(Fetched step, int fragment, int depth) const {
  if (!packed.route.isSparse())
    return {};
  // A lane has one bit of indices for each position that it holds.
  int bit = depth % packed.unitDepth / packed.route.groups;
  return k.i32(getDwords(indices, step, fragment, depth)[bit / 32] >> bit % 32);
}

Real WeightStream::getPartialScales(Fetched step, int fragment,
                                    int depth) const {
  const Format &format = packed.route.rhs.format;
  Dwords dwords = getDwords(scales, step, fragment, depth);
  if (format.blockRows != 1)
    return decodeScale(k, format.scale, dwords[0]);
  SmallVector<Value> values;
  for (int row = 0; row < fragmentRows / packed.route.groups; ++row)
    values.push_back(
        decodeScale(k, format.scale,
                    dwords.getField(row, 8 * getBytes(format.scale)))
            .get(k));
  return Real(k,
              vector::FromElementsOp::create(
                  k, VectorType::get(values.size(), k.getF32Type()), values));
}

//===----------------------------------------------------------------------===//
// Activations
//===----------------------------------------------------------------------===//

static Int apply(const Layout &layout, Int index) {
  Int value = 0;
  for (auto [bit, image] : enumerate(layout.images))
    if (image != 0)
      value = value ^ (index >> bit & 1) * image;
  return value;
}

/// Held, or LLVM would compute one address for each read past the first page.
static SmallVector<Int, 3> repeatInPages(KernelBuilder &k, Int address,
                                         int64_t ldsBytes) {
  SmallVector<Int, 3> addresses{address};
  for (int64_t page = pageBytes; page < ldsBytes; page += pageBytes)
    addresses.push_back(k.wrap(tile::HoldOp::create(k, k.i32(address + page))));
  return addresses;
}

ActivationStream::ActivationStream(KernelBuilder &k,
                                   const ProductKernel &kernel,
                                   const TilePlace &tile,
                                   SmallVectorImpl<Fetch> &fetches)
    : k(k), kernel(kernel) {
  const PackedTensor &packed = kernel.activations;
  const OperandRoute &operand = kernel.route.lhs;
  const Tiling &tiling = kernel.tiling;
  window =
      openRange(k, packed.data, tile.row, tile.endRow, packed.getRowBytes());
  Int laneRow = k.lane() % fragmentRows;

  int64_t ldsOffset = 0, planeOffset = 0;
  int64_t waveBytes = k.getWaveSize() * copyBytes;
  for (int bits : getPlaneBits(operand)) {
    int64_t pitch = tiling.depth * bits / 8, bytes = tiling.rows * pitch;
    int runBytes = operand.run * bits / 8;
    Layout swizzle = findSwizzle(k.getTarget().chip, pitch, runBytes);
    Plane &plane = planes.emplace_back(Plane{bits, pitch, ldsOffset});
    Int laneColumn =
        k.lane() / fragmentRows * runBytes ^ apply(swizzle, laneRow);
    for (int64_t run = 0; run < pitch; run += kernel.route.groups * runBytes)
      plane.addresses.push_back(repeatInPages(
          k, (tile.waveRow + laneRow) * pitch + (laneColumn ^ run),
          kernel.shape.ldsBytes));

    int64_t count = llvm::divideCeil(bytes, tiling.getWaves() * waveBytes);
    Int start = k.wave() * (count * waveBytes);
    for (int64_t index = 0; index < count; ++index) {
      Int byte = start + k.lane() * copyBytes + index * waveBytes;
      Int row = byte / pitch, column = byte % pitch ^ apply(swizzle, row);
      Int offset = row * packed.getRowBytes() + planeOffset + column;
      if (bytes < count * tiling.getWaves() * waveBytes)
        offset = k.mask(offset, byte < bytes);
      copies.push_back({bits, offset, column * 8 / bits, start + ldsOffset,
                        index * waveBytes});
    }
    ldsOffset += count * tiling.getWaves() * waveBytes;
    planeOffset += packed.paddedColumns * bits / 8;
  }

  Int waveRow = tile.row + tile.waveRow;
  if (operand.scaling == Scaling::Instruction)
    panels = PanelStream(k, packed.blockScales, packed.paddedColumns, waveRow,
                         tile.endRow, tiling.getRowFragments(), tiling.depth,
                         fetches);
  if (operand.scaling != Scaling::PartialSum)
    return;
  firstScale = fetches.size();
  int64_t rowBytes = packed.getRowBlocks() * sizeof(float);
  Value scales =
      openRange(k, packed.blockScales, waveRow, tile.endRow, rowBytes);
  int blocks = llvm::divideCeil(tiling.depth, operand.getBlockDepth());
  for (int first = 0; first < blocks; first += 4)
    for (int fragment = 0; fragment < tiling.getRowFragments(); ++fragment)
      fetches.push_back({scales,
                         (laneRow + fragment * fragmentRows) * rowBytes +
                             first * sizeof(float),
                         std::min(blocks, 4) * int(sizeof(float)),
                         operand.getBlockDepth(), sizeof(float)});
}

Int ActivationStream::getSource(const Copy &copy, Int depth) const {
  int64_t columns = kernel.activations.paddedColumns;
  if (columns >= kernel.tiling.getPaddedDepth(kernel.problem.depth))
    return copy.offset;
  return k.mask(copy.offset, copy.depth < max(depth, columns) - depth);
}

void ActivationStream::loadToLds(int index, Int depth, int slot) const {
  const Copy &copy = copies[index];
  // The instruction's own offset spares a write of M0. It also moves the
  // source, which can make up for it unless rows are shorter there than here.
  constexpr int64_t skipRange = 4096;
  int64_t skip = kernel.activations.paddedColumns >= kernel.tiling.depth
                     ? copy.ldsStep % skipRange
                     : 0;
  tile::LoadToLdsOp::create(
      k, window, k.i32(getSource(copy, depth) - skip),
      k.i32(depth / 8 * copy.bits),
      k.i32(copy.ldsOffset +
            (slot * kernel.shape.slotBytes + copy.ldsStep - skip)),
      skip);
}

Value ActivationStream::load(int index, Int depth) const {
  const Copy &copy = copies[index];
  return k.load(k.getDwordsType(copyBytes / 4), window, getSource(copy, depth),
                depth / 8 * copy.bits);
}

void ActivationStream::write(int index, Value loaded, int slot) const {
  const Copy &copy = copies[index];
  k.ldsWrite(loaded, copy.ldsOffset + k.lane() * copyBytes +
                         (slot * kernel.shape.slotBytes + copy.ldsStep));
}

SmallVector<Value, 2> ActivationStream::read(int slot, int fragment,
                                             int depth) const {
  const Route &route = kernel.route;
  SmallVector<Value, 2> pieces;
  int runDepth = route.groups * route.lhs.run;
  for (const Plane &plane : planes) {
    int64_t offset = slot * kernel.shape.slotBytes + plane.ldsOffset +
                     fragment * fragmentRows * plane.pitch;
    for (int run = depth; run < depth + route.span; run += runDepth)
      pieces.push_back(
          k.ldsRead(k.getDwordsType(route.lhs.run * plane.bits / 32),
                    plane.addresses[run / runDepth][offset / pageBytes] +
                        offset % pageBytes));
  }
  return pieces;
}

Real ActivationStream::getPartialScale(Fetched step, int fragment,
                                       int depth) const {
  int block = depth / kernel.route.lhs.getBlockDepth();
  Dwords dwords(k,
                step[firstScale + block / 4 * kernel.tiling.getRowFragments() +
                     fragment]);
  return Real::fromBits(dwords[block % 4]);
}
