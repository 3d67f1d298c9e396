//===- Export.h - From a program to its JSON plan ---------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_DIALECT_PLAN_TRANSFORMS_EXPORT_H
#define ROCQ_DIALECT_PLAN_TRANSFORMS_EXPORT_H

#include "rocq/Dialect/Plan/IR/PlanOps.h"

#include "llvm/Support/JSON.h"

#include <string>

namespace rocq::plan {

/// The JSON that belongs in the code object's `.rocq.plan` section. Reports a
/// failure on the op that caused it.
mlir::FailureOr<std::string> exportPlan(ProgramOp program);

/// An attribute that JSON has no form for becomes its text.
llvm::json::Value toJson(mlir::Attribute attribute);

} // namespace rocq::plan

#endif // ROCQ_DIALECT_PLAN_TRANSFORMS_EXPORT_H
