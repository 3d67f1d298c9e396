//===- Operations.cpp - What vector instructions compute in one lane ------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Emulator/Operations.h"

#include "Emulator/Minifloat.h"

#include "llvm/ADT/StringMap.h"
#include "llvm/Support/MathExtras.h"

#include <cmath>
#include <numbers>

using namespace llvm;

namespace rocq::emulator {
namespace {

using enum Type;
using u32 = uint32_t;
using i32 = int32_t;
using u64 = uint64_t;
using i64 = int64_t;
template <typename T>
using Limits = std::numeric_limits<T>;
template <typename T>
using BitsOf = std::conditional_t<sizeof(T) == 8, u64, u32>;

//===----------------------------------------------------------------------===//
// From a function of one lane to a loop over a wave
//===----------------------------------------------------------------------===//

template <typename T>
constexpr Type typeOf() {
  if (std::is_same_v<T, bool>)
    return Mask;
  if (std::is_floating_point_v<T>)
    return sizeof(T) == 8 ? F64 : F32;
  if (std::is_signed_v<T>)
    return sizeof(T) == 8 ? I64 : I32;
  return sizeof(T) == 8 ? U64 : U32;
}

template <typename T>
[[gnu::always_inline]] inline T fetch(const Sources &in, size_t index,
                                      size_t lane) {
  if constexpr (std::is_same_v<T, Context>)
    return {unsigned(lane), in.context.isIeee, in.context.immediate};
  else if constexpr (std::is_same_v<T, bool>)
    return in.low[index][lane];
  else if constexpr (sizeof(T) == 8)
    return std::bit_cast<T>(in.low[index][lane] | u64(in.high[index][lane])
                                                      << 32);
  else
    return std::bit_cast<T>(in.low[index][lane]);
}

template <typename F, typename Signature = decltype(&F::operator())>
struct Loop;

template <typename F, typename Result, typename... Arguments>
struct Loop<F, Result (F::*)(Arguments...) const> {
  template <size_t... Index>
  [[gnu::always_inline]] static void apply(const Sources &in, size_t lane,
                                           u32 *low, u32 *high,
                                           std::index_sequence<Index...>) {
    Result result = F()(fetch<Arguments>(in, Index, lane)...);
    if constexpr (std::is_same_v<Result, bool>)
      low[lane] = result;
    else
      low[lane] = std::bit_cast<BitsOf<Result>>(result);
    if constexpr (sizeof(Result) == 8)
      high[lane] = std::bit_cast<u64>(result) >> 32;
  }

  static void plain(const Sources &in, u32 *low, u32 *high) {
#pragma clang loop vectorize(disable) unroll(disable)
    for (size_t lane = 0; lane < in.lanes; ++lane)
      apply(in, lane, low, high, std::index_sequence_for<Arguments...>());
  }

  ROCQ_AVX2 static void simd(const Sources &sources, u32 *__restrict low,
                             u32 *__restrict high) {
    Sources in = sources;
#pragma clang loop interleave(disable) unroll(disable)
    for (size_t lane = 0; lane < (in.lanes & -32u); ++lane)
      apply(in, lane, low, high, std::index_sequence_for<Arguments...>());
  }

  template <bool IsHot>
  static Operation::Kernel kernel() {
    if constexpr (IsHot)
      if (hasAvx2())
        return simd;
    return plain;
  }
  static constexpr Type types[] = {typeOf<Result>(), typeOf<Arguments>()...};
  static constexpr size_t arity = (!std::is_same_v<Arguments, Context> + ...);
};

/// Operations by name. Their types are those of the function, unless given.
class Table : public StringMap<Operation> {
public:
  using Types = std::initializer_list<Type>;

  template <bool IsHot = true, typename F>
  Operation &add(StringRef name, F, Types types = {}) {
    return define(name, Loop<F>::template kernel<IsHot>(),
                  ArrayRef(Loop<F>::types, Loop<F>::arity + 1), types);
  }
  /// For what is seldom run, or gains nothing from vector code.
  template <typename F>
  Operation &addRare(StringRef name, F f, Types types = {}) {
    return add<false>(name, f, types);
  }
  template <typename F, typename Flag>
  void addWithFlag(StringRef name, F f, Flag) {
    add(name, f).flag = Loop<Flag>::template kernel<true>();
  }
  void alias(StringRef name, StringRef known, Types types = {}) {
    Operation operation = at(known);
    retype(operation, types);
    (*this)[name] = operation;
  }

private:
  static void retype(Operation &operation, ArrayRef<Type> types) {
    if (types.empty())
      return;
    operation.result = types.front();
    operation.sources.assign(types.drop_front());
  }
  [[gnu::noinline]] Operation &define(StringRef name, Operation::Kernel kernel,
                                      ArrayRef<Type> natural,
                                      ArrayRef<Type> given) {
    Operation &operation = (*this)[name] = {kernel};
    retype(operation, natural);
    retype(operation, given);
    operation.isExact = natural.front() == I64 && bitsOf(operation.result) < 64;
    return operation;
  }
};

//===----------------------------------------------------------------------===//
// Floating point
//===----------------------------------------------------------------------===//

template <typename T>
constexpr BitsOf<T> quietBit = BitsOf<T>(1) << (Limits<T>::digits - 2);

template <typename T>
T quieted(T x) {
  return std::bit_cast<T>(std::bit_cast<BitsOf<T>>(x) | quietBit<T>);
}
template <typename T>
bool isSignalling(T x) {
  return std::isnan(x) && !(std::bit_cast<BitsOf<T>>(x) & quietBit<T>);
}
template <typename T>
int exponentOf(T x) {
  return std::bit_cast<BitsOf<T>>(std::abs(x)) >> (Limits<T>::digits - 1);
}

/// The larger or the smaller, with -0 below +0. NaN loses, unless it signals.
template <bool IsMax, typename T>
[[gnu::always_inline]] inline T extreme(T a, T b, bool isIeee) {
  bool takesA = a == b ? std::signbit(a) != IsMax : (a > b) == IsMax;
  T result = std::isnan(a) ? b : std::isnan(b) || takesA ? a : b;
  result = isIeee && isSignalling(b) ? b : result;
  result = isIeee && isSignalling(a) ? a : result;
  return std::isnan(result) ? quieted(result) : result;
}
template <typename T>
T minNumber(T a, T b, Context c) {
  return extreme<false>(a, b, c.isIeee);
}
template <typename T>
T maxNumber(T a, T b, Context c) {
  return extreme<true>(a, b, c.isIeee);
}

/// The same, but NaN wins.
template <bool IsMax, typename T>
T strictExtreme(T a, T b) {
  return std::isnan(a)   ? quieted(a)
         : std::isnan(b) ? quieted(b)
                         : extreme<IsMax>(a, b, false);
}
template <typename T>
T minimum(T a, T b) {
  return strictExtreme<false>(a, b);
}
template <typename T>
T maximum(T a, T b) {
  return strictExtreme<true>(a, b);
}

/// The bit of `v_cmp_class`.
template <typename T>
unsigned classOf(T x, T smallestNormal) {
  if (std::isnan(x))
    return !isSignalling(x);
  unsigned size = std::isinf(x)                   ? 3
                  : std::abs(x) >= smallestNormal ? 2
                                                  : x != 0;
  return std::signbit(x) ? 5 - size : 6 + size;
}

/// A predicate has a bit each for less, equal, greater and unordered.
template <typename T>
bool satisfies(T a, T b, u32 predicate) {
  return predicate & (a < b ? 1 : a == b ? 2 : a > b ? 4 : 8);
}

/// The steps of a division keep clear of overflow and denormals by scaling
/// with 2 to this power.
template <typename T>
constexpr int divisionScale = sizeof(T) == 8 ? 128 : 64;

/// The result of `v_div_scale`, and whether the quotient needs scaling back.
/// Where the denominator is huge and the quotient tiny, the manuals scale the
/// denominator up, which would overflow; it must go down.
template <typename T>
std::pair<T, bool> scaleForDivision(T x, T below, T above) {
  constexpr int scale = divisionScale<T>;
  auto isTiny = [](long double value) {
    return std::abs(value) < Limits<T>::min();
  };
  if (below == 0 || above == 0)
    return {Limits<T>::quiet_NaN(), false};
  if (exponentOf(above) - exponentOf(below) >= Limits<T>::max_exponent * 3 / 4)
    return {x == below ? std::ldexp(x, scale) : x, true};
  if (isTiny(below))
    return {std::ldexp(x, scale), false};
  bool hasTinyQuotient = isTiny(above / static_cast<long double>(below));
  if (isTiny(1.0L / below))
    return {hasTinyQuotient && x != below ? x : std::ldexp(x, -scale),
            hasTinyQuotient};
  if (hasTinyQuotient)
    return {x == above ? std::ldexp(x, scale) : x, true};
  return {exponentOf(above) < Limits<T>::digits + (sizeof(T) == 8)
              ? std::ldexp(x, scale)
              : x,
          false};
}

template <typename T>
T fixUpDivision(T quotient, T below, T above) {
  constexpr int underflow = Limits<T>::min_exponent - Limits<T>::digits - 1;
  if (!std::isfinite(below) || !std::isfinite(above) || below == 0 ||
      above == 0)
    return above / below;
  T size = exponentOf(above) - exponentOf(below) < underflow ? 0
           : std::isfinite(quotient) ? std::abs(quotient)
                                     : Limits<T>::infinity();
  return std::signbit(above) != std::signbit(below) ? -size : size;
}

/// Of an angle in turns.
float sine(double turns) {
  double rest = turns - std::rint(turns);
  if (std::abs(rest) == 0.5)
    return 0;
  return turns == 0 ? turns : std::sin(2 * std::numbers::pi * rest);
}

template <typename T>
Table floatOperations() {
  constexpr bool hot = sizeof(T) == 4;
  Table t;
  t.add<hot>("add", [](T a, T b) { return a + b; });
  t.add<hot>("mul", [](T a, T b) { return a * b; });
  t.add<hot>("fma", [](T a, T b, T c) { return std::fma(a, b, c); });
  t.add<hot>("min", [](T a, T b, Context c) { return minNumber(a, b, c); });
  t.add<hot>("max", [](T a, T b, Context c) { return maxNumber(a, b, c); });
  t.add<hot>("minimum", [](T a, T b) { return minimum(a, b); });
  t.add<hot>("maximum", [](T a, T b) { return maximum(a, b); });
  t.add<hot>("floor", [](T a) { return std::floor(a); });
  t.add<hot>("ceil", [](T a) { return std::ceil(a); });
  t.add<hot>("trunc", [](T a) { return std::trunc(a); });
  t.add<hot>("rndne", [](T a) { return std::rint(a); });
  t.add<hot>("cmp",
             [](T a, T b, Context c) { return satisfies(a, b, c.immediate); });
  t.addRare("cmp_class", [](T a, u32 classes) {
    return hasBit(classes, classOf(a, Limits<T>::min()));
  });
  t.addRare("fract", [](T a) {
    return std::min(a - std::floor(a), 1 - Limits<T>::epsilon() / 2);
  });
  t.addRare("ldexp", [](T a, i32 power) { return std::ldexp(a, power); });
  t.addRare("frexp_mant", [](T a) {
    int power;
    return std::frexp(a, &power);
  });
  t.addRare("frexp_exp_i32", [](T a) {
    return std::isfinite(a) && a != 0 ? std::ilogb(a) + 1 : 0;
  });
  t.alias("frexp_exp_i16", "frexp_exp_i32");
  t.add<hot>("rcp", [](T a) { return 1 / a; });
  t.add<hot>("sqrt", [](T a) { return std::sqrt(a); });
  t.addRare("rsq", [](T a) { return T(1 / std::sqrt(double(a))); });
  auto needsScaling = [](T x, T below, T above) {
    return scaleForDivision(x, below, above).second;
  };
  t.addRare("div_scale", [](T x, T below, T above) {
     return scaleForDivision(x, below, above).first;
   }).flag = Loop<decltype(needsScaling)>::plain;
  t.addRare("div_fmas", [](T a, T b, T c, bool scales) {
    if (!scales)
      return std::fma(a, b, c);
    int power = std::abs(c) >= 2 ? divisionScale<T> : -divisionScale<T>;
    return T(std::ldexp(std::fmal(a, b, c), power));
  });
  t.addRare("div_fixup", [](T q, T below, T above) {
    return fixUpDivision(q, below, above);
  });
  if constexpr (sizeof(T) == 4) {
    t.add("sub", [](T a, T b) { return a - b; });
    t.add("subrev", [](T a, T b) { return b - a; });
    t.addRare("mul_legacy",
              [](T a, T b) { return a == 0 || b == 0 ? 0 : a * b; });
    t.add("min3", [](T a, T b, T c, Context x) {
      return minNumber(minNumber(a, b, x), c, x);
    });
    t.add("max3", [](T a, T b, T c, Context x) {
      return maxNumber(maxNumber(a, b, x), c, x);
    });
    t.add("minmax", [](T a, T b, T c, Context x) {
      return maxNumber(minNumber(a, b, x), c, x);
    });
    t.add("maxmin", [](T a, T b, T c, Context x) {
      return minNumber(maxNumber(a, b, x), c, x);
    });
    t.add("minimum3", [](T a, T b, T c) { return minimum(minimum(a, b), c); });
    t.add("maximum3", [](T a, T b, T c) { return maximum(maximum(a, b), c); });
    t.add("minimummaximum",
          [](T a, T b, T c) { return maximum(minimum(a, b), c); });
    t.add("maximumminimum",
          [](T a, T b, T c) { return minimum(maximum(a, b), c); });
    t.add("med3", [](T a, T b, T c, Context x) {
      T low = minNumber(a, b, x);
      if (std::isnan(a) || std::isnan(b) || std::isnan(c))
        return minNumber(low, c, x);
      return maxNumber(low, minNumber(maxNumber(a, b, x), c, x), x);
    });
    t.alias("rcp_iflag", "rcp");
    t.addRare("exp", [](T a) { return std::exp2(a); });
    t.addRare("log", [](T a) { return std::log2(a); });
    t.addRare("sin", [](T a) { return sine(a); });
    t.addRare("cos", [](T a) { return sine(a - std::rint(a) + 0.25); });
  }
  for (StringRef name :
       {"rcp", "rcp_iflag", "sqrt", "rsq", "exp", "log", "sin", "cos"})
    if (auto found = t.find(name); found != t.end())
      found->second.isTranscendental = true;
  return t;
}

//===----------------------------------------------------------------------===//
// Integers
//===----------------------------------------------------------------------===//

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
  return t;
}

u32 permuteBytes(u32 high, u32 low, u32 selectors) {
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

u32 lookUpBits(u32 a, u32 b, u32 c, u32 table) {
  u32 result = 0;
#pragma unroll
  for (unsigned row = 0; row < 8; ++row)
    result |= -(table >> row & 1) & (row & 4 ? a : ~a) & (row & 2 ? b : ~b) &
              (row & 1 ? c : ~c);
  return result;
}

void addBitOperations(Table &t) {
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
  t.addRare("prng", [](u32 a) { return a << 1 ^ (a >> 31 ? 197u : 0u); });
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

//===----------------------------------------------------------------------===//
// Operations of mixed types
//===----------------------------------------------------------------------===//

/// Truncates and saturates. NaN gives 0.
template <typename To, typename From>
auto toInteger(From x) {
  using Result = std::conditional_t<std::is_signed_v<To>, i32, u32>;
  if (x >= From(Limits<To>::max()))
    return Result(Limits<To>::max());
  if (x <= From(Limits<To>::min()))
    return Result(Limits<To>::min());
  return std::isnan(x) ? Result(0) : Result(x);
}

template <typename To, typename From>
u32 saturated(From x) {
  return std::make_unsigned_t<To>(
      std::clamp<i64>(x, Limits<To>::min(), Limits<To>::max()));
}

template <typename To>
u32 normalized(float x) {
  float lowest = std::is_signed_v<To> ? -1 : 0;
  return uint16_t(toInteger<To>(
      std::rint(std::clamp(x, lowest, 1.0f) * double(Limits<To>::max()))));
}

u32 halfTowardZero(float x) {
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

/// Bit i of `signs` says whether source i is signed.
template <unsigned Bits>
i64 dotIntegers(u32 a, u32 b, u32 signs) {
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
[[gnu::always_inline]] inline double dotFloats(u32 a, u32 b, double sum) {
#pragma unroll
  for (unsigned shift = 0; shift < 32; shift += A.bits())
    sum += double(A.decode(a >> shift & lowBits(A.bits()))) *
           B.decode(b >> shift & lowBits(A.bits()));
  return sum;
}

template <unsigned Bits>
void addIntegerDots(Table &t, const std::string &stem,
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
  t.alias("dot2_bf16_bf16", "dot2_f32_bf16", {BF16, BF16Pair, BF16Pair, BF16});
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

/// By whole mnemonic: what the tables by type do not cover, or would get wrong.
Table namedOperations() {
  Table t;
  addConversions(t);
  addProducts(t);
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
  t.add("fma_f16",
        [](float a, float b, float c) { return roundToOdd(double(a) * b + c); },
        {F16, F16, F16, F16});
  t.addRare("mad_f16",
            [](float a, float b, float c) {
              return half.decode(half.encode(a * b, /*saturate=*/false)) + c;
            },
            {F16, F16, F16, F16});
  t.addRare("fma_legacy_f32", [](float a, float b, float c) {
    return a == 0 || b == 0 ? c : std::fma(a, b, c);
  });
  t.addRare("lerp_u8", [](u32 a, u32 b, u32 roundsUp) {
    return (a & b) + ((a ^ b) >> 1 & 0x7F7F7F7F) +
           ((a ^ b) & roundsUp & 0x01010101);
  });
  t.addRare("fract_f16",
            [](float a) { return std::min(a - std::floor(a), 1 - 0x1p-11f); },
            {F16, F16});
  t.addRare("cmp_class_f16",
            [](float a, u32 classes) {
              return hasBit(classes, classOf(a, 0x1p-14f));
            },
            {Mask, F16, U16});
  return t;
}

std::optional<u32> predicateNamed(StringRef name) {
  static constexpr StringRef names[] = {
      "f", "lt",  "eq",  "le",  "gt",  "lg",  "ge",  "o",
      "u", "nge", "nlg", "ngt", "nle", "neq", "nlt", "tru"};
  name = name == "ne" ? "lg" : name == "t" ? "tru" : name;
  const StringRef *found = find(names, name);
  return found == std::end(names) ? std::nullopt
                                  : std::optional<u32>(found - names);
}

const Table *tableFor(StringRef type) {
  static const Table f32 = floatOperations<float>(),
                     f64 = floatOperations<double>();
  static const Table signed32 = integerOperations<i32>(),
                     signed64 = integerOperations<i64>();
  static const Table unsigned64 = integerOperations<u64>();
  static const Table unsigned32 = [] {
    Table table = integerOperations<u32>();
    addBitOperations(table);
    return table;
  }();
  bool isWide = type.consume_back("64");
  if (!isWide && !type.consume_back("32") && !type.consume_back("16"))
    return nullptr;
  if (type == "f")
    return isWide ? &f64 : &f32;
  if (type == "i")
    return isWide ? &signed64 : &signed32;
  if (type == "u" || type == "b")
    return isWide ? &unsigned64 : &unsigned32;
  return nullptr;
}

Type narrowed(Type type) {
  return type == F32 ? F16 : type == I32 ? I16 : type == U32 ? U16 : type;
}

} // namespace

std::optional<Operation> findOperation(StringRef name, bool clamps) {
  static const Table named = namedOperations();
  if (auto found = named.find(name); found != named.end())
    return found->second;

  auto [stem, type] = name.rsplit('_');
  const Table *table = tableFor(type);
  if (!table)
    return std::nullopt;
  std::optional<u32> predicate;
  if (stem.starts_with("cmp_") &&
      (predicate = predicateNamed(stem.drop_front(4))))
    stem = "cmp";
  auto found = table->find(stem);
  if (found == table->end())
    return std::nullopt;
  Operation operation = found->second;
  StringRef withoutCarry = stem;
  withoutCarry.consume_back("_co");
  if (auto exact = table->find("exact_" + withoutCarry.str());
      clamps && exact != table->end()) {
    operation.kernel = exact->second.kernel;
    operation.isExact = true;
  }
  operation.immediate = predicate.value_or(0);
  operation.seesDenormals = stem == "cmp_class";
  if (type.ends_with("16")) {
    operation.result = narrowed(operation.result);
    for (Type &source : operation.sources)
      source = narrowed(source);
  }
  return operation;
}

} // namespace rocq::emulator
