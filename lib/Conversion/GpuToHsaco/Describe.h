//===- Describe.h - What machine code uses ----------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_CONVERSION_GPUTOHSACO_DESCRIBE_H
#define ROCQ_CONVERSION_GPUTOHSACO_DESCRIBE_H

#include "rocq/Target/Target.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"

namespace rocq {

/// Reads the code object in `binary`, which was made of `kernels`, and sets the
/// binary's `rocq.report` and `rocq.spilled_tilings`. Warns of each spill.
llvm::Error describeBinary(mlir::gpu::BinaryOp binary,
                           mlir::gpu::GPUModuleOp kernels, const Target &target,
                           bool hasPlan);

} // namespace rocq

#endif // ROCQ_CONVERSION_GPUTOHSACO_DESCRIBE_H
