//===- Attention.h - Attention, with all scores in memory -------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_CONVERSION_ROCQTOLINALG_ATTENTION_H
#define ROCQ_CONVERSION_ROCQTOLINALG_ATTENTION_H

#include "Conversion/RocqToLinalg/GenericBuilder.h"
#include "rocq/Dialect/Rocq/IR/AttentionOps.h"

namespace rocq::reference {

/// The result of `op`, computed in f64 but for the roundings that it states.
/// The operands are the values of the op's own, in f64. Gives all its results.
llvm::SmallVector<mlir::Value> attend(GenericBuilder &b,
                                      AttentionOpInterface op,
                                      mlir::Value query, mlir::Value key,
                                      mlir::Value value);

} // namespace rocq::reference

#endif // ROCQ_CONVERSION_ROCQTOLINALG_ATTENTION_H
