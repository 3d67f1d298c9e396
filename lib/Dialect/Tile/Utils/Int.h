//===- Int.h - Address arithmetic that reads as arithmetic ------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_DIALECT_TILE_UTILS_INT_H
#define ROCQ_DIALECT_TILE_UTILS_INT_H

#include "Dialect/Tile/Utils/Vectors.h"

namespace rocq {

/// An unsigned integer of a kernel: a constant, or a value of type i1, i32 or
/// i64. Operators fold what they can and emit the rest at the builder's
/// insertion point, in the width of the wider operand.
///
///     Int offset = row * rowBytes + lane % 4 * 16;
///     Int start = wide(baseRow) * rowBytes;
///
/// `+` and `*` must not wrap, which lets constant offsets fold into
/// memory instructions. `-` and `<<` may. Comparisons yield an i1.
///
/// The value may also be a vector, to which a scalar operand is broadcast.
class Int {
public:
  /// A constant is 32 bits wide if it fits, signed or unsigned.
  Int(int64_t constant = 0);
  Int(mlir::ImplicitLocOpBuilder &builder, mlir::Value value);

  static Int getConstant(int64_t constant, unsigned width);
  static Int getBool(bool constant) { return getConstant(constant, 1); }

  unsigned getWidth() const { return width; }
  std::optional<int64_t> getConstant() const {
    return value ? std::nullopt : std::optional(constant);
  }
  bool is(int64_t other) const { return !value && constant == other; }

  /// The value, for which a constant needs a builder.
  mlir::Value get(mlir::ImplicitLocOpBuilder &builder) const;
  int64_t getLength() const { return value ? rocq::getLength(value) : 0; }
  Int operator[](int64_t index) const;
  /// Null for a constant.
  mlir::ImplicitLocOpBuilder *getBuilder() const { return builder; }

private:
  mlir::ImplicitLocOpBuilder *builder = nullptr;
  mlir::Value value;
  int64_t constant = 0;
  unsigned width;
};

Int operator+(Int a, Int b);
Int operator-(Int a, Int b);
Int operator*(Int a, Int b);
Int operator/(Int a, Int b);
Int operator%(Int a, Int b);
Int operator&(Int a, Int b);
Int operator|(Int a, Int b);
Int operator^(Int a, Int b);
Int operator<<(Int a, Int b);
Int operator>>(Int a, Int b);

Int operator==(Int a, Int b);
Int operator!=(Int a, Int b);
Int operator<(Int a, Int b);
Int operator<=(Int a, Int b);
Int operator>(Int a, Int b);
Int operator>=(Int a, Int b);
Int operator!(Int condition);

Int min(Int a, Int b);
Int max(Int a, Int b);
Int ceilDiv(Int a, Int b);
Int select(Int condition, Int a, Int b);

/// Extends with zeros, or truncates.
Int resize(Int a, unsigned width);
inline Int wide(Int a) { return resize(a, 64); }
inline Int narrow(Int a) { return resize(a, 32); }

/// The vector of these scalars.
Int gather(mlir::ImplicitLocOpBuilder &builder, llvm::ArrayRef<Int> elements);

/// Four of the eight bytes of `high` and `low`; see `rocq_tile.permute`.
Int permute(mlir::ImplicitLocOpBuilder &builder, Int high, Int low,
            Int selector);
/// `pointer`, so many bytes on.
mlir::Value addBytes(mlir::ImplicitLocOpBuilder &builder, mlir::Value pointer,
                     Int bytes);
/// Clears all but the first `bits` bits of a dword, or of a vector of them.
Int keepBits(Int dwords, Int bits);
/// The dwords of a little-endian bit stream of fields, each below 2^`bits`.
Int packFields(Int fields, int bits);
/// The first `count` fields of such a stream, as a vector of i32.
Int unpackFields(Int dwords, int bits, int64_t count);

} // namespace rocq

#endif // ROCQ_DIALECT_TILE_UTILS_INT_H
