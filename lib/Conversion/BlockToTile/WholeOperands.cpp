//===- WholeOperands.cpp - Operands for RDNA3's WMMA ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/BlockToTile/WholeOperands.h"

#include "Dialect/Tile/Utils/Vectors.h"
#include "rocq/Dialect/Tile/IR/TileOps.h"

using namespace mlir;
using namespace rocq;

Value block::insertZeros(KernelBuilder &k, Value kept, Int indices, int bits) {
  Int pairs = k.wrap(kept);
  int count = int(pairs.getLength()) * 32 / bits;
  SmallVector<Int> dwords;
  for (int first = 0; first < count; first += 2) {
    auto place = [&](int index) {
      Int element =
          pairs[index * bits / 32] >> index * bits % 32 & ((1 << bits) - 1);
      Int shift = (indices >> 2 * index & 3) * bits;
      return bits == 8 ? element << shift : wide(element) << wide(shift);
    };
    Int group = place(first) | place(first + 1);
    dwords.push_back(narrow(group));
    if (bits == 16)
      dwords.push_back(narrow(group >> 32));
  }
  return gather(k, dwords).get(k);
}

Value block::exchangeShares(KernelBuilder &k, Value share, int vectorBits) {
  constexpr int half = 16;
  Int own = k.wrap(share), isUpper = k.lane() >= half;
  int length = int(own.getLength()),
      run = std::clamp(vectorBits / 32, 1, length);
  SmallVector<Int> whole(2 * length);
  for (int index : llvm::seq(length)) {
    Int other = k.wrap(tile::ShuffleXorOp::create(k, k.i32(own[index]), half));
    Int &first = whole[index / run * run + index],
        &second = whole[index / run * run + index + run];
    if (vectorBits == 16) {
      first = permute(k, other, own[index],
                      select(isUpper, Int(0x01000504), 0x05040100));
      second = permute(k, other, own[index],
                       select(isUpper, Int(0x03020706), 0x07060302));
    } else {
      first = select(isUpper, other, own[index]);
      second = select(isUpper, own[index], other);
    }
  }
  return gather(k, whole).get(k);
}
