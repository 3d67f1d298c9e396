//===- Layout.cpp - Linear layouts over GF(2) -----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "rocq/Target/Layout.h"

#include "rocq/Target/MatrixInstruction.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/MathExtras.h"

using namespace llvm;
using namespace rocq;

int BitMap::operator()(int index) const {
  int value = 0;
  for (auto [bit, image] : enumerate(images))
    if (index >> bit & 1)
      value ^= image;
  return value;
}

int rocq::countBankPasses(const Chip &chip, const BitMap &lanes, int bytes) {
  int lineBytes = 4 * chip.ldsBanks;
  // Each lane of the phase's basis whose bank depends on the banks of the
  // others doubles the number of lanes that share a bank.
  SmallVector<int, 6> independent;
  int passes = 1;
  for (unsigned bit = 0; bit < Log2_32(lineBytes / bytes); ++bit) {
    int bank =
        lanes(bytes == 16 ? chip.wideReadPhase[bit] : 1 << bit) % lineBytes;
    for (int other : independent)
      bank = std::min(bank, bank ^ other);
    if (bank == 0)
      passes *= 2;
    else
      independent.push_back(bank);
  }
  return passes;
}

BitMap rocq::findSwizzle(const Chip &chip, int pitch, int bytes) {
  constexpr int rowBits = ConstantLog2<fragmentRows>();
  constexpr int chunkBytes = 16;
  int chunks = std::min(pitch, 4 * chip.ldsBanks) / chunkBytes;

  BitMap best, swizzle, lanes;
  int fewest = INT_MAX;
  // Each choice has one digit for each bit of the row.
  for (int choice = 0; choice < chunks * chunks * chunks * chunks && fewest > 1;
       ++choice) {
    swizzle.images.clear();
    lanes.images.clear();
    for (int bit = 0, rest = choice; bit < rowBits; ++bit, rest /= chunks) {
      swizzle.images.push_back(rest % chunks * chunkBytes);
      lanes.images.push_back(pitch << bit ^ swizzle.images.back());
    }
    for (int group = 1; group < chip.waveSize / fragmentRows; group *= 2)
      lanes.images.push_back(group * bytes);
    if (int passes = countBankPasses(chip, lanes, bytes); passes < fewest) {
      fewest = passes;
      best = swizzle;
    }
  }
  return best;
}
