//===- Ranges.h - Bounds on a kernel's integers -----------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_DIALECT_TILE_ANALYSIS_RANGES_H
#define ROCQ_DIALECT_TILE_ANALYSIS_RANGES_H

#include "mlir/Interfaces/InferIntRangeInterface.h"

namespace rocq::tile {

/// A range of bytes in LDS.
struct LdsBytes {
  uint64_t begin, end;

  bool overlaps(LdsBytes other) const {
    return begin < other.end && other.begin < end;
  }
};

/// Upstream's inference of ranges, on demand. Its dataflow analysis would visit
/// a whole kernel for the sake of a few addresses.
class Ranges {
public:
  enum class Threads : uint8_t { All, First };
  explicit Ranges(Threads threads = Threads::All) : threads(threads) {}

  /// Of a scalar integer or index.
  mlir::ConstantIntRanges get(mlir::Value value);

  /// The bytes that an `lds_read`, `lds_write` or `load_to_lds` stays within.
  /// For the first thread, they are exactly those that it touches, if known.
  std::optional<LdsBytes> getLdsBytes(mlir::Operation *op);

private:
  mlir::ConstantIntRanges infer(mlir::Value value);

  Threads threads;
  llvm::DenseMap<mlir::Value, mlir::ConstantIntRanges> known;
};

} // namespace rocq::tile

#endif // ROCQ_DIALECT_TILE_ANALYSIS_RANGES_H
