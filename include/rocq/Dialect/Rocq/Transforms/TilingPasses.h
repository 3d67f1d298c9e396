//===- TilingPasses.h - Choosing how matmuls run ----------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_DIALECT_ROCQ_TRANSFORMS_TILINGPASSES_H
#define ROCQ_DIALECT_ROCQ_TRANSFORMS_TILINGPASSES_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace rocq {

/// An array of `#rocq.tiling`. On a `gpu.binary`, those of its kernels that
/// spill. On a module, those that are not to be chosen.
constexpr llvm::StringLiteral spilledTilingsAttrName = "rocq.spilled_tilings";

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "rocq/Dialect/Rocq/Transforms/TilingPasses.h.inc"

} // namespace rocq

#endif // ROCQ_DIALECT_ROCQ_TRANSFORMS_TILINGPASSES_H
