//===- Butterflies.cpp - The fast Hadamard transform ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A step pairs columns that differ in one bit. The layout says whether the
// partner is in another register, another lane or another wave.
//
//===----------------------------------------------------------------------===//

#include "Conversion/BlockToTile/Distributor.h"

#include "Dialect/Tile/Utils/Real.h"
#include "rocq/Dialect/Tile/IR/TileOps.h"

using namespace mlir;
using namespace rocq;
using namespace rocq::block;

namespace {
class Butterflies {
public:
  Butterflies(Distributor &k, ButterfliesOp op)
      : k(k), op(op), layout(op.getType()) {}

  LogicalResult lower();

private:
  /// The bit of a lane's or a wave's number that moves a column by `distance`.
  int findBit(Dim index, int distance) const;
  SmallVector<Real> exchangeBetweenWaves(int bit);
  /// The second of a pair takes itself from the first.
  void join(ArrayRef<Real> partners, Int isSecond);

  Distributor &k;
  ButterfliesOp op;
  TileLayout layout;
  SmallVector<Real> own;
  std::optional<int64_t> slots;
};
} // namespace

int Butterflies::findBit(Dim index, int distance) const {
  ArrayRef<Point> bases = layout.getLinear().getBases(index);
  const Point *found = llvm::find(bases, Point{.column = distance});
  return found == bases.end() ? 0 : 1 << (found - bases.begin());
}

/// A few registers at a time, so as to need little LDS.
SmallVector<Real> Butterflies::exchangeBetweenWaves(int bit) {
  constexpr int together = 8, bytes = sizeof(float);
  int64_t pitch = int64_t(k.getThreads()) * bytes;
  if (!slots)
    slots = k.allocateLds(together * pitch);
  Int partner = k.thread() ^ (int64_t(bit) * k.getWaveSize());
  SmallVector<Real> partners;
  for (ArrayRef<Real> left = own; !left.empty();) {
    ArrayRef<Real> some = left.take_front(together);
    for (auto [slot, number] : llvm::enumerate(some))
      k.ldsWrite(number.get(k),
                 k.thread() * bytes + (*slots + int64_t(slot) * pitch));
    k.barrier();
    for (int64_t slot : llvm::seq(std::ssize(some)))
      partners.emplace_back(
          k,
          k.ldsRead(k.getF32Type(), partner * bytes + (*slots + slot * pitch)));
    k.barrier();
    left = left.drop_front(some.size());
  }
  return partners;
}

void Butterflies::join(ArrayRef<Real> partners, Int isSecond) {
  Real sign = select(isSecond, Real(-1), Real(1));
  for (auto [number, partner] : llvm::zip(own, partners))
    number = Real(
        k, math::FmaOp::create(k, number.get(k), sign.get(k), partner.get(k)));
}

LogicalResult Butterflies::lower() {
  for (int index : llvm::seq(layout.size()))
    own.emplace_back(k, k.get(op.getTile()).getScalar(k, index));
  for (int distance = 1; std::cmp_less(distance, op.getWidth());
       distance *= 2) {
    if (int bit = findBit(Dim::Lane, distance)) {
      join(llvm::map_to_vector(own,
                               [&](Real number) {
                                 return Real::fromBits(
                                     k.wrap(tile::ShuffleXorOp::create(
                                         k, k.i32(number.getBits()), bit)));
                               }),
           (k.lane() & bit) != 0);
    } else if (int bit = findBit(Dim::Wave, distance)) {
      join(exchangeBetweenWaves(bit), (k.wave() & bit) != 0);
    } else if (findBit(Dim::Register, distance)) {
      SmallVector<Real> before = own;
      for (auto [index, number] : llvm::enumerate(own)) {
        Point place = layout[int(index)];
        Real partner = before[*layout.find(place.row, place.column ^ distance)];
        number = place.column & distance ? partner - number : number + partner;
      }
    } else {
      return op.emitOpError("needs a layout that is not swizzled");
    }
  }
  Registers result(k.getF32Type());
  for (Real number : own)
    result.append(number.get(k));
  k.set(op, result);
  return success();
}

static LogicalResult lowerButterflies(Distributor &k, ButterfliesOp op) {
  return Butterflies(k, op).lower();
}

void block::populateButterfliesLowering(Lowerings &lowerings) {
  lowerings.add(lowerButterflies);
}
