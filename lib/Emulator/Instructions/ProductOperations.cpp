//===- ProductOperations.cpp - Dot products and widening products ---------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Emulator/Instructions/Minifloat.h"
#include "Emulator/Instructions/OperationTable.h"

using namespace llvm;

namespace rocq::emulator::operations {

/// Bit i of `signs` says whether source i is signed.
template <unsigned Bits>
static i64 dotIntegers(u32 a, u32 b, u32 signs) {
  i64 sum = 0;
#pragma unroll
  for (unsigned shift = 0; shift < 32; shift += Bits) {
    auto element = [&](u32 word, bool isSigned) -> i64 {
      return isSigned ? i64(i32(word << shift) >> (32 - Bits))
                      : word << shift >> (32 - Bits);
    };
    sum += element(a, signs & 1) * element(b, signs & 2);
  }
  return sum;
}

template <const Minifloat &A, const Minifloat &B>
[[gnu::always_inline]] static double dotFloats(u32 a, u32 b, double sum) {
#pragma unroll
  for (unsigned shift = 0; shift < 32; shift += A.bits())
    sum += double(A.decode(a >> shift & lowBits(A.bits()))) *
           B.decode(b >> shift & lowBits(A.bits()));
  return sum;
}

template <unsigned Bits>
static void addIntegerDots(Table &t, const std::string &stem,
                           const std::string &bits) {
  t.add(stem + "_u32_u" + bits,
        [](u32 a, u32 b, u32 c) { return dotIntegers<Bits>(a, b, 0) + c; },
        {U32, U32, U32, U32});
  std::string mixed = stem + "_i32_iu" + bits, plain = stem + "_i32_i" + bits;
  t.add(mixed,
        [](u32 a, u32 b, i32 c, Context x) {
          return dotIntegers<Bits>(a, b, x.immediate) + c;
        },
        {I32, U32, U32, I32});
  t.alias(plain, mixed);
  t[plain].immediate = 3;
}

void addProducts(Table &t) {
  static constexpr auto u24 = [](u32 a) { return a & 0xFFFFFF; };
  static constexpr auto i24 = [](i32 a) { return a << 8 >> 8; };
  t.add("mul_u32_u24", [](u32 a, u32 b) { return u24(a) * u24(b); });
  t.add("mul_i32_i24", [](i32 a, i32 b) { return i24(a) * i24(b); });
  t.add("mad_u32_u24", [](u32 a, u32 b, u32 c) { return u24(a) * u24(b) + c; });
  t.add("mad_i32_i24", [](i32 a, i32 b, i32 c) { return i24(a) * i24(b) + c; });
  t.addRare("mul_hi_u32_u24",
            [](u32 a, u32 b) { return u32(u64(u24(a)) * u24(b) >> 32); });
  t.addRare("mul_hi_i32_i24",
            [](i32 a, i32 b) { return i32(i64(i24(a)) * i24(b) >> 32); });
  t.add("mad_u32_u16", [](u32 a, u32 b, u32 c) { return a * b + c; },
        {U32, U16, U16, U32});
  t.alias("mad_i32_i16", "mad_u32_u16", {I32, I16, I16, I32});
  t.addWithFlag(
      "mad_u64_u32", [](u32 a, u32 b, u64 c) { return u64(a) * b + c; },
      [](u32 a, u32 b, u64 c) { return u64(a) * b + c < c; });
  // The flag is the sign of the 65-bit sum.
  t.addWithFlag(
      "mad_i64_i32", [](i32 a, i32 b, i64 c) { return i64(a) * b + c; },
      [](i32 a, i32 b, i64 c) { return c < -(i64(a) * b); });

  addIntegerDots<16>(t, "dot2", "16");
  addIntegerDots<8>(t, "dot4", "8");
  addIntegerDots<4>(t, "dot8", "4");
  t.add("dot2_f32_f16",
        [](u32 a, u32 b, float c) {
          return float(dotFloats<half, half>(a, b, c));
        },
        {F32, F16Pair, F16Pair, F32});
  t.add("dot2_f32_bf16",
        [](u32 a, u32 b, float c) {
          return float(dotFloats<bfloat, bfloat>(a, b, c));
        },
        {F32, BF16Pair, BF16Pair, F32});
  t.alias("dot2_f16_f16", "dot2_f32_f16", {F16, F16Pair, F16Pair, F16});
  // Hardware truncates this one (triton-lang/triton#11227).
  t.add("dot2_bf16_bf16",
        [](u32 a, u32 b, float c) {
          return asFloat(asBits(dotFloats<bfloat, bfloat>(a, b, c)) &
                         0xFFFF0000);
        },
        {BF16, BF16Pair, BF16Pair, BF16});
  t.addRare("dot4_f32_fp8_fp8", [](u32 a, u32 b, float c) {
    return float(dotFloats<fp8, fp8>(a, b, c));
  });
  t.addRare("dot4_f32_fp8_bf8", [](u32 a, u32 b, float c) {
    return float(dotFloats<fp8, bf8>(a, b, c));
  });
  t.addRare("dot4_f32_bf8_fp8", [](u32 a, u32 b, float c) {
    return float(dotFloats<bf8, fp8>(a, b, c));
  });
  t.addRare("dot4_f32_bf8_bf8", [](u32 a, u32 b, float c) {
    return float(dotFloats<bf8, bf8>(a, b, c));
  });
}

} // namespace rocq::emulator::operations
