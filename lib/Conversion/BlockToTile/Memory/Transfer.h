//===- Transfer.h - The accesses that move a tile ---------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_CONVERSION_BLOCKTOTILE_MEMORY_TRANSFER_H
#define ROCQ_CONVERSION_BLOCKTOTILE_MEMORY_TRANSFER_H

#include "Conversion/BlockToTile/Memory/Placement.h"
#include "rocq/Packing/Packing.h"

namespace rocq::block {

/// Of the widest access.
constexpr int maxAccessBytes = 16;

/// One instruction. It moves a part of a vector, which is some registers that
/// are neighbours in memory.
struct Access {
  /// The plane of a vector that has only a part of a group. Its bytes may lie
  /// in either, depending on the lane.
  static constexpr int eitherPlane = -1;

  int plane;
  /// Of the vector's first element: its register, its coordinates, and its
  /// place.
  int index;
  Point element;
  Place place;
  /// How many bytes of the vector, in its plane, come before these.
  int skipped;
  int bytes;
  /// How many bytes of all vectors do.
  int start;
};

/// What bounds an access, besides the alignment of its address.
struct AccessLimits {
  /// No access crosses a multiple of these.
  int rows = INT_MAX, columns = INT_MAX;
  int bytes = maxAccessBytes;
  /// An access must be aligned to its size, or to this if that is less.
  int alignment = maxAccessBytes;
};

class Transfer {
public:
  /// `elements` has the coordinates of each register. Reports an error on `op`
  /// unless every vector fills whole bytes.
  static mlir::FailureOr<Transfer> plan(mlir::Operation *op,
                                        llvm::ArrayRef<Placement> planes,
                                        llvm::ArrayRef<Point> elements,
                                        const AccessLimits &limits);

  llvm::ArrayRef<Access> getAccesses() const { return accesses; }
  /// Orders the instructions by `key`.
  template <typename Key>
  void sortBy(Key key) {
    llvm::sort(accesses, [&](const Access &a, const Access &b) {
      return std::pair(key(a), a.start) < std::pair(key(b), b.start);
    });
  }

  /// `emit` gives what one access reads, in the type that it is asked for.
  Registers
  read(Distributor &k, mlir::Type element,
       llvm::function_ref<mlir::Value(const Access &, mlir::Type)> emit) const;
  void write(Distributor &k, mlir::Type element, const Registers &registers,
             llvm::function_ref<void(const Access &, mlir::Value)> emit) const;

private:
  /// Cuts `rest` into accesses, given what divides its address.
  void append(Access rest, int alignment, const AccessLimits &limits);

  llvm::SmallVector<Access> accesses;
  /// The registers, vector by vector.
  llvm::SmallVector<int> order;
};

/// The coordinates of each register of a tile that starts at `origin`.
llvm::SmallVector<Point> getElements(const TileLayout &tile, Point origin = {});

} // namespace rocq::block

#endif // ROCQ_CONVERSION_BLOCKTOTILE_MEMORY_TRANSFER_H
