//===- ScaleRule.h - How a block's E8M0 scale is chosen ---------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_NUMERICS_SCALERULE_H
#define ROCQ_NUMERICS_SCALERULE_H

#include "rocq/Numerics/Format.h"

namespace rocq {

/// How a block's largest magnitude, amax, becomes a power of two. Formats with
/// other scales than E8M0 have one rule only, and take the default.
enum class ScaleRule : uint8_t {
  /// As `Floor`, once amax is rounded to the element's precision.
  Even,
  /// floor(log2(amax)) - emax, as the OCP specification has it.
  Floor,
  /// ceil(log2(amax)) - emax.
  Ceil,
  /// ceil(log2(amax / largest)): the least scale at which nothing saturates.
  RCeil,
};

llvm::StringRef getName(ScaleRule rule);
llvm::Expected<ScaleRule> parseScaleRule(llvm::StringRef name);

/// emax: the exponent of the element's largest value.
int getMaxExponent(Element element);

/// Every rule is one addition to the f32 bits of a normal, finite amax:
///
///   scale = max(min((bits + carry) >> 23, 254) - emax, 0)
uint32_t getScaleCarry(ScaleRule rule, Element element);

} // namespace rocq

#endif // ROCQ_NUMERICS_SCALERULE_H
