//===- MatmulKernel.h - The parts of a matmul's kernel ----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A workgroup finds its tile, runs the K loop over it, and hands the
// accumulators to the epilogue.
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_CONVERSION_ROCQTOBLOCK_MATMUL_MATMULKERNEL_H
#define ROCQ_CONVERSION_ROCQTOBLOCK_MATMUL_MATMULKERNEL_H

#include "Conversion/RocqToBlock/Routing/Routing.h"
#include "Conversion/RocqToBlock/TilePlace.h"
#include "Dialect/Rocq/Transforms/MergedWeights.h"

namespace rocq {

/// The neighbouring columns that a thread of an epilogue finishes at once.
constexpr int epilogueVector = 8;

/// One variant of the matmuls of a fusion, which share their activations.
struct MatmulKernel {
  FusedOp fusion;
  llvm::ArrayRef<MatmulOpInterface> matmuls;
  Route route;
  const PackedMatrix &activations;
  /// One for each matmul, or for each half of a merged weight.
  llvm::ArrayRef<PackedMatrix> weights;
  Merging merging;
  /// Of the result.
  mlir::AffineExpr rows;
  Problem problem;
  Tiling tiling;
  /// A bound on the rows for which this variant runs.
  mlir::AffineExpr mostRows;
  /// What the tiles cover: N, or more if a packed result is padded.
  int64_t coveredColumns;
  /// Null unless this variant runs for rows that it can combine.
  const Combine *combine;

  /// Counts the matmul's own columns.
  int getEpilogueVector() const {
    return epilogueVector * (merging == Merging::Interleaved ? 2 : 1);
  }
  int64_t getColumnTiles() const {
    return llvm::divideCeil(coveredColumns, tiling.n);
  }
};

/// Where a workgroup's tile lies. Rows count through all batches or experts.
struct MatmulTile {
  /// Where the tile starts, which may be before the rows that it stores.
  Int row, column;
  /// Its batch's or expert's rows, if there are several.
  std::optional<Int> firstRow, endRow;
  /// The batch or expert.
  Int batch;
  /// Set for the rows that belong to no expert, whose result is zero.
  Int isLeftOver = Int::getBool(false);
  Int split;
  /// Its place among all tiles.
  Int number;
  /// How many tiles have its columns.
  Int down;
};

/// Deals tiles out to workgroups.
class TileOrder {
public:
  TileOrder(ProgramBuilder &program, const MatmulKernel &kernel);

  /// A bound on `getTiles`, at the variant's most rows.
  mlir::AffineExpr getMostTiles() const;
  llvm::SmallVector<mlir::AffineExpr> getGrid() const;
  mlir::AffineExpr getTiles() const {
    return rowTiles * kernel.getColumnTiles();
  }
  /// Emits `body` for each of the workgroup's tiles.
  void forEachTile(LaunchBuilder &k,
                   llvm::function_ref<void(const MatmulTile &)> body) const;

private:
  /// Finds the expert and the rows of tile number `index` of a column. Returns
  /// how many tiles a column has.
  Int findExpert(LaunchBuilder &k, Int index, MatmulTile &tile) const;
  std::pair<Int, Int> getTileIndices(LaunchBuilder &k, Int number,
                                     Int down) const;
  void withExpertTile(LaunchBuilder &k, MatmulTile tile,
                      llvm::function_ref<void(const MatmulTile &)> body) const;
  void withTile(LaunchBuilder &k, Int number,
                llvm::function_ref<void(const MatmulTile &)> body) const;

  const MatmulKernel &kernel;
  /// Tiles start at multiples of this, so that they meet whole scale panels.
  int64_t rowAlignment = 1;
  /// Null unless the matmul is batched.
  mlir::AffineExpr batchRows, batchTiles;
  mlir::AffineExpr rowTiles;
  /// Null unless the matmul is grouped.
  mlir::Value counts;
};

llvm::SmallVector<plan::LaunchOp> launchVariant(ProgramBuilder &program,
                                                const MatmulKernel &kernel);

/// A part of the activations, from the first row of `tile` on.
mlir::Value openActivations(LaunchBuilder &k, const MatmulKernel &kernel,
                            const MatmulTile &tile,
                            const PackedMatrix::Part &part);

/// Returns a tile of accumulators for each of the weights.
KernelBuilder::Values emitKLoop(LaunchBuilder &k, const MatmulKernel &kernel,
                                const MatmulTile &tile);

/// Where the splits of K meet; null without a split.
struct SplitBuffers {
  SplitBuffers(ProgramBuilder &program, const MatmulKernel &kernel,
               mlir::AffineExpr tiles);

  mlir::Value partials;
  /// The splits of each tile that have arrived, if the last adds them up.
  mlir::Value counters;
};

/// Scales the accumulators and computes the fusion's results. A split stores
/// its partial sums first.
void emitEpilogue(LaunchBuilder &k, const MatmulKernel &kernel,
                  const MatmulTile &tile, mlir::ValueRange accumulators,
                  const SplitBuffers &splits);

/// Tensors with an element for each row, and their tiles.
using KnownRows = llvm::SmallVector<std::pair<mlir::Value, mlir::Value>, 2>;

/// Computes and stores the fusion's results, from those of its matmuls.
void storeResults(LaunchBuilder &k, const MatmulKernel &kernel, TilePlace place,
                  mlir::ValueRange results, const KnownRows &known = {});

void storePartials(LaunchBuilder &k, const MatmulKernel &kernel,
                   const SplitBuffers &splits, const TilePlace &place,
                   Int split, mlir::ValueRange sums);
/// Adds the splits up in their order, and computes the fusion's results.
void addSplits(LaunchBuilder &k, const MatmulKernel &kernel,
               const SplitBuffers &splits, const TilePlace &place);
/// A kernel that does that for all tiles.
plan::LaunchOp launchReduction(ProgramBuilder &program,
                               const MatmulKernel &kernel,
                               const SplitBuffers &splits);
/// Launches the same kernels for other rows, and puts those in `launches`.
void relaunchVariant(ProgramBuilder &program, const MatmulKernel &kernel,
                     llvm::MutableArrayRef<plan::LaunchOp> launches);

} // namespace rocq

#endif // ROCQ_CONVERSION_ROCQTOBLOCK_MATMUL_MATMULKERNEL_H
