//===- Operand.h - Registers and constants ----------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_LIB_EMULATOR_DECODE_OPERAND_H
#define ROCQ_LIB_EMULATOR_DECODE_OPERAND_H

#include "llvm/ADT/StringRef.h"

#include <cstdint>
#include <optional>
#include <string>

namespace rocq::emulator {

struct Minifloat;

/// Registers are numbered in one space: the scalar ones as the ISA encodes
/// them, SCC, and the vector ones. The accumulation registers are other names
/// for the vector ones from the descriptor's `accum_offset` on.
namespace reg {
constexpr unsigned vcc = 106, ttmp = 108, m0 = 124, exec = 126, scc = 128;
constexpr unsigned firstVector = 160, longestTuple = 32;
/// Leaves room for a tuple to start at the last register.
constexpr unsigned end = firstVector + 512 + longestTuple;
} // namespace reg

/// Where LDS and scratch memory appear among flat addresses.
constexpr uint64_t ldsAperture = uint64_t(1) << 48;
constexpr uint64_t scratchAperture = uint64_t(2) << 48;

/// Each aperture spans 4 GiB.
constexpr uint64_t apertureOf(uint64_t address) { return address >> 32 << 32; }

struct Operand {
  enum Kind : uint8_t {
    /// `off`.
    Absent,
    Register,
    /// `value` holds the bits.
    Integer,
    /// An inline constant, whose bits depend on the type that reads it.
    /// `value` holds it as a double.
    Float
  };

  Kind kind = Absent;
  bool isRead = true;
  bool isWritten = false;
  bool negate = false;
  bool absolute = false;
  bool signExtend = false;
  /// The part of the register that is meant, in bits.
  uint8_t shift = 0;
  uint8_t width = 32;
  /// The wait states that CDNA needs after a vector instruction wrote it.
  uint8_t valuWait = 0;
  uint16_t first = 0;
  uint16_t count = 0;
  /// For accumulation registers, the number of a0.
  uint16_t accumulatorBase = 0;
  uint64_t value = 0;

  static Operand registers(unsigned first, unsigned count = 1) {
    return {
        .kind = Register, .first = uint16_t(first), .count = uint16_t(count)};
  }
  static Operand integer(uint64_t value) {
    return {.kind = Integer, .value = value};
  }

  /// From its printed form, such as "-|v[2:3]|".
  static std::optional<Operand> parse(llvm::StringRef token);

  bool isVector() const { return first >= reg::firstVector; }
  bool isScalar() const { return kind == Register && !isVector(); }
  bool isAccumulator() const { return accumulatorBase != 0; }
  unsigned end() const { return first + count; }
  /// One of its registers as the instruction spells it, such as "v12" or "m0".
  std::string name(unsigned reg) const;

  /// If it is in the accumulation registers, makes those start at `base`.
  void placeAccumulators(unsigned base) {
    if (!isAccumulator())
      return;
    first += base - accumulatorBase;
    accumulatorBase = base;
  }

  void select(unsigned index, unsigned bits) {
    shift = index * bits;
    width = bits;
  }
  /// Applies an SDWA selector such as "BYTE_1", if there is one.
  void select(std::optional<llvm::StringRef> selector);
  Operand &written() {
    isWritten = true;
    isRead = false;
    return *this;
  }
  Operand &updated() {
    isWritten = isRead = true;
    return *this;
  }
  /// Turns an inline float into the bits of an f32, or an f64 if `wide`.
  void resolve(bool wide = false);
  /// Turns an inline float into the bits of a 16-bit float.
  void resolve(const Minifloat &format);
};

} // namespace rocq::emulator

#endif // ROCQ_LIB_EMULATOR_DECODE_OPERAND_H
