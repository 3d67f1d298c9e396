//===- Passes.h - Passes that prepare a module ------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_DIALECT_ROCQ_TRANSFORMS_PASSES_H
#define ROCQ_DIALECT_ROCQ_TRANSFORMS_PASSES_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace rocq {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "rocq/Dialect/Rocq/Transforms/Passes.h.inc"

} // namespace rocq

#endif // ROCQ_DIALECT_ROCQ_TRANSFORMS_PASSES_H
