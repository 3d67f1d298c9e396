//===- Minifloat.h - Floats of 16 bits and fewer ----------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_LIB_EMULATOR_INSTRUCTIONS_MINIFLOAT_H
#define ROCQ_LIB_EMULATOR_INSTRUCTIONS_MINIFLOAT_H

#include "Emulator/Machine/Lanes.h"

#include "llvm/ADT/StringRef.h"

#include <algorithm>
#include <optional>

namespace rocq::emulator {

struct Chip;

/// A narrow float, as the ISA manuals define it. The functions are free of
/// branches on the value, so that loops over lanes vectorize.
struct Minifloat {
  enum Specials : uint8_t {
    /// Every code is a number.
    None,
    /// The largest magnitude is NaN; there is no infinity.
    LastIsNan,
    /// The code of negative zero is NaN; there is no infinity.
    NegativeZeroIsNan,
    Ieee
  };

  unsigned exponentBits;
  unsigned mantissaBits;
  unsigned bias;
  Specials specials;

  bool operator==(const Minifloat &) const = default;
  constexpr unsigned bits() const { return 1 + exponentBits + mantissaBits; }
  constexpr uint32_t signBit() const { return 1u << (bits() - 1); }

  constexpr uint32_t largestCode() const {
    return signBit() - 1 -
           (specials == Ieee ? 1u << mantissaBits : specials == LastIsNan);
  }

  /// `code` must have no bits above the sign.
  [[gnu::always_inline]] float decode(uint32_t code) const {
    uint32_t magnitude = code & (signBit() - 1);
    uint32_t shifted = magnitude << (23 - mantissaBits);
    uint32_t result = shifted + ((127 - bias) << 23);
    if (exponentBits < 8) {
      float step = asFloat((128 - bias - mantissaBits) << 23);
      uint32_t subnormal = asBits(float(int32_t(magnitude)) * step);
      result = magnitude >> mantissaBits ? result : subnormal;
    }
    result = magnitude > largestCode() ? shifted | 0x7F800000 : result;
    if (specials == NegativeZeroIsNan)
      result = code == signBit() ? 0x7FC00000 : result;
    return asFloat(result | (code & signBit()) << (32 - bits()));
  }

  /// The code of |value|, rounded to nearest even as if the exponent had no
  /// upper limit.
  [[gnu::always_inline]] uint32_t roundMagnitude(float value) const {
    uint32_t magnitude = asBits(value) & 0x7FFFFFFF;
    unsigned dropped = 23 - mantissaBits;
    uint32_t rebiased = magnitude - ((127 - bias) << 23);
    uint32_t normal =
        (rebiased + (1u << (dropped - 1)) - 1 + (rebiased >> dropped & 1)) >>
        dropped;
    if (exponentBits == 8)
      return normal;
    // Adding a number whose last bit is one subnormal step does the rounding.
    uint32_t anchor = (128 - bias + dropped) << 23;
    uint32_t subnormal = asBits(asFloat(magnitude) + asFloat(anchor)) - anchor;
    return magnitude < (128 - bias) << 23 ? subnormal : normal;
  }

  /// What is too large becomes the largest number if `saturate` is set or the
  /// format has nothing else, and otherwise infinity or NaN.
  [[gnu::always_inline]] uint32_t encode(float value, bool saturate) const {
    uint32_t limit = largestCode() + (!saturate && specials != None);
    uint32_t code = std::min(roundMagnitude(value), limit);
    uint32_t sign = asBits(value) >> (32 - bits()) & signBit();
    bool isNan = (asBits(value) & 0x7FFFFFFF) > 0x7F800000;
    if (specials == NegativeZeroIsNan)
      return isNan ? signBit() : code == 0 ? 0 : code | sign;
    uint32_t nan = signBit() - 1;
    if (specials == Ieee)
      nan = (largestCode() + 1) | 1u << (mantissaBits - 1) |
            (asBits(value) & 0x7FFFFF) >> (23 - mantissaBits);
    return (isNan ? nan : code) | sign;
  }

  /// The format that a mnemonic calls `name` on `chip`.
  static std::optional<Minifloat> named(llvm::StringRef name, const Chip &chip);
};

inline constexpr Minifloat half = {5, 10, 15, Minifloat::Ieee};
inline constexpr Minifloat bfloat = {8, 7, 127, Minifloat::Ieee};
inline constexpr Minifloat fp8 = {4, 3, 7, Minifloat::LastIsNan};
inline constexpr Minifloat bf8 = {5, 2, 15, Minifloat::Ieee};
inline constexpr Minifloat fp8Fnuz = {4, 3, 8, Minifloat::NegativeZeroIsNan};
inline constexpr Minifloat bf8Fnuz = {5, 2, 16, Minifloat::NegativeZeroIsNan};
inline constexpr Minifloat fp6 = {2, 3, 1, Minifloat::None};
inline constexpr Minifloat bf6 = {3, 2, 3, Minifloat::None};
inline constexpr Minifloat fp4 = {2, 1, 1, Minifloat::None};

/// Rounds to odd, so that rounding the result to a narrower format gives what
/// rounding `value` directly would.
inline float roundToOdd(double value) {
  float nearest = float(value);
  uint32_t bits = asBits(nearest);
  bool isInexact = double(nearest) < value || double(nearest) > value;
  bool overshot = (double(nearest) > value) == (value > 0);
  return asFloat(isInexact ? (bits - overshot) | 1 : bits);
}

/// Field `index`, of `width` bits, of the bit string that each lane holds in
/// consecutive registers.
void extractField(const Row *registers, unsigned index, unsigned width,
                  unsigned lanes, Row &field);
/// The first `count` fields of such strings, as f32 bits.
void decodeFields(const Row *registers, Minifloat format, unsigned count,
                  unsigned lanes, Row *values);
/// Replace codes by f32 bits, and f32 bits by codes.
void decodeLanes(Minifloat format, unsigned lanes, Row &row);
void encodeLanes(Minifloat format, bool saturate, unsigned lanes, Row &row);

} // namespace rocq::emulator

#endif // ROCQ_LIB_EMULATOR_INSTRUCTIONS_MINIFLOAT_H
