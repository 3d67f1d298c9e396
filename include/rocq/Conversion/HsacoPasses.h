//===- HsacoPasses.h - Passes that make machine code ------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_CONVERSION_HSACOPASSES_H
#define ROCQ_CONVERSION_HSACOPASSES_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace rocq {

/// What `--rocq-emit-hsaco` puts in its `gpu.binary`.
enum class CodeForm : uint8_t { Llvm, Asm, Hsaco };

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "rocq/Conversion/HsacoPasses.h.inc"

} // namespace rocq

#endif // ROCQ_CONVERSION_HSACOPASSES_H
