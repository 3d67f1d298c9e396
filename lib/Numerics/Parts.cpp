//===- Parts.cpp - The parts of each format -------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "rocq/Numerics/Format.h"

#include "llvm/ADT/SmallVectorExtras.h"

using namespace rocq;
using enum StoragePart;

llvm::StringRef rocq::getName(StoragePart part) {
  static constexpr llvm::StringLiteral names[] = {
      "data",         "scales",         "zero points", "minimums",
      "super scales", "super minimums", "factor",      "indices"};
  return names[llvm::to_underlying(part)];
}

std::string rocq::getKey(StoragePart part) {
  std::string key = getName(part).str();
  llvm::replace(key, ' ', '_');
  return key;
}

bool Format::has(StoragePart part) const {
  PartsOf<bool> present{.data = true,
                        .scales = isScaled(),
                        .zeroPoints = hasZeroPoints,
                        .minimums = hasMinimums && scale != ScaleType::U4,
                        .superScales = superColumns != 0,
                        .superMinimums = superColumns != 0 && hasMinimums,
                        .factor = hasFactor};
  return present[part];
}

llvm::SmallVector<StoragePart> Format::getParts(bool isSparse) const {
  return llvm::filter_to_vector(allParts, [&](StoragePart part) {
    return part == Indices ? isSparse : has(part);
  });
}

llvm::SmallVector<StoragePart> Format::getBlockParts() const {
  return llvm::filter_to_vector(getParts(), isOfBlocks);
}

PartInfo Format::describe(StoragePart part) const {
  switch (part) {
  case Data:
    return {ScaleType::None, getBits(), 1, 1};
  case Scales:
  case Minimums:
    return {scale, 8 * getBytes(scale), blockRows, blockColumns};
  case ZeroPoints:
    return {ScaleType::None, 8, blockRows, blockColumns};
  case SuperScales:
  case SuperMinimums:
    return {ScaleType::F16, 16, 1, superColumns};
  case Factor:
    return {ScaleType::F32, 32, whole, whole};
  case Indices:
    return {ScaleType::None, 2, 1, 2};
  }
  llvm_unreachable("every part is handled");
}
