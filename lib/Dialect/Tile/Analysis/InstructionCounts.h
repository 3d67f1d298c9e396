//===- InstructionCounts.h - What an op of a kernel becomes -----*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_DIALECT_TILE_ANALYSIS_INSTRUCTIONCOUNTS_H
#define ROCQ_DIALECT_TILE_ANALYSIS_INSTRUCTIONCOUNTS_H

#include "rocq/Target/Target.h"

#include "mlir/IR/Operation.h"

namespace rocq::tile {

/// About how many issue slots `op` takes, once LLVM has compiled it.
double countSlots(mlir::Operation *op, const Chip &chip);

} // namespace rocq::tile

#endif // ROCQ_DIALECT_TILE_ANALYSIS_INSTRUCTIONCOUNTS_H
