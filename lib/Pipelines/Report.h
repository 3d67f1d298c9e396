//===- Report.h - What was chosen, and what it costs ------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_LIB_PIPELINES_REPORT_H
#define ROCQ_LIB_PIPELINES_REPORT_H

#include "rocq/CodeObject/CodeObject.h"
#include "rocq/Target/Target.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/IR/BuiltinAttributes.h"
#include "llvm/Support/JSON.h"

namespace rocq {

/// The entries of `choices`, a kernel's `rocq.report`, with what its
/// machine code uses.
mlir::DictionaryAttr describeKernel(mlir::MLIRContext *context,
                                    const KernelInfo &kernel, const Chip &chip,
                                    mlir::DictionaryAttr choices);

/// What --rocq-emit-hsaco has just left in `module`.
inline mlir::gpu::BinaryOp getEmittedBinary(mlir::ModuleOp module) {
  return llvm::cast<mlir::gpu::BinaryOp>(module.getBody()->back());
}

/// The text form of a report's JSON.
std::string formatReport(const llvm::json::Object &report);

} // namespace rocq

#endif // ROCQ_LIB_PIPELINES_REPORT_H
