//===- PackedWeights.h - The layout of prepared weights ---------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Weights are packed in the order in which lanes hold them, so that they go
// from memory straight to registers, in whole cache lines, with no LDS between:
//
//     data[fragment of 16 rows][unit of depth][piece][lane]
//
// A lane's share of a unit is one or two pieces of up to 16 bytes, and one more
// of indices if it is sparse. No tile's size enters, so all variants of a
// product share one copy. Rows and depth are padded with zeros.
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_CONVERSION_ROCQTOBLOCK_PRODUCT_PACKEDWEIGHTS_H
#define ROCQ_CONVERSION_ROCQTOBLOCK_PRODUCT_PACKEDWEIGHTS_H

#include "Conversion/RocqToPlan/LaunchBuilder.h"
#include "rocq/Planning/Tiling.h"

namespace rocq {

/// E8M0 scales for the block-scaled instruction, of either operand. A lane's
/// dword holds its scales of four fragments: 64 rows by 128 columns a load.
struct ScalePanels {
  static constexpr int rows = 64, depth = 128, blockDepth = 32;
  static constexpr int fragments = rows / fragmentRows;
  static constexpr int unitBytes = rows * depth / blockDepth;

  int64_t paddedDepth;

  /// Of one panel: 64 rows, and all their columns.
  int64_t getBytes() const { return paddedDepth / depth * unitBytes; }
  Int getOffset(Int row, Int column) const {
    return row / rows * getBytes() + column / blockDepth * rows +
           row % fragmentRows * fragments + row / fragmentRows % fragments;
  }
};

/// The weights' other values per block, scales or zero points:
///
///     table[fragment][unit][slot][row][entry]
///
/// A lane loads the entries of its row at once. There are several slots if the
/// lane groups of one span lie in different blocks.
struct BlockTable {
  int64_t blockDepth = 1, slots = 1, entries = 1, entryBytes = 0;
  int64_t paddedDepth = 0;

  int64_t getUnitDepth() const { return blockDepth * slots * entries; }
  int64_t getUnitBytes() const {
    return slots * fragmentRows * entries * entryBytes;
  }
  int64_t getFragmentBytes() const {
    return llvm::divideCeil(paddedDepth, getUnitDepth()) * getUnitBytes();
  }
  /// Within the row's fragment.
  Int getOffset(Int row, Int column) const {
    Int block = column / blockDepth;
    return column / getUnitDepth() * getUnitBytes() +
           ((block % slots * fragmentRows + row) * entries +
            block / slots % entries) *
               entryBytes;
  }
};

struct PackedWeights {
  /// For all of these tilings at once.
  PackedWeights(const Route &route, const Problem &problem,
                llvm::ArrayRef<Tiling> tilings);

  Route route;
  /// Of each batch or expert.
  int64_t paddedRows;
  int64_t paddedDepth = 0;
  int unitDepth;
  BlockTable scaleTable, zeroPointTable;

  mlir::AffineExpr groups;
  mlir::Value data, blockScales, zeroPoints;
  /// An f32 a row, for the epilogue. It is also how a NaN E8M0 scale, which
  /// widening cannot apply, reaches the row's results.
  mlir::Value rowScales;

  /// A lane's bytes of one unit.
  int getCodeBytes() const {
    return route.getLaneWeights(unitDepth) * route.rhs.getPackedBits() / 8;
  }
  int getIndexBytes() const {
    return route.isSparse() ? unitDepth / route.laneGroups / 8 : 0;
  }
  int64_t getUnitBytes() const {
    return (getCodeBytes() + getIndexBytes()) * route.laneGroups * fragmentRows;
  }
  int64_t getFragmentBytes() const {
    return paddedDepth / unitDepth * getUnitBytes();
  }
};

/// Allocates the buffers of `packed`, and launches the kernel that fills them.
void packWeights(ProgramBuilder &program, mlir::Location location,
                 mlir::Value tensor, PackedWeights &packed);

} // namespace rocq

#endif // ROCQ_CONVERSION_ROCQTOBLOCK_PRODUCT_PACKEDWEIGHTS_H
