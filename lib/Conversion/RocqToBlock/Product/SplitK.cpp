//===- SplitK.cpp - Partial sums, and adding them up ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/RocqToBlock/Product/Epilogue.h"

using namespace mlir;
using namespace rocq;
using namespace rocq::epilogue;

namespace {
/// Partial sums are [split][product][row][column] in f32.
struct Partials {
  LaunchBuilder &k;
  const ProductKernel &kernel;
  Value pointer;

  static int64_t getRowBytes(const ProductKernel &kernel) {
    return llvm::alignTo(kernel.problem.n, runLength) * floatBytes;
  }
  Value open(Int split, int product, const RunPlace &place) const {
    Int rows = k.size(kernel.activations.rows);
    Int matrix = split * kernel.products.size() + product;
    return k.descriptor(
        pointer, (wide(matrix) * rows + place.baseRow) * getRowBytes(kernel),
        (rows - place.baseRow) * getRowBytes(kernel));
  }
  Int getOffset(const RunPlace &place) const {
    return k.mask((place.row - place.baseRow) * getRowBytes(kernel) +
                      place.column * floatBytes,
                  place.valid & (place.column < kernel.problem.n));
  }
};
} // namespace

void epilogue::storePartials(LaunchBuilder &k, const ProductKernel &kernel,
                             Value partials, Int split, const RunPlace &place,
                             ArrayRef<Real> runs) {
  Partials layout{k, kernel, k.write(partials)};
  for (auto [product, values] : enumerate(runs))
    for (int first = 0; first < runLength; first += chunkLength)
      k.store(getChunk(k, values.get(k), first),
              layout.open(split, product, place),
              layout.getOffset(place) + first * floatBytes);
}

Value rocq::createPartials(ProgramBuilder &program,
                           const ProductKernel &kernel) {
  return program.createBufferFor(
      kernel.products.front()->getResult(0),
      kernel.mostRows * (Partials::getRowBytes(kernel) * kernel.tiling.splitK *
                         int64_t(kernel.products.size())));
}

plan::LaunchOp rocq::launchReduction(ProgramBuilder &program,
                                     const ProductKernel &kernel,
                                     Value partials) {
  constexpr int threads = 256, lanesPerRow = 32, rows = threads / lanesPerRow;
  int64_t across =
      llvm::divideCeil(kernel.coveredColumns, lanesPerRow * runLength);
  LaunchBuilder k(program, kernel.group->getLoc(), "add_splits", threads);
  RunPlace place = dealRuns(k, runLength, lanesPerRow, kernel.activations.rows,
                            program.getSize(across));

  Partials layout{k, kernel, k.read(partials)};
  Int offset = layout.getOffset(place);
  SmallVector<Real> runs;
  for (size_t product = 0; product < kernel.products.size(); ++product) {
    Real sum = loadFloats(k, layout.open(0, product, place), offset);
    for (int64_t split = 1; split < kernel.tiling.splitK; ++split)
      sum = sum + loadFloats(k, layout.open(split, product, place), offset);
    runs.push_back(sum);
  }
  storeResults(k, kernel, place, runs);
  return k.launch({kernel.activations.rows.ceilDiv(rows) * across});
}
