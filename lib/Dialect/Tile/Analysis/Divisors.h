//===- Divisors.h - Powers of two that divide a value -----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_DIALECT_TILE_ANALYSIS_DIVISORS_H
#define ROCQ_DIALECT_TILE_ANALYSIS_DIVISORS_H

#include "Dialect/Tile/Utils/Int.h"

namespace rocq {

/// A power of two that divides an integer, as far as the ops that give it show.
int getKnownDivisor(mlir::Value value);
int getKnownDivisor(Int value);
int getKnownDivisor(mlir::AffineExpr size);

} // namespace rocq

#endif // ROCQ_DIALECT_TILE_ANALYSIS_DIVISORS_H
