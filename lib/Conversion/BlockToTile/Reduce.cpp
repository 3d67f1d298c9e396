//===- Reduce.cpp - Reductions across lanes and waves ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A lane first reduces its own registers. Lanes then exchange their shares by
// shuffles, and waves through LDS. Which lanes and waves take part follows from
// the layouts: those whose bases the result has lost.
//
//===----------------------------------------------------------------------===//

#include "Conversion/BlockToTile/Reduce.h"

#include "Conversion/BlockToTile/Blocks.h"
#include "Dialect/Tile/Utils/ReduceVector.h"

#include "mlir/Dialect/LLVMIR/ROCDLDialect.h"
#include "mlir/Interfaces/LoopLikeInterface.h"

using namespace mlir;
using namespace rocq;
using namespace rocq::block;

/// Lanes exchange whole dwords, so a number travels as an i32 or an i64.
static Int toCarrier(Distributor &k, Value number) {
  unsigned width = number.getType().getIntOrFloatBitWidth();
  Value bits =
      k.createOrFold<arith::BitcastOp>(k.getIntegerType(width), number);
  return resize(k.wrap(bits), std::max(width, 32u));
}

static Value fromCarrier(Distributor &k, Int carrier, Type type) {
  return k.createOrFold<arith::BitcastOp>(
      type, resize(carrier, type.getIntOrFloatBitWidth()).get(k));
}

static Value shuffle(Distributor &k, Value number, int distance) {
  auto move = [&](Int dword) {
    return k.wrap(tile::ShuffleXorOp::create(k, k.i32(dword), distance));
  };
  Int carrier = toCarrier(k, number), moved = move(carrier);
  if (carrier.getWidth() == 64)
    moved = wide(move(carrier >> 32)) << 32 | moved;
  return fromCarrier(k, moved, number.getType());
}

namespace {

/// The lanes and waves that share blocks.
class Sharers {
public:
  Sharers(Distributor &k, vector::CombiningKind kind, Value tile, Value blocks);

  void reduce(MutableArrayRef<Value> shares) const;

private:
  Value combine(Value a, Value b) const {
    return vector::makeArithReduction(k, k.getLoc(), kind, a, b);
  }
  void reduceInWave(MutableArrayRef<Value> shares, ArrayRef<int> bits) const;
  void reduceAcrossWaves(MutableArrayRef<Value> shares) const;

  Distributor &k;
  vector::CombiningKind kind;
  const Layout &result;
  /// The bits of a lane's and of a wave's number in which the sharers differ.
  SmallVector<int> laneBits, waveBits;
};

} // namespace

Sharers::Sharers(Distributor &k, vector::CombiningKind kind, Value tile,
                 Value blocks)
    : k(k), kind(kind), result(getLayout(blocks.getType()).getValue()) {
  const Layout &source = getLayout(tile.getType()).getValue();
  auto getLostBits = [&](Dim index) {
    SmallVector<int> bits;
    for (int lost =
             result.getReplicatedMask(index) & ~source.getReplicatedMask(index);
         lost; lost &= lost - 1)
      bits.push_back(lost & -lost);
    return bits;
  };
  laneBits = getLostBits(Dim::Lane);
  waveBits = getLostBits(Dim::Wave);
}

void Sharers::reduceInWave(MutableArrayRef<Value> shares,
                           ArrayRef<int> bits) const {
  for (int distance : bits)
    for (Value &share : shares)
      share = combine(share, shuffle(k, share, distance));
}

/// LDS has a slot for each wave and each lane that holds a block of its own.
/// The lanes that share a block then read different waves' slots, as far as
/// there are enough of them, and shuffle again.
void Sharers::reduceAcrossWaves(MutableArrayRef<Value> shares) const {
  size_t dealt = std::min(laneBits.size(), waveBits.size());
  int slots = result.getSize(Dim::Wave), waveMask = 0;
  for (int bit : waveBits)
    waveMask |= bit;
  Layout lanes;
  for (auto [position, basis] : llvm::enumerate(result.getBases(Dim::Lane))) {
    size_t rank = llvm::find(laneBits, 1 << position) - laneBits.begin();
    lanes.append(Dim::Lane, {.wave = rank < dealt ? waveBits[rank] : 0,
                             .offset = basis.isZero() ? 0 : slots});
    slots *= basis.isZero() ? 1 : 2;
  }
  Int ownSlots = k.apply(lanes, Dim::Lane, k.lane(), Dim::Offset);

  Type type = shares.front().getType();
  int bytes = type.getIntOrFloatBitWidth() > 32 ? 8 : 4;
  int64_t start = k.allocateLds(int64_t(shares.size()) * slots * bytes);
  auto locate = [&](size_t share, Int wave, int laterWave = 0) {
    return (ownSlots + wave) * bytes +
           (start + (int64_t(share) * slots + laterWave) * bytes);
  };
  k.when((k.lane() & result.getReplicatedMask(Dim::Lane)) == 0, [&] {
    for (auto [index, share] : llvm::enumerate(shares))
      k.ldsWrite(toCarrier(k, share).get(k), locate(index, k.wave()));
  });
  k.barrier();

  SmallVector<int> laterWaves = {0};
  for (int bit : llvm::drop_begin(waveBits, dealt))
    for (size_t index : llvm::seq(laterWaves.size()))
      laterWaves.push_back(laterWaves[index] | bit);
  Int wave = (k.wave() & (result.getSize(Dim::Wave) - 1 - waveMask)) +
             k.apply(lanes, Dim::Lane, k.lane(), Dim::Wave);
  for (auto [index, share] : llvm::enumerate(shares)) {
    for (int later : laterWaves) {
      Value carrier =
          k.ldsRead(k.getIntegerType(8 * bytes), locate(index, wave, later));
      Value read = fromCarrier(k, k.wrap(carrier), type);
      share = later == 0 ? read : combine(share, read);
    }
  }
  // The next trip of a loop writes the same slots.
  if (k.getInsertionBlock()
          ->getParent()
          ->getParentOfType<LoopLikeOpInterface>())
    k.barrier();
  reduceInWave(shares, ArrayRef(laneBits).take_front(dealt));
}

void Sharers::reduce(MutableArrayRef<Value> shares) const {
  reduceInWave(shares, laneBits);
  if (!waveBits.empty())
    reduceAcrossWaves(shares);
}

void block::reduceAcrossLanes(Distributor &k, vector::CombiningKind kind,
                              Value tile, Value blocks,
                              MutableArrayRef<Value> shares) {
  Sharers(k, kind, tile, blocks).reduce(shares);
}

/// A chain lets LLVM take in two numbers with each maximum, and has no packed
/// instruction, which would wait for another wave's mmas. But gfx950 has done
/// those by the end of a long row, so a sum of one is made then, in pairs.
static void lowerFold(Distributor &k, FoldOp op) {
  constexpr int longRow = 64;
  TileLayout from(op.getTile()), to(op.getType());
  Registers held = k.get(op.getTile()), totals(op.getType().getElementType());
  bool packs = k.getTarget().chip.has(Feature::WideMfma) &&
               op.getKind() == vector::CombiningKind::ADD &&
               from.size() >= longRow * to.size() &&
               from.getVectorLength() >= 4;
  if (packs)
    tile::SchedBarrierOp::create(k);
  // A packed instruction cannot follow right on the one whose result it takes.
  int length = packs ? 4 : 1;
  SmallVector<Value> shares(to.size());
  for (int index = 0; index < from.size(); index += length) {
    Value next =
        packs ? held.getVector(k, index, length) : held.getScalar(k, index);
    Value &share = shares[*to.find(from[index].row, 0)];
    share = share ? vector::makeArithReduction(k, k.getLoc(), op.getKind(),
                                               share, next)
                  : next;
  }
  for (Value share : shares)
    totals.append(packs ? reduceVector(k, op.getKind(), share) : share);
  k.set(op, totals);
}

static void lowerReduce(Distributor &k, ReduceOp op) {
  SmallVector<Value> shares = getBlocks(k, op.getTile(), op);
  for (Value &share : shares)
    share = reduceVector(k, op.getKind(), share);
  reduceAcrossLanes(k, op.getKind(), op.getTile(), op, shares);
  Registers totals(op.getType().getElementType());
  for (Value total : shares)
    totals.append(total);
  k.set(op, totals);
}

/// The sum of `total` over the waves before this one.
static Int sumEarlierWaves(Distributor &k, Int total, int waves) {
  constexpr int64_t bytes = sizeof(int32_t);
  int64_t start = k.allocateLds(waves * bytes);
  k.when(k.lane() == 0,
         [&] { k.ldsWrite(k.i32(total), k.wave() * bytes + start); });
  k.barrier();
  Value sum = k.i32(0);
  for (int wave : llvm::seq(waves - 1)) {
    Int other = k.wrap(k.ldsRead(k.getI32Type(), start + wave * bytes));
    sum =
        arith::AddIOp::create(k, sum, k.i32(select(k.wave() > wave, other, 0)));
  }
  // The next trip of a loop writes the same slots.
  k.barrier();
  return k.wrap(sum);
}

/// Lanes double the stretch whose sum they know, and those in its upper half
/// add that of the lower.
static LogicalResult lowerScan(Distributor &k, ScanOp op) {
  TileLayout layout(op.getType());
  int length = layout.size();
  int waves = layout.getLinear().getSize(Dim::Wave);
  int sharers = getColumns(op) / (length * k.getWaveSize());
  if (getRows(op) != 1 || (sharers != 1 && sharers != waves) ||
      layout.getLinear() !=
          getBlockedLayout(1, getColumns(op), length, k.getWaveSize(), waves))
    return op.emitOpError(
        "needs one row, of which each lane holds one stretch, "
        "in the order of the lanes");
  auto add = [&](Int a, Int b) {
    return k.wrap(arith::AddIOp::create(k, k.i32(a), k.i32(b)));
  };
  SmallVector<Int> sums;
  for (int index : llvm::seq(length))
    sums.push_back(add(index ? sums.back() : Int(0),
                       k.wrap(k.get(op.getTile()).getScalar(k, index))));
  Int total = sums.back(), before = 0;
  for (int distance = 1; distance < k.getWaveSize(); distance *= 2) {
    Int other = k.wrap(shuffle(k, k.i32(total), distance));
    before = add(before, select((k.lane() & distance) != 0, other, 0));
    total = add(total, other);
  }
  if (sharers > 1)
    before = add(before, sumEarlierWaves(k, total, waves));
  Registers result(k.getI32Type());
  for (Int sum : sums)
    result.append(k.i32(add(before, sum)));
  k.set(op, result);
  return success();
}

static void lowerAny(Distributor &k, AnyOp op) {
  Int lanes = k.wrap(ROCDL::BallotOp::create(
      k, k.getIntegerType(k.getWaveSize()), k.i1(isAnyTrue(k, op.getTile()))));
  op.replaceAllUsesWith(
      LLVM::ExpectOp::create(k, k.i1(lanes != 0), k.i1(0)).getResult());
}

void block::populateReduceLowerings(Lowerings &lowerings) {
  lowerings.add(lowerAny);
  lowerings.add(lowerFold);
  lowerings.add(lowerScan);
  lowerings.add(lowerReduce);
}
