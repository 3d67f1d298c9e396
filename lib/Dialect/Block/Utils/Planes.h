//===- Planes.h - The bytes that tiles take in memory -----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_DIALECT_BLOCK_UTILS_PLANES_H
#define ROCQ_DIALECT_BLOCK_UTILS_PLANES_H

#include "rocq/Dialect/Block/IR/Tiles.h"
#include "rocq/Planning/Schedule.h"

namespace rocq::block {

inline int getStoredBits(mlir::Type element) {
  return element.isSignlessInteger(1) ? 8 : element.getIntOrFloatBitWidth();
}

/// All of a buffer in LDS, or one of the two planes of six-bit elements.
struct LdsPlane {
  LayoutAttr layout;
  int bits;
  /// In bytes, from the start of the buffer.
  int64_t offset;
  /// With the padding.
  int64_t bytes;
};

/// Every thread takes part in every instruction of a copy, so a buffer that is
/// copied to has padding after each plane.
llvm::SmallVector<LdsPlane, 2> getPlanes(AllocOp buffer, int threads);

} // namespace rocq::block

#endif // ROCQ_DIALECT_BLOCK_UTILS_PLANES_H
