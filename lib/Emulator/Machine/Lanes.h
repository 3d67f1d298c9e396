//===- Lanes.h - One value per lane -----------------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_LIB_EMULATOR_MACHINE_LANES_H
#define ROCQ_LIB_EMULATOR_MACHINE_LANES_H

#include <array>
#include <bit>
#include <cstdint>

/// Compiles a hot function once for each width of the host's vector unit.
#if defined(__x86_64__) && defined(__linux__)
#define ROCQ_SIMD                                                              \
  __attribute__((target_clones("arch=x86-64-v4", "arch=x86-64-v3", "default")))
/// Templates cannot be cloned. Call such a function only if `hasAvx2()`.
#define ROCQ_AVX2 __attribute__((target("avx2,fma")))
#define ROCQ_HAS_AVX2                                                          \
  (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
#else
#define ROCQ_SIMD
#define ROCQ_AVX2
#define ROCQ_HAS_AVX2 true
#endif

namespace rocq::emulator {

inline bool hasAvx2() { return ROCQ_HAS_AVX2; }

constexpr unsigned maxLanes = 64;

/// A vector register. A wave of 32 lanes uses the first half.
struct alignas(64) Row : std::array<uint32_t, maxLanes> {};

constexpr uint64_t lowBits(unsigned count) {
  return count >= 64 ? ~uint64_t(0) : (uint64_t(1) << count) - 1;
}

constexpr bool hasBit(uint64_t mask, unsigned bit) { return mask >> bit & 1; }

inline float asFloat(uint32_t bits) { return std::bit_cast<float>(bits); }
inline uint32_t asBits(float value) { return std::bit_cast<uint32_t>(value); }

/// The lanes of a mask, for a range-based loop.
class LanesOf {
public:
  explicit LanesOf(uint64_t mask) : mask(mask) {}

  LanesOf begin() const { return *this; }
  LanesOf end() const { return LanesOf(0); }
  bool operator==(const LanesOf &) const = default;
  unsigned operator*() const { return std::countr_zero(mask); }
  void operator++() { mask &= mask - 1; }

private:
  uint64_t mask;
};

} // namespace rocq::emulator

#endif // ROCQ_LIB_EMULATOR_MACHINE_LANES_H
