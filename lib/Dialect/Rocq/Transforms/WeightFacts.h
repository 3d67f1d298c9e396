//===- WeightFacts.h - How near a weight is to 2:4 --------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_DIALECT_ROCQ_TRANSFORMS_WEIGHTFACTS_H
#define ROCQ_DIALECT_ROCQ_TRANSFORMS_WEIGHTFACTS_H

#include "mlir/IR/Value.h"

#include <optional>

namespace rocq {

struct WeightFacts {
  double compliance;
  /// The norm of what pruning removes, over the weight's.
  std::optional<double> pruningError;
  bool isPreparedOnce;
};

/// From an argument's attributes, or measured on a constant. Nothing, if the
/// weight is neither.
std::optional<WeightFacts> findFacts(mlir::Value weight, bool mayPrune);

} // namespace rocq

#endif // ROCQ_DIALECT_ROCQ_TRANSFORMS_WEIGHTFACTS_H
