//===- Codes.cpp - Single elements, and rows of them ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Numerics/Codes.h"

#include "llvm/ADT/APFloat.h"
#include "llvm/ADT/bit.h"
#include "llvm/Support/Endian.h"
#include "llvm/Support/MathExtras.h"

#include <algorithm>
#include <cmath>
#include <mutex>

using namespace rocq;
using namespace rocq::numerics;
using llvm::APFloat;
using llvm::bit_cast;

static float decode(Element element, unsigned code) {
  const ElementInfo &info = getInfo(element);
  int bits = info.bits;
  if (!info.table.empty())
    return info.table[code];
  if (info.coding == Coding::Unsigned)
    return static_cast<float>(code);
  if (info.coding == Coding::Signed)
    return std::ldexp(static_cast<float>(llvm::SignExtend32(code, bits)),
                      -info.mantissaBits);
  auto asFloat = [&](const llvm::fltSemantics &semantics) {
    return APFloat(semantics, llvm::APInt(bits, code)).convertToFloat();
  };
  switch (element) {
  case Element::E2M1:
    return asFloat(APFloat::Float4E2M1FN());
  case Element::E2M3:
    return asFloat(APFloat::Float6E2M3FN());
  case Element::E3M2:
    return asFloat(APFloat::Float6E3M2FN());
  case Element::E4M3:
    return asFloat(APFloat::Float8E4M3FN());
  case Element::E5M2:
    return asFloat(APFloat::Float8E5M2());
  case Element::E4M3FNUZ:
    return asFloat(APFloat::Float8E4M3FNUZ());
  case Element::F16:
    return asFloat(APFloat::IEEEhalf());
  default:
    return bit_cast<float>(code << 16);
  }
}

llvm::ArrayRef<float> numerics::getValues(Element element) {
  struct Table {
    std::once_flag filled;
    std::vector<float> values;
  };
  static Table tables[static_cast<int>(Element::Last) + 1];
  Table &table = tables[static_cast<int>(element)];
  std::call_once(table.filled, [&] {
    for (unsigned code = 0; code < 1U << getInfo(element).bits; ++code)
      table.values.push_back(decode(element, code));
  });
  return table.values;
}

// Both encoders are free of branches, so that their loops vectorize.

static void encodeFloats(Element element, llvm::ArrayRef<float> values,
                         float multiplier, Code *codes) {
  const ElementInfo &info = getInfo(element);
  const int dropped = 23 - info.mantissaBits;
  const int signShift = info.bits - 1;
  const int32_t rebias = (127 - info.bias) << 23;
  const int32_t leastNormal = rebias + (1 << 23);
  // Adding this leaves a subnormal's rounded code in the low bits of the sum.
  const int32_t aligner = leastNormal + (dropped << 23);
  const int32_t largest = bit_cast<int32_t>(static_cast<float>(info.largest));
  // One step past the largest value of an IEEE type is its infinity.
  const int32_t limit = info.bits == 16 ? largest + (1 << dropped) : largest;
  const int32_t quietBit = 1 << (info.mantissaBits - 1);
  const int32_t leastSigned = element == Element::E4M3FNUZ ? 1 : 0;

  for (size_t i = 0; i < values.size(); ++i) {
    auto bits = bit_cast<int32_t>(values[i] * multiplier);
    int32_t magnitude = std::min(bits & 0x7FFFFFFF, limit);
    int32_t half = (1 << (dropped - 1)) - 1 + ((magnitude >> dropped) & 1);
    int32_t normal = (magnitude - rebias + half) >> dropped;
    int32_t subnormal = bit_cast<int32_t>(bit_cast<float>(magnitude) +
                                          bit_cast<float>(aligner)) -
                        aligner;
    int32_t code = magnitude < leastNormal ? subnormal : normal;
    code |= (bits & 0x7FFFFFFF) > 0x7F800000 ? quietBit : 0;
    int32_t isNegative = (bits < 0) & (code >= leastSigned);
    codes[i] = static_cast<Code>(code | isNegative << signShift);
  }
}

static void encodeIntegers(Element element, llvm::ArrayRef<float> values,
                           float multiplier, int zeroPoint, Code *codes) {
  const int mask = (1 << getInfo(element).bits) - 1;
  const float steps = element == Element::MxInt8 ? 64 : 1;
  const int offset = element == Element::Ternary ? 1 : zeroPoint;
  const bool isUnsigned = element == Element::UInt4;
  const auto most = static_cast<float>(isUnsigned ? mask - offset : mask / 2);
  const float least = isUnsigned ? static_cast<float>(-offset) : -most;
  // Adding this leaves the nearest integer in the low bits of the sum.
  constexpr float aligner = 0x1.8p23F;

  for (size_t i = 0; i < values.size(); ++i) {
    float value = std::clamp(values[i] * multiplier * steps, least, most);
    codes[i] =
        static_cast<Code>((bit_cast<int32_t>(value + aligner) + offset) & mask);
  }
}

void numerics::encode(Element element, llvm::ArrayRef<float> values,
                      float multiplier, int zeroPoint, Code *codes) {
  if (getInfo(element).isFloat())
    encodeFloats(element, values, multiplier, codes);
  else
    encodeIntegers(element, values, multiplier, zeroPoint, codes);
}

Code numerics::encode(Element element, float value) {
  Code code = 0;
  encode(element, value, /*multiplier=*/1, /*zeroPoint=*/0, &code);
  return code;
}

/// Calls `body` with the width as a constant, which unrolls its loops.
template <typename Body>
static void withNarrowWidth(int bits, Body body) {
  switch (bits) {
  case 1:
    return body(std::integral_constant<int, 1>());
  case 2:
    return body(std::integral_constant<int, 2>());
  case 3:
    return body(std::integral_constant<int, 3>());
  case 4:
    return body(std::integral_constant<int, 4>());
  case 5:
    return body(std::integral_constant<int, 5>());
  case 6:
    return body(std::integral_constant<int, 6>());
  default:
    return body(std::integral_constant<int, 8>());
  }
}

// Eight codes of a narrow width fill as many bytes as one has bits.

void numerics::pack(llvm::ArrayRef<Code> codes, int bits, uint8_t *bytes) {
  if (bits == 16) {
    for (size_t i = 0; i < codes.size(); ++i)
      llvm::support::endian::write16le(bytes + 2 * i, codes[i]);
    return;
  }
  withNarrowWidth(bits, [&](auto width) {
    auto packRun = [&](size_t first, size_t count) {
      uint64_t word = 0;
      for (size_t i = 0; i < count; ++i)
        word |= uint64_t{codes[first + i]} << (i * width);
      for (size_t i = 0; i < (count * width + 7) / 8; ++i)
        *bytes++ = static_cast<uint8_t>(word >> (8 * i));
    };
    size_t first = 0;
    for (; first + 8 <= codes.size(); first += 8)
      packRun(first, 8);
    packRun(first, codes.size() - first);
  });
}

static void unpack(const uint8_t *bytes, int bits,
                   llvm::MutableArrayRef<Code> codes) {
  if (bits == 16) {
    for (size_t i = 0; i < codes.size(); ++i)
      codes[i] = llvm::support::endian::read16le(bytes + 2 * i);
    return;
  }
  withNarrowWidth(bits, [&](auto width) {
    auto unpackRun = [&](size_t first, size_t count) {
      uint64_t word = 0;
      for (size_t i = 0; i < (count * width + 7) / 8; ++i)
        word |= uint64_t{*bytes++} << (8 * i);
      for (size_t i = 0; i < count; ++i)
        codes[first + i] = (word >> (i * width)) & ((1 << width) - 1);
    };
    size_t first = 0;
    for (; first + 8 <= codes.size(); first += 8)
      unpackRun(first, 8);
    unpackRun(first, codes.size() - first);
  });
}

void PieceReader::seek(int64_t row, int64_t firstColumn, int64_t columns) {
  const HostType &type = tensor.type;
  const Format &format = type.format;
  codes.resize(type.isSparse ? getKeptColumns(columns) : columns);
  unpack(tensor.data.data() + getDataOffset(type, row, firstColumn),
         format.getBits(), codes);
  int64_t band = row / type.rows * format.getScaleRows(type.rows);
  if (format.blockRows != Format::whole)
    band += row % type.rows / format.blockRows;
  firstBlock = band * format.getScaleColumns(type.columns);
  if (format.blockColumns != Format::whole)
    firstBlock += firstColumn / format.blockColumns;
  if (format.superColumns != 0)
    firstSuperBlock =
        row * llvm::divideCeilSigned(type.columns, format.superColumns) +
        firstColumn / format.superColumns;
}

static float readNumber(llvm::ArrayRef<uint8_t> part, ScaleType type,
                        int64_t index) {
  using namespace llvm::support::endian;
  const uint8_t *bytes = part.data() + index * getBytes(type);
  switch (type) {
  case ScaleType::None:
    return 1;
  case ScaleType::E8M0:
    if (*bytes == 0xFF)
      return NAN;
    return *bytes == 0 ? 0x1p-127F : bit_cast<float>(uint32_t{*bytes} << 23);
  case ScaleType::E4M3:
    return getValues(Element::E4M3)[*bytes];
  case ScaleType::F16:
    return getValues(Element::F16)[read16le(bytes)];
  case ScaleType::BF16:
    return getValues(Element::BF16)[read16le(bytes)];
  case ScaleType::F32:
    return bit_cast<float>(read32le(bytes));
  case ScaleType::I8:
    return bit_cast<int8_t>(*bytes);
  case ScaleType::U4:
    return static_cast<float>(*bytes & 15);
  }
  llvm_unreachable("covered switch");
}

float PieceReader::getSuper(StoragePart part, int64_t block) const {
  const Format &format = tensor.type.format;
  if (format.superColumns == 0)
    return 1;
  return readNumber(tensor[part], ScaleType::F16,
                    firstSuperBlock +
                        block * format.blockColumns / format.superColumns);
}

float PieceReader::getScale(int64_t block) const {
  return readNumber(tensor.scales, tensor.type.format.scale,
                    firstBlock + block) *
         getSuper(StoragePart::SuperScales, block);
}

float PieceReader::getMinimum(int64_t block) const {
  ScaleType type = tensor.type.format.scale;
  float own = type == ScaleType::U4
                  ? static_cast<float>(tensor.scales[firstBlock + block] >> 4)
                  : readNumber(tensor.minimums, type, firstBlock + block);
  return own * getSuper(StoragePart::SuperMinimums, block);
}
