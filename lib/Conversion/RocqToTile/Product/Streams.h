//===- Streams.h - What the K loop loads ------------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_CONVERSION_ROCQTOTILE_PRODUCT_STREAMS_H
#define ROCQ_CONVERSION_ROCQTOTILE_PRODUCT_STREAMS_H

#include "Conversion/RocqToTile/Product/ProductKernel.h"
#include "Conversion/RocqToTile/Product/Recipes.h"
#include "Dialect/Tile/Utils/Real.h"

namespace rocq {

/// One load that every step makes, straight to registers.
struct Fetch {
  mlir::Value window;
  Int offset;
  int bytes;
  /// It moves on by `unitBytes` for each `unitDepth` along K.
  int64_t unitDepth, unitBytes;
  /// Whether it is one instruction for certain: none is merged or left unused.
  bool isCounted = false;

  /// An i32, or a vector of them, for the step that starts at `depth`.
  mlir::Value emit(KernelBuilder &k, Int depth) const;
};

/// The streams add their fetches to one list. This is what that list loaded for
/// one step.
using Fetched = llvm::ArrayRef<mlir::Value>;

/// An E8M0 scale for the instruction; null for none.
struct ScaleByte {
  mlir::Value dword;
  int byte = 0;
};

/// A wave's fetches from `ScalePanels`.
class PanelStream {
public:
  PanelStream() = default;
  /// The wave's fragments start at `row`, and the panels end before `endRow`.
  PanelStream(KernelBuilder &k, mlir::Value buffer, int64_t paddedDepth,
              Int row, Int endRow, int fragments, int stepDepth,
              llvm::SmallVectorImpl<Fetch> &fetches);

  ScaleByte get(Fetched step, int fragment, int depth) const;

private:
  int first = 0, panels = 0;
};

/// One product's weights. Depths count from the start of a step.
class WeightStream {
public:
  WeightStream(KernelBuilder &k, const ProductKernel &kernel,
               const PackedWeights &packed, const TilePlace &tile,
               llvm::SmallVectorImpl<Fetch> &fetches);

  /// The terms of the fragment for the span at `depth`, widened.
  llvm::SmallVector<mlir::Value, 2> getFragment(Fetched step, int fragment,
                                                int depth) const;
  /// Null unless the weights are sparse.
  mlir::Value getIndices(Fetched step, int fragment, int depth) const;
  ScaleByte getScaleByte(Fetched step, int fragment, int depth) const {
    return panels.get(step, fragment, depth);
  }
  /// For the rows of the lane's sums: a vector, or one scalar for them all.
  Real getPartialScales(Fetched step, int fragment, int depth) const;

private:
  /// Fetches ordered by unit, fragment and piece.
  struct Section {
    int first = 0, pieces = 0;
    int64_t unitDepth = 1;
  };
  Dwords getDwords(const Section &section, Fetched step, int fragment,
                   int depth) const;
  Int getEntry(const Section &section, const BlockTable &table, Fetched step,
               int fragment, int depth) const;

  KernelBuilder &k;
  const PackedWeights &packed;
  int fragments;
  Section codes, indices, scales, zeroPoints;
  PanelStream panels;
};

/// The activations, on their way through LDS. A slot holds the planes of one
/// step, each row-major and swizzled. Waves copy it 16 bytes a lane, in LDS
/// order, so the swizzle is applied to the addresses that they copy from.
class ActivationStream {
public:
  ActivationStream(KernelBuilder &k, const ProductKernel &kernel,
                   const TilePlace &tile,
                   llvm::SmallVectorImpl<Fetch> &fetches);

  /// How many loads a wave makes to copy its share of a step.
  int getCopies() const { return copies.size(); }
  void loadToLds(int copy, Int depth, int slot) const;
  mlir::Value load(int copy, Int depth) const;
  void write(int copy, mlir::Value loaded, int slot) const;

  /// The pieces of a fragment for the span at `depth` within the step.
  llvm::SmallVector<mlir::Value, 2> read(int slot, int fragment,
                                         int depth) const;
  ScaleByte getScaleByte(Fetched step, int fragment, int depth) const {
    return panels.get(step, fragment, depth);
  }
  Real getPartialScale(Fetched step, int fragment, int depth) const;

private:
  struct Plane {
    int bits;
    int64_t pitch, ldsOffset;
    /// For each run of a step and each page of LDS: where the lane reads the
    /// wave's first fragment, if the plane starts at that page.
    llvm::SmallVector<llvm::SmallVector<Int, 3>> addresses;
  };
  struct Copy {
    int bits;
    /// In the window, and in the step's depth.
    Int offset, depth;
    /// Where the wave's copies of this plane start in a slot.
    Int ldsOffset;
    int64_t ldsStep;
  };
  Int getSource(const Copy &copy, Int depth) const;

  KernelBuilder &k;
  const ProductKernel &kernel;
  mlir::Value window;
  llvm::SmallVector<Plane, 2> planes;
  llvm::SmallVector<Copy> copies;
  PanelStream panels;
  int firstScale = 0;
};

} // namespace rocq

#endif // ROCQ_CONVERSION_ROCQTOTILE_PRODUCT_STREAMS_H
