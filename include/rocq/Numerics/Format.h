//===- Format.h - What a quantized tensor's bytes mean ----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// An element is worth (value(code) - zero point) * scale * factor, where the
// scale and zero point are those of its block and the factor is the tensor's.
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_NUMERICS_FORMAT_H
#define ROCQ_NUMERICS_FORMAT_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/Hashing.h"
#include "llvm/ADT/StringRef.h"
#include "llvm/Support/Error.h"

#include <cstdint>
#include <optional>
#include <string>

namespace rocq {

enum class Element : uint8_t {
  E2M1,
  E2M3,
  E3M2,
  E4M3,
  E5M2,
  E4M3FNUZ,
  F16,
  BF16,
  Int8,
  Int6,
  Int4,
  Int3,
  UInt4,
  /// Two's complement, times 2^-6.
  MxInt8,
  /// Two bits, worth code - 1.
  Ternary,
};

enum class ScaleType : uint8_t { None, E8M0, E4M3, F16, BF16, F32 };

struct ElementInfo {
  llvm::StringRef name;
  int bits;
  /// Zero for the integer elements.
  int exponentBits;
  int mantissaBits;
  int bias;
  /// The largest magnitude that quantizing writes.
  double largest;

  bool isFloat() const { return exponentBits != 0; }
};

const ElementInfo &getInfo(Element element);
llvm::StringRef getName(ScaleType type);
int getBytes(ScaleType type);
/// The scale of a block that holds a NaN or an infinity.
uint32_t getNanBits(ScaleType type);

/// These fail with the list of the names that exist.
llvm::Expected<Element> parseElement(llvm::StringRef name);
llvm::Expected<ScaleType> parseScaleType(llvm::StringRef name);

struct Format {
  /// As a block extent: the whole axis.
  static constexpr int32_t whole = 0;
  static constexpr int32_t maxBlockExtent = 1 << 16;

  Element element = Element::F16;
  ScaleType scale = ScaleType::None;
  /// One scale covers this many rows: 1, a power of two from 16, or `whole`.
  int32_t blockRows = whole;
  /// One scale covers this many columns: a power of two from 16, or `whole`.
  int32_t blockColumns = whole;
  /// Each scale comes with an unsigned byte, subtracted from the elements.
  bool hasZeroPoints = false;
  /// One f32 multiplies the whole tensor.
  bool hasFactor = false;

  bool operator==(const Format &) const = default;

  int getBits() const { return getInfo(element).bits; }
  bool isScaled() const { return scale != ScaleType::None; }

  /// Bytes that `elements` consecutive elements take in one row.
  int64_t getRowBytes(int64_t elements) const {
    return (elements * getBits() + 7) / 8;
  }
  int64_t getScaleRows(int64_t rows) const {
    return blockRows == whole ? 1 : (rows + blockRows - 1) / blockRows;
  }
  int64_t getScaleColumns(int64_t columns) const {
    return blockColumns == whole ? 1
                                 : (columns + blockColumns - 1) / blockColumns;
  }

  /// Says what is wrong with a set of parameters that is no format.
  llvm::Error verify() const;

  /// The preset's name, or else the spelled-out form.
  std::string str() const;

  /// Reads what `str` writes, and verifies it. `?` stands for a whole axis.
  ///
  ///   format ::= preset
  ///            | `<` element (`,` `scale` `=` type `,` `block` `=` block)?
  ///                  (`,` `zero_points`)? (`,` `factor`)? `>`
  ///   block  ::= (integer | `?`) `x` (integer | `?`)
  static llvm::Expected<Format> parse(llvm::StringRef text);
};

inline llvm::hash_code hash_value(const Format &format) {
  return llvm::hash_combine(format.element, format.scale, format.blockRows,
                            format.blockColumns, format.hasZeroPoints,
                            format.hasFactor);
}

/// In a 2:4 tensor, a row has this many groups. The last may be partial.
inline int64_t getSparseGroups(int64_t columns) { return (columns + 3) / 4; }
/// The elements that a 2:4 row stores.
inline int64_t getKeptColumns(int64_t columns) {
  return 2 * getSparseGroups(columns);
}
/// The bytes of a 2:4 row's indices: one nibble for each group.
inline int64_t getIndexBytes(int64_t columns) { return (columns + 7) / 8; }

struct Preset {
  llvm::StringRef name;
  Format format;
};

llvm::ArrayRef<Preset> getPresets();
std::optional<Format> findPreset(llvm::StringRef name);

} // namespace rocq

#endif // ROCQ_NUMERICS_FORMAT_H
