//===- Atomic.cpp - What atomic instructions compute ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Emulator/Instructions/Atomic.h"

#include "Emulator/Instructions/Minifloat.h"

#include "llvm/ADT/StringSwitch.h"

#include <cmath>

using namespace llvm;

namespace rocq::emulator {

/// Lifts an operation on `T` to one on the bits of a location.
template <typename T, typename Operation>
static Atomic atomicOn(Operation, bool hasTwoOperands = false) {
  using Bits = std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t>;
  auto apply = [](uint64_t old, uint64_t data, uint64_t compare) -> uint64_t {
    auto as = [](uint64_t bits) { return std::bit_cast<T>(Bits(bits)); };
    return std::bit_cast<Bits>(T(Operation()(as(old), as(data), as(compare))));
  };
  return {apply, sizeof(T), hasTwoOperands};
}

template <typename T>
static std::optional<Atomic> integerAtomic(StringRef op) {
  using Signed = std::make_signed_t<T>;
  auto min = [](auto old, auto x, auto) { return std::min(old, x); };
  auto max = [](auto old, auto x, auto) { return std::max(old, x); };
  return StringSwitch<std::optional<Atomic>>(op)
      .Case("add", atomicOn<T>([](T old, T x, T) { return old + x; }))
      .Case("sub", atomicOn<T>([](T old, T x, T) { return old - x; }))
      .Case("rsub", atomicOn<T>([](T old, T x, T) { return x - old; }))
      .Case("and", atomicOn<T>([](T old, T x, T) { return old & x; }))
      .Case("or", atomicOn<T>([](T old, T x, T) { return old | x; }))
      .Case("xor", atomicOn<T>([](T old, T x, T) { return old ^ x; }))
      .Case("umin", atomicOn<T>(min))
      .Case("umax", atomicOn<T>(max))
      .Case("smin", atomicOn<Signed>(min))
      .Case("smax", atomicOn<Signed>(max))
      .Case("inc",
            atomicOn<T>([](T old, T x, T) { return old >= x ? 0 : old + 1; }))
      .Case("dec", atomicOn<T>([](T old, T x, T) {
              return old == 0 || old > x ? x : old - 1;
            }))
      .Case("cond_sub",
            atomicOn<T>([](T old, T x, T) { return old >= x ? old - x : old; }))
      .Cases({"sub_clamp", "csub"},
             atomicOn<T>([](T old, T x, T) { return old >= x ? old - x : 0; }))
      .Cases({"swap", "wrxchg"}, atomicOn<T>([](T, T x, T) { return x; }))
      .Cases(
          {"cmpswap", "cmpstore"},
          atomicOn<T>([](T old, T x, T y) { return old == y ? x : old; }, true))
      .Case(
          "cmpst",
          atomicOn<T>([](T old, T x, T y) { return old == x ? y : old; }, true))
      .Case("mskor",
            atomicOn<T>([](T old, T x, T y) { return (old & ~x) | y; }, true))
      .Default(std::nullopt);
}

template <typename T>
static std::optional<Atomic> floatAtomic(StringRef op) {
  return StringSwitch<std::optional<Atomic>>(op)
      .Case("add", atomicOn<T>([](T old, T x, T) { return old + x; }))
      .Case("min", atomicOn<T>([](T old, T x, T) { return std::fmin(old, x); }))
      .Case("max", atomicOn<T>([](T old, T x, T) { return std::fmax(old, x); }))
      .Default(std::nullopt);
}

template <const Minifloat &Format>
static uint64_t addPairs(uint64_t old, uint64_t data, uint64_t) {
  auto sum = [&](unsigned shift) {
    float value = Format.decode(old >> shift & 0xFFFF) +
                  Format.decode(data >> shift & 0xFFFF);
    return Format.encode(value, /*saturate=*/false) << shift;
  };
  return sum(0) | sum(16);
}

std::optional<Atomic> Atomic::parse(StringRef name) {
  if (name == "pk_add_f16")
    return Atomic{addPairs<half>, 4};
  if (name == "pk_add_bf16")
    return Atomic{addPairs<bfloat>, 4};
  if (name.consume_back("_f32"))
    return floatAtomic<float>(name);
  if (name.consume_back("_f64"))
    return floatAtomic<double>(name);
  bool isWide = name.consume_back("_x2") || name.ends_with("64");
  std::string op = name.str();
  if (name.ends_with("32") || name.ends_with("64")) {
    auto [stem, type] = name.rsplit('_');
    op = stem;
    if (stem == "min" || stem == "max")
      op.insert(0, type.starts_with("i") ? "s" : "u");
  }
  return isWide ? integerAtomic<uint64_t>(op) : integerAtomic<uint32_t>(op);
}

} // namespace rocq::emulator
