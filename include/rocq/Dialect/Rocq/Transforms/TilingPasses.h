//===- TilingPasses.h - Choosing how products run ---------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_DIALECT_ROCQ_TRANSFORMS_TILINGPASSES_H
#define ROCQ_DIALECT_ROCQ_TRANSFORMS_TILINGPASSES_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace rocq {

/// On a module: an array of the tilings, as `#rocq.tiling` prints them, whose
/// kernels have spilled, and which are not to be chosen again.
constexpr llvm::StringLiteral spilledTilingsAttrName = "rocq.spilled_tilings";

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "rocq/Dialect/Rocq/Transforms/TilingPasses.h.inc"

} // namespace rocq

#endif // ROCQ_DIALECT_ROCQ_TRANSFORMS_TILINGPASSES_H
