//===- Interfaces.h - Upstream's interfaces on rocq's ops -------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_DIALECT_ROCQ_TRANSFORMS_INTERFACES_H
#define ROCQ_DIALECT_ROCQ_TRANSFORMS_INTERFACES_H

#include "mlir/IR/DialectRegistry.h"

namespace rocq {

/// `ReifyRankedShapedTypeOpInterface`, for the results that are builtin
/// tensors.
void registerShapeInterfaces(mlir::DialectRegistry &registry);

/// `TilingInterface`, for `matmul`, `quantize` and `dequantize`.
void registerTilingInterfaces(mlir::DialectRegistry &registry);

} // namespace rocq

#endif // ROCQ_DIALECT_ROCQ_TRANSFORMS_INTERFACES_H
