//===- Epilogue.cpp - From sums to results --------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A lane's sums are a few columns of many rows. They pass through LDS, a few
// row fragments at a time, and come back as runs of 8 columns with neighbouring
// lanes side by side. That is what the row emitter takes, and makes each store
// 16 bytes wide; and the emitter's code stands once, in a loop.
//
//===----------------------------------------------------------------------===//

#include "Conversion/RocqToBlock/Product/Epilogue.h"

#include "Conversion/RocqToBlock/Product/Dwords.h"
#include "Conversion/RocqToBlock/RowEmitter.h"

using namespace mlir;
using namespace rocq;
using namespace rocq::epilogue;

Value epilogue::getChunk(LaunchBuilder &k, Value values, int first) {
  if (Dwords::getCount(values) == chunkLength)
    return values;
  return Dwords(k, values).slice(first, chunkLength);
}

Real epilogue::loadFloats(LaunchBuilder &k, Value window, Int offset) {
  auto type = VectorType::get(chunkLength, k.getF32Type());
  Value low = k.load(type, window, offset);
  return Real(k,
              concatenate(k, {low, k.load(type, window, offset + chunkBytes)}));
}

namespace {
/// The sums of one round in LDS: [product][half of a run][row][run].
struct Exchange {
  int64_t rows, runs;

  Int getOffset(int product, Int half, Int row, Int run) const {
    // Rows are swizzled against conflicts in writing, but only so far that
    // lanes which read several rows at once keep to different banks.
    Int swizzle = row % (runs >= 32 ? 16 : std::min<int64_t>(runs, 4));
    return (row * runs + (run ^ swizzle)) * chunkBytes +
           (half + 2 * product) * (rows * runs * chunkBytes);
  }
};
} // namespace

void epilogue::storeResults(LaunchBuilder &k, const ProductKernel &kernel,
                            const RunPlace &place, ArrayRef<Real> runs) {
  RowEmitter emitter(k, kernel.group, place);
  for (auto [product, run] : zip_equal(kernel.products, runs))
    emitter.bind(product->getResult(0), run.get(k));
  emitter.storeResults();
}

static void writeRound(LaunchBuilder &k, const ProductKernel &kernel,
                       const TilePlace &tile, const Exchange &exchange,
                       ArrayRef<Value> sums) {
  const Tiling &tiling = kernel.tiling;
  int each = tiling.getColumnFragments(),
      columns = each * kernel.products.size();
  int laneSums = fragmentRows / kernel.route.laneGroups;
  int64_t waveRows = tiling.m / tiling.wavesM;
  Int row = tile.waveRow / waveRows * (exchange.rows / tiling.wavesM) +
            k.lane() % fragmentRows;
  Int column = tile.waveColumn + k.lane() / fragmentRows * laneSums;
  for (auto [index, values] : enumerate(sums))
    for (int first = 0; first < laneSums; first += chunkLength) {
      Int start = column + (index % each * fragmentRows + first);
      k.ldsWrite(
          getChunk(k, values, first),
          exchange.getOffset(index % columns / each, start / chunkLength % 2,
                             row, start / runLength) +
              index / columns * fragmentRows * exchange.runs * chunkBytes);
    }
}

/// What multiplies each product's run at `column`, in every row.
static SmallVector<std::optional<Real>>
loadColumnScales(LaunchBuilder &k, const ProductKernel &kernel,
                 const TilePlace &tile, Int column) {
  SmallVector<std::optional<Real>> scales;
  for (const PackedWeights &packed : kernel.weights) {
    std::optional<Real> &scale = scales.emplace_back();
    if (!packed.rowScales)
      continue;
    int64_t bytes = packed.paddedRows * floatBytes;
    scale = loadFloats(k,
                       k.descriptor(k.read(packed.rowScales),
                                    wide(tile.group) * bytes,
                                    select(tile.isLeftOver, Int(0), bytes)),
                       column * floatBytes);
  }
  return scales;
}

void rocq::emitEpilogue(LaunchBuilder &k, const ProductKernel &kernel,
                        const TilePlace &tile, const Sums &sums,
                        Value partials) {
  const Tiling &tiling = kernel.tiling;
  const Route &route = kernel.route;
  int64_t waveRows = kernel.shape.epilogueFragments * fragmentRows;
  Exchange exchange{tiling.wavesM * waveRows, tiling.n / runLength};
  int rounds = tiling.getRowFragments() / kernel.shape.epilogueFragments;
  int64_t rowsAtOnce = std::max<int64_t>(k.getThreads() / exchange.runs, 1);

  RunPlace place{.length = runLength,
                 .lanesPerRow = std::min<int>(exchange.runs, k.getWaveSize()),
                 .baseRow = tile.row};
  Int run = k.thread() % exchange.runs, threadRow = k.thread() / exchange.runs;
  place.column = tile.column + run * runLength;
  place.mayPassEnd = kernel.getColumnTiles() * tiling.n > kernel.problem.n;
  auto columnScales = loadColumnScales(k, kernel, tile, place.column);
  float factor = route.lhs.factor * route.rhs.factor;

  auto readRun = [&](int product, Int row) {
    Type type = sums.front().getType();
    type = VectorType::get(chunkLength, getElementTypeOrSelf(type));
    Value low = k.ldsRead(type, exchange.getOffset(product, 0, row, run));
    Value both = concatenate(
        k, {low, k.ldsRead(type, exchange.getOffset(product, 1, row, run))});
    Real values = getElementTypeOrSelf(type).isInteger()
                      ? Real::fromSigned(k.wrap(both))
                      : Real(k, both);
    if (factor != 1)
      values = values * factor;
    if (columnScales[product])
      values = values * *columnScales[product];
    if (Value rowScales = kernel.activations.rowScales) {
      Value window =
          k.descriptor(k.read(rowScales), wide(tile.row) * floatBytes,
                       wide(tile.endRow - tile.row) * floatBytes);
      values = values * Real(k, k.load(k.getF32Type(), window,
                                       (place.row - tile.row) * floatBytes));
    }
    return tile.isLeftOver.is(0) ? values
                                 : select(tile.isLeftOver, Real(0), values);
  };

  auto finishRows = [&](Int round, Int firstRow) {
    Int row = (firstRow + threadRow) % exchange.rows;
    place.row = tile.row + round * waveRows + row % waveRows +
                row / waveRows * (tiling.m / tiling.wavesM);
    place.valid = (place.row >= tile.firstRow) & (place.row < tile.endRow);
    if (rowsAtOnce > exchange.rows)
      place.valid = place.valid & (threadRow < exchange.rows);
    SmallVector<Real> runs;
    for (size_t product = 0; product < kernel.products.size(); ++product)
      runs.push_back(readRun(product, row));
    if (partials)
      storePartials(k, kernel, partials, tile.split, place, runs);
    else
      storeResults(k, kernel, place, runs);
  };

  size_t roundSums = sums.size() / rounds;
  k.loop(0, rounds, 1, [&](Int round) {
    k.barrier();
    // Registers cannot be indexed, so each round has writes of its own.
    for (int index = 0; index < rounds; ++index)
      k.when(round == index, [&] {
        writeRound(k, kernel, tile, exchange,
                   ArrayRef(sums).slice(index * roundSums, roundSums));
      });
    k.barrier();
    k.loop(0, exchange.rows, rowsAtOnce,
           [&](Int firstRow) { finishRows(round, firstRow); });
  });
}
