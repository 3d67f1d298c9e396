//===- Runs.h - Runs of a row in row-major memory ---------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A run is the `length` consecutive elements of one row that a lane holds. With
// runs of 8 and 4 lanes to a row, lane 6 holds columns 16 to 23 of row 1.
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_CONVERSION_ROCQTOBLOCK_RUNS_H
#define ROCQ_CONVERSION_ROCQTOBLOCK_RUNS_H

#include "Conversion/RocqToPlan/LaunchBuilder.h"
#include "Dialect/Tile/Codecs/Quantizer.h"

namespace rocq {

/// Which run each lane holds.
struct RunPlace {
  /// 8, 16 or 32.
  int length = 8;
  /// A power of two: so many neighbouring threads, starting at a multiple of
  /// it, hold neighbouring runs of one row, starting at a multiple of it too.
  int lanesPerRow = 1;
  /// The same in all lanes. Windows start here, so no valid run may lie before
  /// it, or 2 GiB after.
  Int baseRow;
  /// Counts through all axes but the last.
  Int row;
  /// A multiple of `length`.
  Int column;
  /// Whether the row is to be read and written. Columns are checked apart.
  Int valid = Int::getBool(true);
  /// False promises that `column` lies inside the tensor.
  bool mayPassEnd = true;
  /// As `baseRow`, for rows too long for one window; a multiple of `length`.
  Int baseColumn;

  /// Whether the run is valid, and starts before column `columns`.
  Int isInside(Int columns) const {
    return mayPassEnd ? valid & (column < columns) : valid;
  }
};

/// The usual places: a workgroup takes whole rows of `lanesPerRow` runs, and
/// `across` workgroups stand side by side.
RunPlace dealRuns(KernelBuilder &k, int length, int lanesPerRow,
                  mlir::AffineExpr rows, mlir::AffineExpr across);

/// A run of a quantized tensor. With 2:4, its codes are those of the kept half.
struct QuantizedRun : QuantizedVector {
  /// With 2:4, a nibble for each four columns.
  Int indices;
};

/// `run`, with `filler` in place of the elements from column `columns` on.
mlir::Value fillPastEnd(KernelBuilder &k, mlir::Value run, mlir::Value filler,
                        mlir::AffineExpr columns, const RunPlace &place);

/// Between the elements of a tensor and what memory holds of them.
mlir::Type getStoredElement(mlir::Type type);
mlir::Value fromStored(KernelBuilder &k, mlir::Value stored, mlir::Type type);
mlir::Value toStored(KernelBuilder &k, mlir::Value elements);

/// A vector of the tensor's elements; zeros outside the tensor. Any tensor of
/// the same rows and columns can be read at the same place.
mlir::Value loadRun(LaunchBuilder &k, mlir::Value tensor,
                    const RunPlace &place);
void storeRun(LaunchBuilder &k, mlir::Value tensor, const RunPlace &place,
              mlir::Value run);

/// Null unless the format of `tensor` has a factor.
mlir::Value loadFactor(LaunchBuilder &k, mlir::Value tensor);
BlockScale loadBlockScale(LaunchBuilder &k, mlir::Value tensor,
                          const RunPlace &place);

/// The data is zero outside the tensor, but for the spare bits of a row's last
/// byte. So is the scale of a run that starts outside.
QuantizedRun loadQuantizedRun(LaunchBuilder &k, mlir::Value tensor,
                              const RunPlace &place);
/// Stores to the packed layout, if the tensor has one. Leaves out the scales
/// unless `withScales`, and always the factor.
void storeQuantizedRun(LaunchBuilder &k, mlir::Value tensor,
                       const RunPlace &place, const QuantizedRun &run,
                       bool withScales = true);

} // namespace rocq

#endif // ROCQ_CONVERSION_ROCQTOBLOCK_RUNS_H
