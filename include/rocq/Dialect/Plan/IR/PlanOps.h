//===- PlanOps.h - The rocq_plan dialect ------------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_DIALECT_PLAN_IR_PLANOPS_H
#define ROCQ_DIALECT_PLAN_IR_PLANOPS_H

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/AffineExpr.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/BuiltinAttributes.h"
#include "mlir/IR/Dialect.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/IR/SymbolTable.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"

#include "rocq/Dialect/Plan/IR/PlanDialect.h.inc"

#define GET_ATTRDEF_CLASSES
#include "rocq/Dialect/Plan/IR/PlanAttrs.h.inc"

#define GET_TYPEDEF_CLASSES
#include "rocq/Dialect/Plan/IR/PlanTypes.h.inc"

#define GET_OP_CLASSES
#include "rocq/Dialect/Plan/IR/PlanOps.h.inc"

namespace rocq::plan {

/// The most dynamic dimensions that a program can tell apart.
constexpr unsigned maxSymbols = 256;
constexpr unsigned maxStreams = 64;
/// In microseconds.
constexpr double maxStagger = 1000;

/// Of a check: the op that needs it, for people.
constexpr llvm::StringLiteral originAttrName = "origin";

/// On an i32 argument of a kernel: the `#rocq_plan.size` that launches pass.
inline constexpr llvm::StringLiteral sizeAttrName = "rocq_plan.size";

inline bool isCheck(mlir::Operation *op) {
  return llvm::isa<CheckMaskOp, CheckIndicesOp, CheckComplianceOp,
                   CheckCountsOp, CheckGatherOp, CheckFlagOp>(op);
}

} // namespace rocq::plan

#endif // ROCQ_DIALECT_PLAN_IR_PLANOPS_H
