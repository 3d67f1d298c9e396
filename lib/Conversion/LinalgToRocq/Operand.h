//===- Operand.h - One side of a linalg contraction -------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_CONVERSION_LINALGTOROCQ_OPERAND_H
#define ROCQ_CONVERSION_LINALGTOROCQ_OPERAND_H

#include "Conversion/LinalgToRocq/Formula.h"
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

/// These build an operand, or say why it has no format and what would help.
/// They may leave unused ops.
llvm::Expected<Operand> buildQuantized(mlir::ImplicitLocOpBuilder &b,
                                       const Side &side,
                                       const Formula &formula);
/// Unless `rounding` is null, f32 is rounded to it.
llvm::Expected<Operand> buildPlain(mlir::ImplicitLocOpBuilder &b,
                                   const Side &side, Term term,
                                   mlir::Type rounding);

/// Takes from `product` what the weight's offsets put in: for each block, their
/// share of the scale times the sum of the activations.
llvm::Expected<mlir::Value> subtractOffsets(mlir::ImplicitLocOpBuilder &b,
                                            mlir::Value product,
                                            mlir::Value lhs,
                                            const Operand &rhs);

} // namespace rocq::import

#endif // ROCQ_CONVERSION_LINALGTOROCQ_OPERAND_H
