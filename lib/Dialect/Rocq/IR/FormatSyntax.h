//===- FormatSyntax.h - A format in the text of a type ----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_DIALECT_ROCQ_IR_FORMATSYNTAX_H
#define ROCQ_DIALECT_ROCQ_IR_FORMATSYNTAX_H

#include "rocq/Numerics/Format.h"

#include "mlir/IR/OpImplementation.h"

namespace rocq {

/// Reads what `Format::str` writes.
mlir::ParseResult parseFormat(mlir::AsmParser &parser, Format &format);

} // namespace rocq

#endif // ROCQ_DIALECT_ROCQ_IR_FORMATSYNTAX_H
