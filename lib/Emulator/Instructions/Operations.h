//===- Operations.h - What an instruction computes in a lane ----*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_LIB_EMULATOR_INSTRUCTIONS_OPERATIONS_H
#define ROCQ_LIB_EMULATOR_INSTRUCTIONS_OPERATIONS_H

#include "Emulator/Machine/Lanes.h"

#include "llvm/ADT/SmallVector.h"
#include "llvm/ADT/StringRef.h"

#include <optional>

namespace rocq::emulator {

/// How an operand is held in registers. An operation sees 16-bit values widened
/// to 32 bits, so one operation serves both widths and the packed forms.
enum class Type : uint8_t {
  U16,
  I16,
  /// An f16 whose bits are only moved.
  RawF16,
  F16,
  BF16,
  U32,
  I32,
  F32,
  /// Two values that the operation unpacks itself.
  F16Pair,
  BF16Pair,
  U64,
  I64,
  F64,
  /// One bit per lane, in scalar registers.
  Mask
};

constexpr unsigned bitsOf(Type type) {
  return type <= Type::BF16                             ? 16
         : type <= Type::BF16Pair || type == Type::Mask ? 32
                                                        : 64;
}
constexpr bool isFloat(Type type) {
  return type == Type::F16 || type == Type::BF16 || type == Type::F32 ||
         type == Type::F64;
}

/// What an operation may need beside its sources.
struct Context {
  unsigned lane;
  /// Whether minimum and maximum pass on a signalling NaN.
  bool isIeee;
  /// A truth table, a predicate, or which sources are signed.
  uint32_t immediate;
};

constexpr unsigned maxSources = 4;

struct Sources {
  /// `high` is set only for 64-bit values.
  std::array<const uint32_t *, maxSources> low, high;
  unsigned lanes;
  Context context;
};

struct LaneOperation {
  using Kernel = void (*)(const Sources &, uint32_t *low, uint32_t *high);

  Kernel kernel;
  Type result;
  llvm::SmallVector<Type, maxSources> sources;
  /// Computes a second result, a mask such as the carry.
  Kernel flag = nullptr;
  /// Whether `kernel` gives an exact 64-bit integer that can be clamped.
  bool isExact = false;
  /// Such operations flush f32 denormals in any mode.
  bool isTranscendental = false;
  bool seesDenormals = false;
  uint32_t immediate = 0;
};

/// The step of `v_prng_b32`, which stochastic rounding also takes.
constexpr uint32_t nextRandom(uint32_t bits) {
  return bits << 1 ^ (bits >> 31 ? 197 : 0);
}

/// `name` is a mnemonic without "v_". With `clamps`, integer arithmetic is
/// exact.
std::optional<LaneOperation> findOperation(llvm::StringRef name, bool clamps);

} // namespace rocq::emulator

#endif // ROCQ_LIB_EMULATOR_INSTRUCTIONS_OPERATIONS_H
