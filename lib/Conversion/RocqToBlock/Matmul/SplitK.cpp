//===- SplitK.cpp - Where the splits of K meet ----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Each split stores its sums in f32. They are added in the order of the splits,
// whichever ends last, so results do not vary from run to run.
//
//===----------------------------------------------------------------------===//

#include "Conversion/RocqToBlock/Matmul/MatmulKernel.h"

using namespace mlir;
using namespace rocq;
using namespace rocq::block;

static int64_t getPartialColumns(const MatmulKernel &kernel) {
  return llvm::alignTo(kernel.problem.n, epilogueVector);
}

SplitBuffers::SplitBuffers(ProgramBuilder &program, const MatmulKernel &kernel,
                           AffineExpr tiles) {
  if (kernel.tiling.splitK == 1)
    return;
  int64_t matrices = kernel.tiling.splitK * kernel.problem.matmuls;
  int64_t rowBytes = getPartialColumns(kernel) * int64_t(sizeof(float));
  partials = program.createWorkspace(kernel.mostRows * (matrices * rowBytes));
  if (kernel.tiling.addsSplitsItself(kernel.problem.matmuls))
    counters = program.createWorkspace(tiles * int64_t(sizeof(int32_t)),
                                       /*zeroed=*/true);
}

/// Partial sums are [split][matmul][row][column].
static Value openPartials(LaunchBuilder &k, const MatmulKernel &kernel,
                          Value pointer, const TilePlace &place, Int split,
                          size_t matmul) {
  AffineExpr rows = kernel.rows;
  AffineExpr columns = k.getAffineConstantExpr(getPartialColumns(kernel));
  Int matrix = split * kernel.weights.size() + matmul;
  return createView(
      k, pointer, ViewType::get(rows, columns, k.getF32Type()), place.baseRow,
      place.baseColumn,
      {place.firstRow, place.endRow, wide(matrix) * k.size(rows * columns)});
}

void rocq::storePartials(LaunchBuilder &k, const MatmulKernel &kernel,
                         const SplitBuffers &splits, const TilePlace &place,
                         Int split, ValueRange sums) {
  for (auto [matmul, tile] : llvm::enumerate(sums)) {
    Value view =
        openPartials(k, kernel, k.write(splits.partials), place, split, matmul);
    Indices at(k, place.row, 0);
    StoreOp::create(k, tile, view, at.values, at.constants, place.inBounds,
                    /*nontemporal=*/false, /*coherent=*/bool(splits.counters));
  }
}

void rocq::addSplits(LaunchBuilder &k, const MatmulKernel &kernel,
                     const SplitBuffers &splits, const TilePlace &place) {
  KernelBuilder::Values results(kernel.weights.size());
  for (auto [matmul, result] : llvm::enumerate(results))
    for (int64_t split : llvm::seq(kernel.tiling.splitK)) {
      Value view = openPartials(k, kernel, k.read(splits.partials), place,
                                split, matmul);
      Value tile = createLoad(k, view, place.row, 0, place.rows, place.columns,
                              place.inBounds);
      tile.getDefiningOp<LoadOp>().setCoherent(bool(splits.counters));
      result = result ? arith::AddFOp::create(k, result, tile) : tile;
    }
  storeResults(k, kernel, place, results);
}

plan::LaunchOp rocq::launchReduction(ProgramBuilder &program,
                                     const MatmulKernel &kernel,
                                     const SplitBuffers &splits) {
  constexpr int threads = 256, columns = 256;
  AffineExpr across = program.getSize(kernel.coveredColumns).ceilDiv(columns);
  LaunchBuilder k(program, kernel.fusion->getLoc(), "add_splits", threads);
  TilePlace place = dealTiles(k, threads * kernel.getEpilogueVector() / columns,
                              columns, across);
  place.inBounds = across * columns == kernel.problem.n;
  addSplits(k, kernel, splits, place);
  return k.launch(kernel.rows.ceilDiv(place.rows) * across);
}
