//===- ActivationStream.h - Activations, through LDS ------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_CONVERSION_ROCQTOBLOCK_PRODUCT_ACTIVATIONSTREAM_H
#define ROCQ_CONVERSION_ROCQTOBLOCK_PRODUCT_ACTIVATIONSTREAM_H

#include "Conversion/RocqToBlock/Product/Fetch.h"

namespace rocq {

/// The activations, on their way through LDS. A slot holds the planes of one
/// step, each row-major and swizzled. Waves copy it 16 bytes a lane, in LDS
/// order, so the swizzle is applied to the addresses that they copy from.
class ActivationStream {
public:
  ActivationStream(LaunchBuilder &k, const ProductKernel &kernel,
                   const TilePlace &tile,
                   llvm::SmallVectorImpl<Fetch> &fetches);

  /// How many loads a wave makes to copy its share of a step.
  int getCopies() const { return copies.size(); }
  mlir::Value loadToLds(int copy, Int depth, int slot) const;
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

  LaunchBuilder &k;
  const ProductKernel &kernel;
  mlir::Value window;
  llvm::SmallVector<Plane, 2> planes;
  llvm::SmallVector<Copy> copies;
  PanelStream panels;
  int firstScale = 0;
};

} // namespace rocq

#endif // ROCQ_CONVERSION_ROCQTOBLOCK_PRODUCT_ACTIVATIONSTREAM_H
