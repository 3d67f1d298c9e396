//===- Symbols.h - The program's symbols in a kernel ------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_DIALECT_BLOCK_UTILS_SYMBOLS_H
#define ROCQ_DIALECT_BLOCK_UTILS_SYMBOLS_H

#include "mlir/Dialect/GPU/IR/GPUDialect.h"

namespace rocq {

/// The symbols that the views and the maps in the body of `kernel` name.
llvm::SetVector<mlir::AffineExpr> getUsedSymbols(mlir::gpu::GPUFuncOp kernel);

/// A copy of `kernel` that has no name, and whose symbols count from 0 in the
/// order of its arguments. Kernels with equal copies can serve each other's
/// launches.
mlir::OwningOpRef<mlir::gpu::GPUFuncOp> anonymize(mlir::gpu::GPUFuncOp kernel);

} // namespace rocq

#endif // ROCQ_DIALECT_BLOCK_UTILS_SYMBOLS_H
