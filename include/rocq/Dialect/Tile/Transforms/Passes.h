//===- Passes.h - Passes on kernels -----------------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_DIALECT_TILE_TRANSFORMS_PASSES_H
#define ROCQ_DIALECT_TILE_TRANSFORMS_PASSES_H

#include "mlir/Pass/Pass.h"

namespace rocq::tile {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "rocq/Dialect/Tile/Transforms/Passes.h.inc"

} // namespace rocq::tile

#endif // ROCQ_DIALECT_TILE_TRANSFORMS_PASSES_H
