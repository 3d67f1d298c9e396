//===- KnownBits.h - The bits that an integer may have ----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_DIALECT_TILE_ANALYSIS_KNOWNBITS_H
#define ROCQ_DIALECT_TILE_ANALYSIS_KNOWNBITS_H

#include "Dialect/Tile/Utils/Int.h"

#include "llvm/Support/KnownBits.h"

namespace rocq {

/// What the few ops that give a scalar integer show of its bits.
llvm::KnownBits getKnownBits(mlir::Value value);

/// A power of two, up to 2^30, that divides a number.
int getKnownDivisor(Int value);
int getKnownDivisor(mlir::AffineExpr size);

} // namespace rocq

#endif // ROCQ_DIALECT_TILE_ANALYSIS_KNOWNBITS_H
