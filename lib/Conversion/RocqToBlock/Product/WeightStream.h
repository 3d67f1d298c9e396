//===- WeightStream.h - Weights, straight to registers ----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_CONVERSION_ROCQTOBLOCK_PRODUCT_WEIGHTSTREAM_H
#define ROCQ_CONVERSION_ROCQTOBLOCK_PRODUCT_WEIGHTSTREAM_H

#include "Conversion/RocqToBlock/Product/Fetch.h"

namespace rocq {

/// One product's weights. Depths count from the start of a step.
class WeightStream {
public:
  WeightStream(LaunchBuilder &k, const ProductKernel &kernel,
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

  LaunchBuilder &k;
  const PackedWeights &packed;
  int fragments;
  Section codes, indices, scales, zeroPoints;
  PanelStream panels;
};

} // namespace rocq

#endif // ROCQ_CONVERSION_ROCQTOBLOCK_PRODUCT_WEIGHTSTREAM_H
