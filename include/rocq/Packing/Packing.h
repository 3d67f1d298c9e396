//===- Packing.h - How a matmul's weights lie in memory ---------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Weights go from memory straight to registers, in whole cache lines. So each
// of their arrays is made of panels that lie in the order in which lanes hold
// them: 16 bytes of lane 0, then 16 of lane 1, and so on. For FP4 on gfx950
// that is 16 rows by 128 columns.
//
// Neither M nor a tiling enters, so all variants and programs share one copy.
// The compiler builds its loads and its packing kernel from this description,
// and the host packs and unpacks by it.
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_PACKING_PACKING_H
#define ROCQ_PACKING_PACKING_H

#include "rocq/Numerics/Quantize.h"
#include "rocq/Planning/Route.h"

namespace rocq {

/// The rows of a panel of the scales that an instruction applies, and the most
/// of any panel.
constexpr int scalePanelRows = 4 * fragmentRows;

/// The order in memory that serves a tile which the lanes of a wave hold as
/// `held`: up to 16 bytes of each lane in turn.
Layout getPanel(const Layout &held, int bits);

/// That of the scales that `instruction` applies. A lane's dword has those of
/// four fragments, so one load serves 64 rows by 128 columns.
Layout getScalePanel(const MatrixInstruction &instruction);

/// FP6 that an instruction reads lies in two planes of one array. So many
/// neighbours give the first two thirds of their bytes to one plane, and the
/// rest to the other.
int getPlaneGroup(const Layout &panel);

/// A row-major grid of panels.
struct PackedArray {
  /// None for the f32 of each row that the epilogue applies.
  std::optional<StoragePart> part;
  /// A plane of codes has `bits` of each, from `firstBit` on.
  int firstBit, bits;
  /// An element stands for such a block of the dense weights.
  int blockRows, blockColumns;
  /// The elements of a row, which fill whole panels.
  int64_t columns;
  Layout panel;
};

struct Packing {
  /// Of matrices of `rows` by `columns`.
  Packing(const Chip &chip, const Route &route, int64_t rows, int64_t columns);

  /// Null unless this release packs such weights as the one that wrote `key`.
  static std::optional<Packing> find(llvm::StringRef key, const Chip &chip,
                                     const Format &format, bool isSparse,
                                     int64_t rows, int64_t columns);

  /// Names the route for `find`, and ends with `getDigest`.
  std::string getKey() const;
  /// Packings with equal digests give the same bytes.
  std::string getDigest() const;

  /// Whether a NaN E8M0 scale, which widening cannot apply, is cleared. It then
  /// reaches the results through its row's scale.
  bool clearsNanScales() const;
  int64_t getBytes(const PackedArray &array, int64_t matrices) const {
    return matrices * paddedRows / array.blockRows * array.columns *
           array.bits / 8;
  }
  /// Where an array starts if they all share one allocation, and its size.
  int64_t getOffset(size_t array, int64_t matrices) const;
  int64_t getBytes(int64_t matrices) const {
    return getOffset(arrays.size(), matrices);
  }
  HostType getType(int64_t matrices) const {
    return {route.rhs.format, matrices, rows, columns, route.isSparse()};
  }

  const Chip *chip;
  Route route;
  int64_t rows, columns, paddedRows;
  llvm::SmallVector<PackedArray, 2> arrays;
};

} // namespace rocq

#endif // ROCQ_PACKING_PACKING_H
