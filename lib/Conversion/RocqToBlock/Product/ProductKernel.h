//===- ProductKernel.h - The parts of a product kernel ----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A workgroup finds its tile, runs the K loop over it, and hands the sums to
// the epilogue. Activations pass through LDS, as all waves need them; each wave
// loads its own weights straight to registers.
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_CONVERSION_ROCQTOBLOCK_PRODUCT_PRODUCTKERNEL_H
#define ROCQ_CONVERSION_ROCQTOBLOCK_PRODUCT_PRODUCTKERNEL_H

#include "Conversion/RocqToBlock/Product/PackedWeights.h"
#include "rocq/Planning/LoopShape.h"

namespace rocq {

/// One variant of the products of a group.
struct ProductKernel {
  FusedOp group;
  llvm::ArrayRef<MatmulOpInterface> products;
  const Route &route;
  const PackedTensor &activations;
  /// One for each product.
  llvm::ArrayRef<PackedWeights> weights;
  Problem problem;
  Tiling tiling;
  LoopShape shape;
  /// A bound on the rows for which this variant runs.
  mlir::AffineExpr mostRows;
  /// What the tiles cover: N, or more if a packed result is padded.
  int64_t coveredColumns;

  int64_t getColumnTiles() const {
    return llvm::divideCeil(coveredColumns, tiling.n);
  }
};

/// Where a workgroup's tile lies. Rows count through all batches or experts.
struct TilePlace {
  /// Where the tile starts, which may be before the rows that it stores.
  Int row, column;
  Int firstRow, endRow;
  /// The batch or expert.
  Int group;
  /// Set for the rows that belong to no expert, whose product is zero.
  Int isLeftOver = Int::getBool(false);
  Int split;
  /// Where the wave's part starts within the tile.
  Int waveRow, waveColumn;
};

/// Deals tiles out to workgroups.
class TileOrder {
public:
  /// For experts, launches a kernel that lists the rows of each tile.
  TileOrder(ProgramBuilder &program, const ProductKernel &kernel);

  llvm::SmallVector<mlir::AffineExpr> getGrid() const;
  /// The launch that lists the tiles, if there is one.
  plan::LaunchOp getListing() const { return listing; }

  /// Emits `body` for the workgroup's tile, if it has one.
  void withTile(LaunchBuilder &k,
                llvm::function_ref<void(const TilePlace &)> body) const;

private:
  void listExpertTiles(ProgramBuilder &program, mlir::Value counts);
  std::pair<Int, Int> getTileIndices(LaunchBuilder &k) const;

  const ProductKernel &kernel;
  /// Tiles start at multiples of this, so that they meet whole scale panels.
  int64_t rowAlignment = 1;
  /// Null unless the product is batched.
  mlir::AffineExpr batchRows, batchTiles;
  mlir::AffineExpr rowTiles;
  mlir::Value tileList;
  plan::LaunchOp listing;
};

/// The sums of a wave: for each row fragment, the column fragments of each
/// product in turn.
using Sums = llvm::SmallVector<mlir::Value>;

Sums emitKLoop(LaunchBuilder &k, const ProductKernel &kernel,
               const TilePlace &tile);

/// Scales the sums and computes the group's results, or, given a buffer for
/// them, stores the partial sums of this split.
void emitEpilogue(LaunchBuilder &k, const ProductKernel &kernel,
                  const TilePlace &tile, const Sums &sums,
                  mlir::Value partials);

mlir::Value createPartials(ProgramBuilder &program,
                           const ProductKernel &kernel);

/// Adds the splits up in their order, and computes the group's results.
plan::LaunchOp launchReduction(ProgramBuilder &program,
                               const ProductKernel &kernel,
                               mlir::Value partials);

} // namespace rocq

#endif // ROCQ_CONVERSION_ROCQTOBLOCK_PRODUCT_PRODUCTKERNEL_H
