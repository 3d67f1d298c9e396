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

#ifndef ROCQ_CONVERSION_ROCQTOTILE_RUNS_H
#define ROCQ_CONVERSION_ROCQTOTILE_RUNS_H

#include "Conversion/RocqToTile/KernelBuilder.h"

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
};

/// A run of a quantized tensor. It lies within one block.
struct QuantizedRun {
  int length = 0;
  /// A vector of i32: the codes, as the row-major bit stream. With 2:4, those
  /// of the kept half.
  mlir::Value data;
  /// The bits of the block's scale, and its zero point.
  Int scale, zeroPoint;
  /// With 2:4, a nibble for each four columns.
  Int indices;
  /// The tensor's f32 factor, if it has one.
  mlir::Value factor;
};

/// A vector of the tensor's elements; zeros outside the tensor. Any tensor of
/// the same rows and columns can be read at the same place.
mlir::Value loadRun(KernelBuilder &k, mlir::Value tensor,
                    const RunPlace &place);
void storeRun(KernelBuilder &k, mlir::Value tensor, const RunPlace &place,
              mlir::Value run);

/// All bits are zero outside the tensor, but for the spare bits of a row's last
/// byte, and for the scale and zero point of a run that starts inside.
QuantizedRun loadQuantizedRun(KernelBuilder &k, mlir::Value tensor,
                              const RunPlace &place);
/// Stores to the packed layout, if the tensor has one.
void storeQuantizedRun(KernelBuilder &k, mlir::Value tensor,
                       const RunPlace &place, const QuantizedRun &run);

} // namespace rocq

#endif // ROCQ_CONVERSION_ROCQTOTILE_RUNS_H
