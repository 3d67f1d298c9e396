//===- Parts.h - The arrays that store a tensor -----------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_NUMERICS_PARTS_H
#define ROCQ_NUMERICS_PARTS_H

#include "llvm/ADT/STLForwardCompat.h"
#include "llvm/ADT/StringRef.h"

#include <cstdint>

namespace rocq {

/// In storage order.
enum class StoragePart : uint8_t {
  Data,
  Scales,
  ZeroPoints,
  Minimums,
  SuperScales,
  SuperMinimums,
  Factor,
  Indices
};

inline constexpr StoragePart allParts[] = {
    StoragePart::Data,     StoragePart::Scales,      StoragePart::ZeroPoints,
    StoragePart::Minimums, StoragePart::SuperScales, StoragePart::SuperMinimums,
    StoragePart::Factor,   StoragePart::Indices};

/// For messages, such as "zero points".
llvm::StringRef getName(StoragePart part);
/// For plans and files, such as "zero_points".
std::string getKey(StoragePart part);

/// Whether a part has one number for each block, or for each super-block.
constexpr bool isOfBlocks(StoragePart part) {
  return part > StoragePart::Data && part < StoragePart::Factor;
}

/// A `T` for each part, which is empty where a tensor lacks that part.
template <typename T>
struct PartsOf {
  T data{}, scales{}, zeroPoints{}, minimums{}, superScales{}, superMinimums{},
      factor{}, indices{};

  T &operator[](StoragePart part) { return this->*getMember(part); }
  const T &operator[](StoragePart part) const { return this->*getMember(part); }

private:
  static auto getMember(StoragePart part) {
    static constexpr T PartsOf::*members[] = {
        &PartsOf::data,     &PartsOf::scales,      &PartsOf::zeroPoints,
        &PartsOf::minimums, &PartsOf::superScales, &PartsOf::superMinimums,
        &PartsOf::factor,   &PartsOf::indices};
    return members[llvm::to_underlying(part)];
  }
};

} // namespace rocq

#endif // ROCQ_NUMERICS_PARTS_H
