//===- FloatOperations.cpp - Float arithmetic in one lane -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Emulator/Instructions/Minifloat.h"
#include "Emulator/Instructions/OperationTable.h"

#include "llvm/ADT/APInt.h"

#include <cmath>
#include <numbers>

using namespace llvm;

namespace rocq::emulator::operations {

template <typename T>
static bool isSignalling(T x) {
  return std::isnan(x) && !(std::bit_cast<BitsOf<T>>(x) & quietBit<T>);
}
template <typename T>
static int exponentOf(T x) {
  return std::bit_cast<BitsOf<T>>(std::abs(x)) >> (Limits<T>::digits - 1);
}

/// The larger or the smaller, with -0 below +0. NaN loses, unless it signals.
template <bool IsMax, typename T>
[[gnu::always_inline]] static T extreme(T a, T b, bool isIeee) {
  bool takesA = a == b ? std::signbit(a) != IsMax : (a > b) == IsMax;
  T result = std::isnan(a) ? b : std::isnan(b) || takesA ? a : b;
  result = isIeee && isSignalling(b) ? b : result;
  result = isIeee && isSignalling(a) ? a : result;
  return std::isnan(result) ? quieted(result) : result;
}
template <typename T>
static T minNumber(T a, T b, Context c) {
  return extreme<false>(a, b, c.isIeee);
}
template <typename T>
static T maxNumber(T a, T b, Context c) {
  return extreme<true>(a, b, c.isIeee);
}

/// The same, but NaN wins.
template <bool IsMax, typename T>
static T strictExtreme(T a, T b) {
  return std::isnan(a)   ? quieted(a)
         : std::isnan(b) ? quieted(b)
                         : extreme<IsMax>(a, b, false);
}
template <typename T>
static T minimum(T a, T b) {
  return strictExtreme<false>(a, b);
}
template <typename T>
static T maximum(T a, T b) {
  return strictExtreme<true>(a, b);
}

/// The bit of `v_cmp_class`.
template <typename T>
static unsigned classOf(T x, T smallestNormal) {
  if (std::isnan(x))
    return !isSignalling(x);
  unsigned size = std::isinf(x)                   ? 3
                  : std::abs(x) >= smallestNormal ? 2
                                                  : x != 0;
  return std::signbit(x) ? 5 - size : 6 + size;
}

/// The steps of a division keep clear of overflow and denormals by scaling
/// with 2 to this power.
template <typename T>
constexpr int divisionScale = sizeof(T) == 8 ? 128 : 64;

/// The result of `v_div_scale`, and whether the quotient needs scaling back.
/// Where the denominator is huge and the quotient tiny, the manuals scale the
/// denominator up, which would overflow; it must go down.
template <typename T>
static std::pair<T, bool> scaleForDivision(T x, T below, T above) {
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
static T fixUpDivision(T quotient, T below, T above) {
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
static float sine(double turns) {
  double rest = turns - std::rint(turns);
  if (std::abs(rest) == 0.5)
    return 0;
  return turns == 0 ? turns : std::sin(2 * std::numbers::pi * rest);
}

/// 53 bits of 2/pi, for reducing the angle `x`. Segment 0 starts after the bits
/// that would only add whole turns.
static double segmentOfTwoOverPi(double x, unsigned segment) {
  constexpr int length = 1201, digits = Limits<double>::digits;
  static const APInt fraction(
      length,
      "145f306dc9c882a53f84eafa3ea69bb81b6c52b3278872083fca2c757bd778ac"
      "36e48dc74849ba5c00c925dd413a32439fc3bd63962534e7dd1046bea5d76890"
      "9d338e04d68befc827323ac7306a673e93908bf177bf250763ff12fffbc0b301"
      "fde5e2316b414da3eda6cfd9e4f96136e9e8c7ecd3cbfd45aea4f758fd7cbe2f"
      "67a0e73ef14a525d4d7f6bf623f1aba10ac06608df8f6",
      /*radix=*/16);
  int exponent = exponentOf(x);
  int shift = segment % 32 * digits + std::max(exponent - 1077, 0);
  uint64_t bits = fraction.shl(std::min(shift, length))
                      .extractBitsAsZExtValue(digits, length - digits);
  // The largest angles get a factor that keeps their segments normal.
  int scale = -digits - shift + (exponent >= 1968 ? 128 : 0);
  // A denormal result is rounded toward zero.
  int lost =
      std::clamp(Limits<double>::min_exponent - digits - scale, 0, digits);
  return std::ldexp(double(bits >> lost), scale + lost);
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

template Table floatOperations<float>();
template Table floatOperations<double>();

void addIrregularFloats(Table &t) {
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
  t.addRare("trig_preop_f64", [](double x, u32 segment) {
    return segmentOfTwoOverPi(x, segment);
  });
  t.addRare("fract_f16",
            [](float a) { return std::min(a - std::floor(a), 1 - 0x1p-11f); },
            {F16, F16});
  t.addRare("cmp_class_f16",
            [](float a, u32 classes) {
              return hasBit(classes, classOf(a, 0x1p-14f));
            },
            {Mask, F16, U16});
}

} // namespace rocq::emulator::operations
