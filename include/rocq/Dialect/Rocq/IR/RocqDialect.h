//===- RocqDialect.h - The rocq dialect and its type ------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_DIALECT_ROCQ_IR_ROCQDIALECT_H
#define ROCQ_DIALECT_ROCQ_IR_ROCQDIALECT_H

#include "rocq/Numerics/Format.h"
#include "rocq/Numerics/ScaleRule.h"

#include "mlir/IR/BuiltinAttributes.h"
#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/Dialect.h"

namespace rocq {

struct Target;

} // namespace rocq

#include "rocq/Dialect/Rocq/IR/RocqDialect.h.inc"

#define GET_ATTRDEF_CLASSES
#include "rocq/Dialect/Rocq/IR/RocqAttrs.h.inc"

#define GET_TYPEDEF_CLASSES
#include "rocq/Dialect/Rocq/IR/RocqTypes.h.inc"

namespace rocq {

/// The shape of a quantized or a ranked builtin tensor.
llvm::ArrayRef<int64_t> getShapeOf(mlir::Type type);

/// The format of a quantized tensor, or of a builtin one of f16 or bf16.
Format getFormatOf(mlir::Type type);

/// Whether `type` is a 2:4 tensor.
bool isSparse(mlir::Type type);

/// The target of the nearest module, at or above `op`, that has one. Where
/// there is none, reports that on `op` and returns null.
const Target *getTarget(mlir::Operation *op);

/// Whether a module at or above `op` is `rocq.batch_invariant`.
bool isBatchInvariant(mlir::Operation *op);

/// The bits of a scalar argument that one size of its carrier holds.
constexpr unsigned scalarPieceBits = 16;
/// The empty tensor that stands for an argument of this type; null if none can.
mlir::RankedTensorType getScalarCarrier(mlir::Type number);

} // namespace rocq

#endif // ROCQ_DIALECT_ROCQ_IR_ROCQDIALECT_H
