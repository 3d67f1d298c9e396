//===- IntegerOperations.cpp - Integer arithmetic in one lane -------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Emulator/Instructions/OperationTable.h"

#include "llvm/Support/MathExtras.h"

using namespace llvm;

namespace rocq::emulator::operations {

static u32 permuteBytes(u32 high, u32 low, u32 selectors) {
  auto pick = [&](unsigned shift) -> u32 {
    u32 selector = selectors >> shift & 0xFF;
    u32 byte = (selector & 4 ? high : low) >> 8 * (selector & 3);
    u32 sign = -((selector & 2 ? high : low) >> (selector & 1 ? 31 : 15) & 1);
    u32 result = selector < 8     ? byte
                 : selector < 12  ? sign
                 : selector == 12 ? 0
                                  : ~0u;
    return (result & 0xFF) << shift;
  };
  return pick(0) | pick(8) | pick(16) | pick(24);
}

static u32 lookUpBits(u32 a, u32 b, u32 c, u32 table) {
  u32 result = 0;
#pragma unroll
  for (unsigned row = 0; row < 8; ++row)
    result |= -(table >> row & 1) & (row & 4 ? a : ~a) & (row & 2 ? b : ~b) &
              (row & 1 ? c : ~c);
  return result;
}

static void addBitOperations(Table &t) {
  t.add("not", [](u32 a) { return ~a; });
  t.add("and", [](u32 a, u32 b) { return a & b; });
  t.add("or", [](u32 a, u32 b) { return a | b; });
  t.add("xor", [](u32 a, u32 b) { return a ^ b; });
  t.add("xnor", [](u32 a, u32 b) { return ~(a ^ b); });
  t.add("or3", [](u32 a, u32 b, u32 c) { return a | b | c; });
  t.add("xor3", [](u32 a, u32 b, u32 c) { return a ^ b ^ c; });
  t.add("and_or", [](u32 a, u32 b, u32 c) { return (a & b) | c; });
  t.add("bitop3", [](u32 a, u32 b, u32 c, Context x) {
    return lookUpBits(a, b, c, x.immediate);
  });
  t.add("cndmask", [](u32 a, u32 b, bool takesB) { return takesB ? b : a; });
  t.add("bfi", [](u32 mask, u32 a, u32 b) { return (mask & a) | (~mask & b); });
  t.add("bfm", [](u32 width, u32 n) {
    return ((1u << (width & 31)) - 1) << (n & 31);
  });
  t.add("perm", [](u32 a, u32 b, u32 c) { return permuteBytes(a, b, c); });
  t.add("alignbit", [](u32 a, u32 b, u32 n) {
    return b >> (n & 31) | a << 1 << (~n & 31);
  });
  t.add("alignbyte", [](u32 a, u32 b, u32 n) {
    return u32((u64(a) << 32 | b) >> 8 * (n & 3));
  });
  t.add("lshl_or", [](u32 a, u32 n, u32 c) { return a << (n & 31) | c; });
  t.add("lshl_add", [](u32 a, u32 n, u32 c) { return (a << (n & 31)) + c; });
  t.add("add_lshl", [](u32 a, u32 b, u32 n) { return (a + b) << (n & 31); });
  t.add("add3", [](u32 a, u32 b, u32 c) { return a + b + c; });
  t.add("xad", [](u32 a, u32 b, u32 c) { return (a ^ b) + c; });
  t.addRare("sad",
            [](u32 a, u32 b, u32 c) { return AbsoluteDifference(a, b) + c; });
  t.addRare("bfrev", [](u32 a) { return reverseBits(a); });
  t.addRare("prng", [](u32 a) { return nextRandom(a); });
  t.addRare("bcnt_u32", [](u32 a, u32 b) { return std::popcount(a) + b; });
  t.add("mbcnt_lo_u32", [](u32 a, u32 b, Context c) {
    return std::popcount(a & u32(lowBits(c.lane))) + b;
  });
  t.add("mbcnt_hi_u32", [](u32 a, u32 b, Context c) {
    return std::popcount(a & u32(lowBits(c.lane) >> 32)) + b;
  });
  t.addRare("ffbh", [](u32 a) { return a ? std::countl_zero(a) : -1; });
  t.addRare("ffbl", [](u32 a) { return a ? std::countr_zero(a) : -1; });
  t.alias("clz_i32", "ffbh");
  t.alias("ctz_i32", "ffbl");
  t.addWithFlag(
      "add_co", [](u32 a, u32 b) { return a + b; },
      [](u32 a, u32 b) { return a + b < a; });
  t.addWithFlag(
      "sub_co", [](u32 a, u32 b) { return a - b; },
      [](u32 a, u32 b) { return b > a; });
  t.addWithFlag(
      "subrev_co", [](u32 a, u32 b) { return b - a; },
      [](u32 a, u32 b) { return a > b; });
  t.addWithFlag(
      "addc_co", [](u32 a, u32 b, bool c) { return a + b + c; },
      [](u32 a, u32 b, bool c) { return c ? a + b + 1 <= a : a + b < a; });
  t.addWithFlag(
      "subb_co", [](u32 a, u32 b, bool c) { return a - b - c; },
      [](u32 a, u32 b, bool c) { return c ? b >= a : b > a; });
  t.addWithFlag(
      "subbrev_co", [](u32 a, u32 b, bool c) { return b - a - c; },
      [](u32 a, u32 b, bool c) { return c ? a >= b : a > b; });
}

/// A lookup with `clamp` tries the name with "exact_" first.
template <typename T>
Table integerOperations() {
  Table t;
  t.add("cmp",
        [](T a, T b, Context c) { return satisfies(a, b, c.immediate); });
  t.add("lshlrev",
        [](u32 n, T a) { return T(a << (n & (8 * sizeof(T) - 1))); });
  t.add("lshrrev",
        [](u32 n, T a) { return T(a >> (n & (8 * sizeof(T) - 1))); });
  t.alias("ashrrev", "lshrrev");
  t.add("mov", [](T a) { return a; });
  if constexpr (sizeof(T) == 4) {
    constexpr Type type = typeOf<T>();
    t.add("add", [](T a, T b) { return a + b; });
    t.add("sub", [](T a, T b) { return a - b; });
    t.add("subrev", [](T a, T b) { return b - a; });
    t.add("mul_lo", [](T a, T b) { return a * b; });
    t.add("mul_hi", [](T a, T b) { return T(i64(a) * i64(b) >> 32); });
    t.add("mad", [](T a, T b, T c) { return a * b + c; });
    t.addRare("exact_add", [](T a, T b) { return i64(a) + b; },
              {type, type, type});
    t.addRare("exact_sub", [](T a, T b) { return i64(a) - b; },
              {type, type, type});
    t.addRare("exact_subrev", [](T a, T b) { return i64(b) - a; },
              {type, type, type});
    t.addRare("exact_mad", [](T a, T b, T c) { return i64(a) * b + c; },
              {type, type, type, type});
    t.add("min", [](T a, T b) { return std::min(a, b); });
    t.add("max", [](T a, T b) { return std::max(a, b); });
    t.add("min3", [](T a, T b, T c) { return std::min(std::min(a, b), c); });
    t.add("max3", [](T a, T b, T c) { return std::max(std::max(a, b), c); });
    t.add("minmax", [](T a, T b, T c) { return std::max(std::min(a, b), c); });
    t.add("maxmin", [](T a, T b, T c) { return std::min(std::max(a, b), c); });
    t.add("med3", [](T a, T b, T c) {
      return std::max(std::min(a, b), std::min(std::max(a, b), c));
    });
    t.add("bfe", [](T a, u32 offset, u32 width) {
      u32 unused = -width & 31;
      return unused ? T(a >> (offset & 31) << unused) >> unused : T(0);
    });
  }
  if constexpr (std::is_same_v<T, u32>)
    addBitOperations(t);
  return t;
}

template Table integerOperations<i32>();
template Table integerOperations<u32>();
template Table integerOperations<i64>();
template Table integerOperations<u64>();

void addIrregularIntegers(Table &t) {
  t.add("lshlrev_b16", [](u32 n, u32 a) { return a << (n & 15); },
        {U16, U16, U16});
  t.add("lshrrev_b16", [](u32 n, i32 a) { return a >> (n & 15); },
        {U16, U16, U16});
  t.alias("ashrrev_i16", "lshrrev_b16", {I16, U16, I16});
  t.add("lshl_add_u64", [](u64 a, u32 n, u64 c) { return (a << (n & 7)) + c; });
  t.addRare("ffbh_i32", [](i32 a) {
    u32 bits = a < 0 ? ~a : a;
    return bits ? std::countl_zero(bits) : -1;
  });
  t.alias("cls_i32", "ffbh_i32");
  t.addRare("sad_u8", [](u32 a, u32 b, u32 sum) {
    for (unsigned shift = 0; shift < 32; shift += 8)
      sum += AbsoluteDifference(a >> shift & 0xFF, b >> shift & 0xFF);
    return sum;
  });
  t.addRare("sad_u16", [](u32 a, u32 b, u32 sum) {
    return sum + AbsoluteDifference(a >> 16, b >> 16) +
           AbsoluteDifference(a & 0xFFFF, b & 0xFFFF);
  });
  t.addRare("lerp_u8", [](u32 a, u32 b, u32 roundsUp) {
    return (a & b) + ((a ^ b) >> 1 & 0x7F7F7F7F) +
           ((a ^ b) & roundsUp & 0x01010101);
  });
}

} // namespace rocq::emulator::operations
