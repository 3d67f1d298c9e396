//===- Sparsity.cpp - Between dense vectors and 2:4 vectors ---------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The work is done on four vectors, one for each column of the 2:4 groups.
//
//===----------------------------------------------------------------------===//

#include "Dialect/Tile/Codecs/Sparsity.h"

#include <array>

using namespace mlir;
using namespace rocq;

template <size_t Ways>
static std::array<Int, Ways> deal(KernelBuilder &k, Int all) {
  std::array<Int, Ways> hands;
  for (auto [first, hand] : llvm::enumerate(hands))
    hand = k.wrap(slice(k, all.get(k), first, all.getLength() / Ways, Ways));
  return hands;
}

static Int interleave(KernelBuilder &k, ArrayRef<Int> hands) {
  SmallVector<Int> all;
  for (int64_t index = 0; index < hands.front().getLength(); ++index)
    for (Int hand : hands)
      all.push_back(hand[index]);
  return gather(k, all);
}

SparseVector rocq::sparsifyVector(KernelBuilder &k, const Format &format,
                                  const QuantizedVector &dense, Value mask) {
  constexpr int64_t leastNan = 0x7F800001;
  Real values(k, Quantizer(k, format).decodeUnscaled(dense));
  Int ranks = min(values.getBits() & 0x7FFFFFFF, leastNan);
  Int codes = unpackFields(k.wrap(dense.data), format.getBits(), dense.length);
  Int zero = format.element == Element::Ternary ? Int(1) : dense.zeroPoint & 15;
  if (mask) {
    ranks = select(k.wrap(mask), ranks + 1, 0);
    codes = select(k.wrap(mask), codes, zero);
  }

  // A column is kept unless two others beat it. The lower column wins a tie.
  // Comparisons would give so many lane masks that scalar registers spill.
  std::array<Int, 4> rank = deal<4>(k, ranks), code = deal<4>(k, codes), kept;
  std::array<Int, 4> losses = {0, 1, 2, 3};
  for (int column = 0; column < 4; ++column) {
    for (int later = column + 1; later < 4; ++later) {
      Int loses = (rank[column] - rank[later]) >> 31;
      losses[column] = losses[column] + loses;
      losses[later] = losses[later] - loses;
    }
    kept[column] = losses[column] < 2;
  }
  auto pickFirst = [&](ArrayRef<Int> of) {
    return select(kept[0], of[0], select(kept[1], of[1], of[2]));
  };
  auto pickSecond = [&](ArrayRef<Int> of) {
    return select(kept[3], of[3], select(kept[2], of[2], of[1]));
  };

  SparseVector sparse;
  Int pairs = interleave(k, {pickFirst(code), pickSecond(code)});
  sparse.data = packFields(pairs, format.getBits()).get(k);
  Int low = pickFirst({0, 1, 2, 3});
  sparse.indices = packFields(low | pickSecond({0, 4, 8, 12}), 4)[0];
  return sparse;
}

Value rocq::densifyVector(KernelBuilder &k, Value kept, Int indices) {
  Int bits = Real(k, kept).getBits();
  std::array<Int, 2> value = deal<2>(k, bits);
  std::array<Int, 2> place =
      deal<2>(k, unpackFields(indices, 2, bits.getLength()));
  std::array<Int, 4> columns;
  for (int column = 0; column < 4; ++column) {
    Int second = select(place[1] == column, value[1], 0);
    columns[column] = select(place[0] == column, value[0], second);
  }
  return Real::fromBits(interleave(k, columns)).get(k);
}
