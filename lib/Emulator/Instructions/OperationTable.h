//===- OperationTable.h - From one lane to a loop over a wave ---*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_LIB_EMULATOR_INSTRUCTIONS_OPERATIONTABLE_H
#define ROCQ_LIB_EMULATOR_INSTRUCTIONS_OPERATIONTABLE_H

#include "Emulator/Instructions/Operations.h"

#include "llvm/ADT/StringMap.h"

#include <limits>

namespace rocq::emulator::operations {

using enum Type;
using u32 = uint32_t;
using i32 = int32_t;
using u64 = uint64_t;
using i64 = int64_t;
template <typename T>
using Limits = std::numeric_limits<T>;
template <typename T>
using BitsOf = std::conditional_t<sizeof(T) == 8, u64, u32>;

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
  static LaneOperation::Kernel kernel() {
    if constexpr (IsHot)
      if (hasAvx2())
        return simd;
    return plain;
  }
  static constexpr Type types[] = {typeOf<Result>(), typeOf<Arguments>()...};
  static constexpr size_t arity = (!std::is_same_v<Arguments, Context> + ...);
};

/// Operations by name. Their types are those of the function, unless given.
class Table : public llvm::StringMap<LaneOperation> {
public:
  using Types = std::initializer_list<Type>;

  template <bool IsHot = true, typename F>
  LaneOperation &add(llvm::StringRef name, F, Types types = {}) {
    return define(name, Loop<F>::template kernel<IsHot>(),
                  llvm::ArrayRef(Loop<F>::types, Loop<F>::arity + 1), types);
  }
  /// For what is seldom run, or gains nothing from vector code.
  template <typename F>
  LaneOperation &addRare(llvm::StringRef name, F f, Types types = {}) {
    return add<false>(name, f, types);
  }
  template <typename F, typename Flag>
  void addWithFlag(llvm::StringRef name, F f, Flag) {
    add(name, f).flag = Loop<Flag>::template kernel<true>();
  }
  void alias(llvm::StringRef name, llvm::StringRef known, Types types = {}) {
    LaneOperation operation = at(known);
    retype(operation, types);
    (*this)[name] = operation;
  }

private:
  static void retype(LaneOperation &operation, llvm::ArrayRef<Type> types) {
    if (types.empty())
      return;
    operation.result = types.front();
    operation.sources.assign(types.drop_front());
  }
  [[gnu::noinline]] LaneOperation &define(llvm::StringRef name,
                                          LaneOperation::Kernel kernel,
                                          llvm::ArrayRef<Type> natural,
                                          llvm::ArrayRef<Type> given) {
    LaneOperation &operation = (*this)[name] = {kernel};
    retype(operation, natural);
    retype(operation, given);
    operation.isExact = natural.front() == I64 && bitsOf(operation.result) < 64;
    return operation;
  }
};

template <typename T>
constexpr BitsOf<T> quietBit = BitsOf<T>(1) << (Limits<T>::digits - 2);

template <typename T>
T quieted(T x) {
  return std::bit_cast<T>(std::bit_cast<BitsOf<T>>(x) | quietBit<T>);
}
/// A predicate has a bit each for less, equal, greater and unordered.
template <typename T>
bool satisfies(T a, T b, u32 predicate) {
  return predicate & (a < b ? 1 : a == b ? 2 : a > b ? 4 : 8);
}

// By the mnemonic without its type, for values of type `T`.
template <typename T>
Table floatOperations();
template <typename T>
Table integerOperations();

// By the whole mnemonic: what those do not cover, or would get wrong.
void addIrregularFloats(Table &t);
void addIrregularIntegers(Table &t);
void addConversions(Table &t);
void addProducts(Table &t);

} // namespace rocq::emulator::operations

#endif // ROCQ_LIB_EMULATOR_INSTRUCTIONS_OPERATIONTABLE_H
