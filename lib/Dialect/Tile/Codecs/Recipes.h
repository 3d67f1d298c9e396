//===- Recipes.h - From packed weights to operands --------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A recipe has two halves. `arrangeCodes` runs once, when weights are packed,
// and puts each code's bits where they are cheapest to fetch. `widenFour` runs
// in the K loop. Eight 4-bit integers bound for f16, for instance, are packed
// as the nibbles 0 2 4 6 1 3 5 7, so that one mask isolates a neighbouring
// pair. Codes of three, five or six bits are packed as two planes, each of
// which is dealt out in that way.
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_DIALECT_TILE_CODECS_RECIPES_H
#define ROCQ_DIALECT_TILE_CODECS_RECIPES_H

#include "Dialect/Tile/Utils/Int.h"
#include "rocq/Packing/Recode.h"

namespace rocq {

/// The dwords that a lane keeps of one plane for these stored codes, in order
/// along K.
llvm::SmallVector<Int> arrangeCodes(const Chip &chip,
                                    const OperandRoute &operand, int plane,
                                    llvm::ArrayRef<Int> codes);

/// Codes `first` to `first + 3` of `planes`, which are vectors that
/// `arrangeCodes` gave, as the dwords that the instruction reads. `block` has
/// the bits of what widening applies. An E8M0 scale is not NaN.
llvm::SmallVector<Int, 2> widenFour(mlir::ImplicitLocOpBuilder &b,
                                    const Chip &chip,
                                    const OperandRoute &operand,
                                    llvm::ArrayRef<Int> planes, int first,
                                    const PartsOf<Int> &block);

/// Two vectors of bf16 pairs whose sum is this vector of f16 pairs.
llvm::SmallVector<mlir::Value, 2> splitF16(mlir::ImplicitLocOpBuilder &b,
                                           mlir::Value dwords);

} // namespace rocq

#endif // ROCQ_DIALECT_TILE_CODECS_RECIPES_H
