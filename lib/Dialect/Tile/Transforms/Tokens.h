//===- Tokens.h - From tokens to counted waits ------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_DIALECT_TILE_TRANSFORMS_TOKENS_H
#define ROCQ_DIALECT_TILE_TRANSFORMS_TOKENS_H

#include "mlir/IR/Operation.h"

namespace rocq::tile {

/// Reports a wait that is counted already, a token that cannot be followed, and
/// a copy that is not awaited in time.
mlir::LogicalResult checkTokens(mlir::Operation *function);

/// What `--rocq-tile-count-waits` does to one function.
mlir::LogicalResult countWaits(mlir::Operation *function);

} // namespace rocq::tile

#endif // ROCQ_DIALECT_TILE_TRANSFORMS_TOKENS_H
