//===- Format.h - What a quantized tensor's bytes mean ----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A format is a list of parts. An element is worth
//
//   (value(code) - zero point) * scale * super scale * factor
//       + minimum * super minimum
//
// where each number is that of its block, its super-block or the tensor, and
// one that the format lacks has no effect.
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_NUMERICS_FORMAT_H
#define ROCQ_NUMERICS_FORMAT_H

#include "rocq/Numerics/Parts.h"
#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/Hashing.h"
#include "llvm/ADT/SmallVector.h"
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
  // rocq reads the rest, but does not quantize to them.
  /// One bit, worth -1 or 1.
  Sign,
  UInt2,
  Int5,
  UInt5,
  UInt8,
  /// Four bits, which choose among the 16 integers of GGUF's IQ4 types.
  IQ4,
  Last = IQ4
};

enum class ScaleType : uint8_t {
  None,
  E8M0,
  E4M3,
  F16,
  BF16,
  F32,
  /// These integers count steps of a super scale.
  I8,
  /// The low nibble of a byte, whose high nibble is the minimum.
  U4
};

/// How the codes of an element give their values.
enum class Coding : uint8_t {
  Float,
  Signed,
  Unsigned,
  /// Evenly spaced, from the least value up.
  Biased,
  Table
};

struct ElementInfo {
  llvm::StringRef name;
  Coding coding;
  int bits;
  /// Of an integer, the bits after its binary point.
  int mantissaBits;
  int bias;
  /// The largest magnitude that quantizing writes.
  double largest;
  /// The value of each code, where no formula gives it.
  llvm::ArrayRef<int8_t> table = {};

  bool isFloat() const { return coding == Coding::Float; }
};

const ElementInfo &getInfo(Element element);
llvm::StringRef getName(ScaleType type);
int getBytes(ScaleType type);
/// The scale of a block that holds a NaN or an infinity.
uint32_t getNanBits(ScaleType type);

/// These fail with the list of the names that exist.
llvm::Expected<Element> parseElement(llvm::StringRef name);
llvm::Expected<ScaleType> parseScaleType(llvm::StringRef name);

/// What each element of one part is, and stands for.
struct PartInfo {
  /// `None` for codes, indices and unsigned bytes.
  ScaleType number;
  int bits;
  /// It belongs to such a block of the dense tensor.
  int32_t blockRows, blockColumns;

  int64_t getRows(int64_t rows) const { return countAlong(rows, blockRows); }
  int64_t getColumns(int64_t columns) const {
    return countAlong(columns, blockColumns);
  }

  /// The blocks along an axis of `size`, where `block` may be `Format::whole`.
  static int64_t countAlong(int64_t size, int32_t block) {
    return block == 0 ? 1 : (size + block - 1) / block;
  }
};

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
  /// Each scale comes with a number of its type, added to the scaled elements.
  bool hasMinimums = false;
  /// Unless it is 0, an f16 multiplies the scales of so many columns of a row,
  /// and another their minimums.
  int32_t superColumns = 0;

  bool operator==(const Format &) const = default;

  int getBits() const { return getInfo(element).bits; }
  bool isScaled() const { return scale != ScaleType::None; }
  /// Whether a value is more than an element times one number of its block.
  /// Only widening can apply such scales.
  bool isCompound() const { return hasMinimums || superColumns != 0; }
  /// Whether rocq only reads the format, as weights and in `dequantize`.
  bool isReadOnly() const { return isCompound() || element > Element::Ternary; }
  /// Fails for such a format. `use` completes "cannot ...".
  llvm::Error verifyNotReadOnly(llvm::StringRef use) const;

  /// Every format has data. Indices belong to a 2:4 type, not to its format.
  bool has(StoragePart part) const;
  /// In storage order.
  llvm::SmallVector<StoragePart> getParts(bool isSparse = false) const;
  /// Those of them that are `isOfBlocks`.
  llvm::SmallVector<StoragePart> getBlockParts() const;
  PartInfo describe(StoragePart part) const;

  /// Bytes that `elements` consecutive elements take in one row.
  int64_t getRowBytes(int64_t elements) const {
    return (elements * getBits() + 7) / 8;
  }
  int64_t getScaleRows(int64_t rows) const {
    return PartInfo::countAlong(rows, blockRows);
  }
  int64_t getScaleColumns(int64_t columns) const {
    return PartInfo::countAlong(columns, blockColumns);
  }

  /// Says what is wrong with a set of parameters that is no format.
  llvm::Error verify() const;

  /// The preset's name, or else the spelled-out form.
  std::string str() const;

  /// Reads what `str` writes, and verifies it. `?` stands for a whole axis.
  ///
  ///   format ::= preset
  ///            | `<` element (`,` `scale` `=` type `,` `block` `=` block)?
  ///                  (`,` `zero_points`)? (`,` `factor`)? (`,` `minimums`)?
  ///                  (`,` `super` `=` integer)? `>`
  ///   block  ::= (integer | `?`) `x` (integer | `?`)
  static llvm::Expected<Format> parse(llvm::StringRef text);
};

inline llvm::hash_code hash_value(const Format &format) {
  return llvm::hash_combine(format.element, format.scale, format.blockRows,
                            format.blockColumns, format.hasZeroPoints,
                            format.hasFactor, format.hasMinimums,
                            format.superColumns);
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
