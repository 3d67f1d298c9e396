//===- Fetch.h - The loads that every step makes ----------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_CONVERSION_ROCQTOBLOCK_PRODUCT_FETCH_H
#define ROCQ_CONVERSION_ROCQTOBLOCK_PRODUCT_FETCH_H

#include "Conversion/RocqToBlock/Product/Dwords.h"
#include "Conversion/RocqToBlock/Product/ProductKernel.h"
#include "Dialect/Tile/Utils/Real.h"

namespace rocq {

/// One load that every step makes, straight to registers.
struct Fetch {
  mlir::Value window;
  Int offset;
  int bytes;
  /// It moves on by `unitBytes` for each `unitDepth` along K.
  int64_t unitDepth, unitBytes;

  /// An i32, or a vector of them, for the step that starts at `depth`.
  mlir::Value emit(LaunchBuilder &k, Int depth) const;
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
  PanelStream(LaunchBuilder &k, mlir::Value buffer, int64_t paddedDepth,
              Int row, Int endRow, int fragments, int stepDepth,
              llvm::SmallVectorImpl<Fetch> &fetches);

  ScaleByte get(Fetched step, int fragment, int depth) const;

private:
  int first = 0, panels = 0;
};

/// A window on the items from `first` to `end` of an array, and on none if
/// `end` is less.
mlir::Value openRange(LaunchBuilder &k, mlir::Value buffer, Int first, Int end,
                      int64_t itemBytes);

} // namespace rocq

#endif // ROCQ_CONVERSION_ROCQTOBLOCK_PRODUCT_FETCH_H
