//===- Formula.h - How a term dequantizes -----------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_CONVERSION_LINALGTOROCQ_FORMULA_H
#define ROCQ_CONVERSION_LINALGTOROCQ_FORMULA_H

#include "Conversion/LinalgToRocq/Term.h"
#include "rocq/Numerics/Format.h"

namespace rocq::import {

/// A term as it was before any widening.
struct Number {
  Term term;
  bool isUnsigned = false;

  /// Whether it is an integer that cannot leave these bounds.
  bool liesWithin(int64_t least, int64_t most) const;
};

/// `(code - zero point) * scale + minimum`, for an element that rocq has.
struct Formula {
  Element element;
  Number code;
  std::optional<Number> zeroPoint, scale, minimum;
  bool subtractsMinimum = false;

  static std::optional<Formula> match(Term term);
};

} // namespace rocq::import

#endif // ROCQ_CONVERSION_LINALGTOROCQ_FORMULA_H
