//===- Passes.h - Passes on launch plans ------------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_DIALECT_PLAN_TRANSFORMS_PASSES_H
#define ROCQ_DIALECT_PLAN_TRANSFORMS_PASSES_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace rocq::plan {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "rocq/Dialect/Plan/Transforms/Passes.h.inc"

} // namespace rocq::plan

#endif // ROCQ_DIALECT_PLAN_TRANSFORMS_PASSES_H
