//===- LinalgPasses.h - Between rocq and linalg -----------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_CONVERSION_LINALGPASSES_H
#define ROCQ_CONVERSION_LINALGPASSES_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace rocq {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "rocq/Conversion/LinalgPasses.h.inc"

} // namespace rocq

#endif // ROCQ_CONVERSION_LINALGPASSES_H
