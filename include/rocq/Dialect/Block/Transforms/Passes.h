//===- Passes.h - Passes on tiles -------------------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_DIALECT_BLOCK_TRANSFORMS_PASSES_H
#define ROCQ_DIALECT_BLOCK_TRANSFORMS_PASSES_H

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Pass/Pass.h"

namespace rocq::block {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "rocq/Dialect/Block/Transforms/Passes.h.inc"

} // namespace rocq::block

#endif // ROCQ_DIALECT_BLOCK_TRANSFORMS_PASSES_H
