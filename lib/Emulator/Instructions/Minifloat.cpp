//===- Minifloat.cpp - Floats of 16 bits and fewer ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Emulator/Instructions/Minifloat.h"

#include "Emulator/Machine/Chip.h"

#include "llvm/ADT/StringSwitch.h"

#include <cmath>

namespace rocq::emulator {

std::optional<Minifloat> Minifloat::named(llvm::StringRef name,
                                          const Chip &chip) {
  return llvm::StringSwitch<std::optional<Minifloat>>(name)
      .Case("f16", half)
      .Case("bf16", bfloat)
      .Case("fp8", chip.hasFnuz ? fp8Fnuz : fp8)
      .Case("bf8", chip.hasFnuz ? bf8Fnuz : bf8)
      .Case("fp6", fp6)
      .Case("bf6", bf6)
      .Case("fp4", fp4)
      .Default(std::nullopt);
}

ROCQ_SIMD static void extractSimd(const uint32_t *__restrict low,
                                  const uint32_t *__restrict high,
                                  unsigned shift, unsigned width,
                                  unsigned lanes, uint32_t *__restrict field) {
  uint32_t mask = lowBits(width);
  for (unsigned first = 0; first < lanes; first += 32)
    for (size_t i = first; i < size_t(first) + 32; ++i)
      field[i] = (low[i] >> shift | high[i] << 1 << (31 - shift)) & mask;
}

void extractField(const Row *registers, unsigned index, unsigned width,
                  unsigned lanes, Row &field) {
  unsigned bit = index * width;
  extractSimd(registers[bit / 32].data(),
              registers[(bit + width - 1) / 32].data(), bit % 32, width, lanes,
              field.data());
}

ROCQ_SIMD static void decodeSimd(const Row *registers, Minifloat format,
                                 unsigned count, unsigned lanes, Row *values) {
  auto decodeAll = [&](Minifloat known) __attribute__((always_inline)) {
    unsigned width = known.bits();
    uint32_t mask = lowBits(width);
#pragma clang loop unroll(disable)
    for (unsigned index = 0, bit = 0; index < count; ++index, bit += width) {
      const uint32_t *low = registers[bit / 32].data();
      const uint32_t *high = registers[(bit + width - 1) / 32].data();
      uint32_t *row = values[index].data();
      unsigned shift = bit % 32;
#pragma clang loop vectorize(assume_safety) vectorize_width(16)                \
    interleave(disable) unroll(disable)
      for (size_t i = 0; i < (lanes & -32u); ++i) {
        uint32_t straddling = 32 % width ? high[i] << 1 << (31 - shift) : 0;
        row[i] = asBits(known.decode((low[i] >> shift | straddling) & mask));
      }
    }
  };
  // Constant parameters make the commonest formats faster.
  if (format == half)
    decodeAll(half);
  else if (format == bfloat)
    decodeAll(bfloat);
  else if (format == fp8)
    decodeAll(fp8);
  else if (format == fp4)
    decodeAll(fp4);
  else
    decodeAll(format);
}

void decodeFields(const Row *registers, Minifloat format, unsigned count,
                  unsigned lanes, Row *values) {
  decodeSimd(registers, format, count, lanes, values);
}

void decodeLanes(Minifloat format, unsigned lanes, Row &row) {
  decodeSimd(&row, format, 1, lanes, &row);
}

ROCQ_SIMD static void encodeSimd(Minifloat format, bool saturate,
                                 unsigned lanes, uint32_t *row) {
  auto encodeAll = [&](Minifloat known) __attribute__((always_inline)) {
#pragma clang loop vectorize_width(16) interleave(disable) unroll(disable)
    for (size_t i = 0; i < (lanes & -32u); ++i) {
      float value = asFloat(row[i]);
      // A 16-bit infinity is no overflow.
      row[i] = known.encode(
          value, saturate & (known.bits() < 16 || !std::isinf(value)));
    }
  };
  if (format == half)
    encodeAll(half);
  else if (format == bfloat)
    encodeAll(bfloat);
  else
    encodeAll(format);
}

void encodeLanes(Minifloat format, bool saturate, unsigned lanes, Row &row) {
  encodeSimd(format, saturate, lanes, row.data());
}

} // namespace rocq::emulator
