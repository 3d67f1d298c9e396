//===- Operand.h - One side of a linalg contraction -------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_CONVERSION_LINALGTOROCQ_OPERAND_H
#define ROCQ_CONVERSION_LINALGTOROCQ_OPERAND_H

#include "Conversion/LinalgToRocq/View.h"

#include "llvm/Support/Error.h"

namespace rocq::import {

/// What `rocq.matmul` takes for one side.
struct Operand {
  mlir::Value value;
  /// Zero points that no format holds: `value` is too high by the scale times
  /// `offsets - bias`. Both tensors have an element for each block.
  mlir::Value offsets, scales;
  bool areOffsetsUnsigned = false;
  int bias = 0;
};

/// Whether `term` is `(code - zero point) * scale`, for an element that rocq
/// has.
bool isQuantized(const Term &term);

/// Builds the operand, or says why it has no format. May leave unused ops.
llvm::Expected<Operand> buildOperand(mlir::ImplicitLocOpBuilder &b,
                                     const Side &side, const Term &term);

} // namespace rocq::import

#endif // ROCQ_CONVERSION_LINALGTOROCQ_OPERAND_H
