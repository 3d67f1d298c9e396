//===- ActivationStream.cpp - Activations, through LDS --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/RocqToBlock/Product/ActivationStream.h"

using namespace mlir;
using namespace rocq;

static constexpr int copyBytes = 16;
/// What the offset of an LDS instruction can reach.
static constexpr int64_t pageBytes = 1 << 16;

/// What a row's byte offsets are exclusive-or-ed with.
static Int apply(const Layout &swizzle, Int row, int bits) {
  Int value = 0;
  for (Point basis : swizzle.getBases(Dim::Offset))
    if (basis.row && basis.column)
      value = value ^
              (row >> llvm::Log2_32(basis.row) & 1) * (basis.column * bits / 8);
  return value;
}

/// Held, or LLVM would compute one address for each read past the first page.
static SmallVector<Int, 3> repeatInPages(LaunchBuilder &k, Int address,
                                         int64_t ldsBytes) {
  SmallVector<Int, 3> addresses{address};
  for (int64_t page = pageBytes; page < ldsBytes; page += pageBytes)
    addresses.push_back(
        k.wrap(tile::OpaqueCopyOp::create(k, k.i32(address + page))));
  return addresses;
}

ActivationStream::ActivationStream(LaunchBuilder &k,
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
    int64_t pitch = tiling.k * bits / 8, bytes = tiling.m * pitch;
    int runBytes = operand.vector * bits / 8;
    Layout swizzle =
        findSwizzle(k.getTarget().chip.banks, kernel.route.getFragment(operand),
                    fragmentRows, tiling.k, bits);
    Plane &plane = planes.emplace_back(Plane{bits, pitch, ldsOffset});
    Int laneColumn =
        k.lane() / fragmentRows * runBytes ^ apply(swizzle, laneRow, bits);
    for (int64_t run = 0; run < pitch;
         run += kernel.route.laneGroups * runBytes)
      plane.addresses.push_back(repeatInPages(
          k, (tile.waveRow + laneRow) * pitch + (laneColumn ^ run),
          kernel.shape.ldsBytes));

    int64_t count = llvm::divideCeil(bytes, tiling.getWaves() * waveBytes);
    Int start = k.wave() * (count * waveBytes);
    for (int64_t index = 0; index < count; ++index) {
      Int byte = start + k.lane() * copyBytes + index * waveBytes;
      Int row = byte / pitch, column = byte % pitch ^ apply(swizzle, row, bits);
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
    panels =
        PanelStream(k, packed.blockScales, packed.paddedColumns, waveRow,
                    tile.endRow, tiling.getRowFragments(), tiling.k, fetches);
  if (operand.scaling != Scaling::PartialSum)
    return;
  firstScale = fetches.size();
  int64_t rowBytes = packed.getRowBlocks() * sizeof(float);
  Value scales =
      openRange(k, packed.blockScales, waveRow, tile.endRow, rowBytes);
  int blocks = llvm::divideCeil(tiling.k, operand.getBlockDepth());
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
  if (columns >= kernel.tiling.getPaddedDepth(kernel.problem.k))
    return copy.offset;
  return k.mask(copy.offset, copy.depth < max(depth, columns) - depth);
}

Value ActivationStream::loadToLds(int index, Int depth, int slot) const {
  const Copy &copy = copies[index];
  // The instruction's own offset spares a write of M0. It also moves the
  // source, which can make up for it unless rows are shorter there than here.
  constexpr int64_t skipRange = 4096;
  int64_t skip = kernel.activations.paddedColumns >= kernel.tiling.k
                     ? copy.ldsStep % skipRange
                     : 0;
  return tile::LoadToLdsOp::create(
      k, window, k.i32(getSource(copy, depth) - skip),
      k.i32(depth / 8 * copy.bits),
      k.i32(copy.ldsOffset +
            (slot * kernel.shape.slotBytes + copy.ldsStep - skip)),
      skip).getToken();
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
  int runDepth = route.laneGroups * route.lhs.vector;
  for (const Plane &plane : planes) {
    int64_t offset = slot * kernel.shape.slotBytes + plane.ldsOffset +
                     fragment * fragmentRows * plane.pitch;
    for (int run = depth; run < depth + route.span; run += runDepth)
      pieces.push_back(
          k.ldsRead(k.getDwordsType(route.lhs.vector * plane.bits / 32),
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
