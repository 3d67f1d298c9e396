//===- RuleSyntax.h - A scale rule as a keyword -----------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_LIB_DIALECT_ROCQ_IR_RULESYNTAX_H
#define ROCQ_LIB_DIALECT_ROCQ_IR_RULESYNTAX_H

#include "rocq/Numerics/ScaleRule.h"

#include "mlir/IR/OpImplementation.h"

namespace rocq {

inline mlir::ParseResult parseRule(mlir::AsmParser &parser, ScaleRule &rule) {
  llvm::SMLoc loc = parser.getCurrentLocation();
  llvm::StringRef name;
  if (parser.parseKeyword(&name))
    return mlir::failure();
  if (llvm::Error error = parseScaleRule(name).moveInto(rule))
    return parser.emitError(loc, llvm::toString(std::move(error)));
  return mlir::success();
}

inline void printRule(mlir::AsmPrinter &printer, ScaleRule rule) {
  printer << getName(rule);
}

} // namespace rocq

#endif // ROCQ_LIB_DIALECT_ROCQ_IR_RULESYNTAX_H
