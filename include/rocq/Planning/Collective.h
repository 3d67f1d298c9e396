//===- Collective.h - Codecs, algorithms and their cost ---------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_PLANNING_COLLECTIVE_H
#define ROCQ_PLANNING_COLLECTIVE_H

#include "rocq/Numerics/Format.h"
#include "rocq/Target/Target.h"

#include "llvm/ADT/SmallVector.h"

namespace rocq {

/// How values travel between ranks.
struct WireCodec {
  static constexpr int blockValues = 32;
  /// The name that leaves the choice to `planCollective`.
  static constexpr llvm::StringLiteral automatic = "auto";

  llvm::StringRef name;
  /// Nothing for the data's own type.
  std::optional<Element> element;
  /// Otherwise the scale has the data's type, and so its range.
  bool hasE8M0Scale = false;
  /// The most by which one rounding moves a value, over the largest magnitude
  /// of its block.
  double roundingError = 0;

  bool isLossy() const { return element.has_value(); }
  /// `data` is F16 or BF16.
  Format getFormat(Element data) const;
  /// A block's codes and its scale.
  int getBlockBytes() const;
};

/// `none` comes first.
llvm::ArrayRef<WireCodec> getWireCodecs();

enum class CollectiveKind : uint8_t { AllReduce, ReduceScatter, AllGather };

/// What a program asks for.
struct Collective {
  CollectiveKind kind = CollectiveKind::AllReduce;
  int ranks = 2;
  /// Null leaves the choice to the model, within `maxError`.
  const WireCodec *codec = nullptr;
  double maxError = 0;
  /// The exchanges of an all-reduce, 1 or 2. Zero leaves them to the model.
  int shots = 0;

  /// Checks what a user wrote.
  static llvm::Expected<Collective> get(CollectiveKind kind, int64_t ranks,
                                        llvm::StringRef codec,
                                        std::optional<double> maxError,
                                        std::optional<int64_t> shots);

  /// The most by which `used` moves a result, over the sum across the ranks of
  /// the largest magnitudes of its block.
  double getErrorBound(const WireCodec &used) const;
};

/// One way to run a collective. Sizes count the values of one rank's operand.
struct CollectiveVariant {
  const WireCodec *codec;
  int shots;
  double fixedMicroseconds, microsecondsPerValue;
  /// The sizes for which it is the fastest.
  int64_t minValues = 0, maxValues = INT64_MAX;

  double getMicroseconds(int64_t values) const {
    return fixedMicroseconds + microsecondsPerValue * double(values);
  }
};

/// The fastest variants by rising size. Together they cover every size.
llvm::SmallVector<CollectiveVariant>
planCollective(const Target &target, const Collective &collective);

} // namespace rocq

#endif // ROCQ_PLANNING_COLLECTIVE_H
