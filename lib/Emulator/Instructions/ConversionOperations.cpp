//===- ConversionOperations.cpp - Conversions in one lane -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Emulator/Instructions/Minifloat.h"
#include "Emulator/Instructions/OperationTable.h"

#include <cmath>

using namespace llvm;

namespace rocq::emulator::operations {

/// Truncates and saturates. NaN gives 0.
template <typename To, typename From>
static auto toInteger(From x) {
  using Result = std::conditional_t<std::is_signed_v<To>, i32, u32>;
  if (x >= From(Limits<To>::max()))
    return Result(Limits<To>::max());
  if (x <= From(Limits<To>::min()))
    return Result(Limits<To>::min());
  return std::isnan(x) ? Result(0) : Result(x);
}

template <typename To, typename From>
static u32 saturated(From x) {
  return std::make_unsigned_t<To>(
      std::clamp<i64>(x, Limits<To>::min(), Limits<To>::max()));
}

template <typename To>
static u32 normalized(float x) {
  float lowest = std::is_signed_v<To> ? -1 : 0;
  return uint16_t(toInteger<To>(
      std::rint(std::clamp(x, lowest, 1.0f) * double(Limits<To>::max()))));
}

static u32 halfTowardZero(float x) {
  u32 code = half.encode(x, /*saturate=*/false);
  return code - (std::abs(half.decode(code)) > std::abs(x));
}

void addConversions(Table &t) {
  t.add("cvt_f32_f16", [](float a) { return std::isnan(a) ? quieted(a) : a; },
        {F32, F16});
  t.alias("cvt_f16_f32", "cvt_f32_f16", {F16, F32});
  t.add("cvt_f32_bf16", [](u32 a) { return a; }, {U32, BF16});
  t.alias("cvt_i32_i16", "cvt_f32_bf16", {I32, I16});
  t.alias("cvt_u32_u16", "cvt_f32_bf16", {U32, U16});
  t.add("cvt_f32_i32", [](i32 a) { return float(a); });
  t.add("cvt_f32_u32", [](u32 a) { return float(a); });
  t.alias("cvt_f16_i16", "cvt_f32_i32", {F16, I16});
  t.alias("cvt_f16_u16", "cvt_f32_i32", {F16, U16});
  t.add("cvt_f32_ubyte0", [](i32 a) { return float(a & 0xFF); });
  t.add("cvt_f32_ubyte1", [](i32 a) { return float(a >> 8 & 0xFF); });
  t.add("cvt_f32_ubyte2", [](i32 a) { return float(a >> 16 & 0xFF); });
  t.add("cvt_f32_ubyte3", [](i32 a) { return float(a >> 24 & 0xFF); });
  t.add("cvt_off_f32_i4", [](i32 a) { return float(a << 28 >> 28) / 16; });
  t.add("cvt_i32_f32", [](float a) { return toInteger<i32>(a); });
  t.add("cvt_u32_f32", [](float a) { return toInteger<u32>(a); });
  t.addRare("cvt_i16_f16", [](float a) { return toInteger<int16_t>(a); },
            {I16, F16});
  t.addRare("cvt_u16_f16", [](float a) { return toInteger<uint16_t>(a); },
            {U16, F16});
  t.addRare("cvt_flr_i32_f32",
            [](float a) { return toInteger<i32>(std::floor(a)); });
  t.addRare("cvt_rpi_i32_f32",
            [](float a) { return toInteger<i32>(std::floor(a + 0.5)); });
  t.alias("cvt_floor_i32_f32", "cvt_flr_i32_f32");
  t.alias("cvt_nearest_i32_f32", "cvt_rpi_i32_f32");
  t.addRare("cvt_f64_f32", [](float a) { return double(a); });
  t.addRare("cvt_f32_f64", [](double a) { return float(a); });
  t.addRare("cvt_f64_i32", [](i32 a) { return double(a); });
  t.addRare("cvt_f64_u32", [](u32 a) { return double(a); });
  t.addRare("cvt_i32_f64", [](double a) { return toInteger<i32>(a); });
  t.addRare("cvt_u32_f64", [](double a) { return toInteger<u32>(a); });

  t.add("pack_b32_f16", [](u32 a, u32 b) { return (a & 0xFFFF) | b << 16; },
        {U32, RawF16, RawF16});
  t.add("cvt_pkrtz_f16_f32", [](float a, float b) {
    return halfTowardZero(a) | halfTowardZero(b) << 16;
  });
  t.addRare("cvt_pk_u8_f32", [](float a, u32 byte, u32 old) {
    unsigned shift = 8 * (byte & 3);
    return (old & ~(0xFFu << shift)) | toInteger<uint8_t>(std::rint(a))
                                           << shift;
  });
  t.addRare("cvt_pk_i16_i32", [](i32 a, i32 b) {
    return saturated<int16_t>(a) | saturated<int16_t>(b) << 16;
  });
  t.addRare("cvt_pk_u16_u32", [](u32 a, u32 b) {
    return saturated<uint16_t>(a) | saturated<uint16_t>(b) << 16;
  });
  t.addRare("cvt_pk_i16_f32", [](float a, float b) {
    return (toInteger<int16_t>(a) & 0xFFFF) | toInteger<int16_t>(b) << 16;
  });
  t.addRare("cvt_pk_u16_f32", [](float a, float b) {
    return toInteger<uint16_t>(a) | toInteger<uint16_t>(b) << 16;
  });
  t.addRare("cvt_pknorm_i16_f32", [](float a, float b) {
    return normalized<int16_t>(a) | normalized<int16_t>(b) << 16;
  });
  t.addRare("cvt_pknorm_u16_f32", [](float a, float b) {
    return normalized<uint16_t>(a) | normalized<uint16_t>(b) << 16;
  });
  t.alias("cvt_pknorm_i16_f16", "cvt_pknorm_i16_f32", {U32, F16, F16});
  t.alias("cvt_pknorm_u16_f16", "cvt_pknorm_u16_f32", {U32, F16, F16});
  t.addRare("sat_pk_u8_i16",
            [](i32 a) {
              return saturated<uint8_t>(int16_t(a)) |
                     saturated<uint8_t>(a >> 16) << 8;
            },
            {U16, I32});
  t.addRare("ashr_pk_i8_i32",
            [](i32 a, i32 b, u32 n) {
              return saturated<int8_t>(a >> (n & 31)) |
                     saturated<int8_t>(b >> (n & 31)) << 8;
            },
            {U16, I32, I32, U32});
  t.addRare("ashr_pk_u8_i32",
            [](i32 a, i32 b, u32 n) {
              return saturated<uint8_t>(a >> (n & 31)) |
                     saturated<uint8_t>(b >> (n & 31)) << 8;
            },
            {U16, I32, I32, U32});
}

} // namespace rocq::emulator::operations
