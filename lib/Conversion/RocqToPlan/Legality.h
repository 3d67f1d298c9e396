//===- Legality.h - What can be compiled ------------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_CONVERSION_ROCQTOPLAN_LEGALITY_H
#define ROCQ_CONVERSION_ROCQTOPLAN_LEGALITY_H

#include "Dialect/Rocq/Transforms/Shapes.h"

namespace rocq {

/// The shapes of `function`, if there is code for all of it. Otherwise reports
/// the op or the type that stands in the way, so that lowering need not.
mlir::FailureOr<Shapes> verifyCompilable(mlir::func::FuncOp function);

} // namespace rocq

#endif // ROCQ_CONVERSION_ROCQTOPLAN_LEGALITY_H
