//===- Vectors.h - Taking vectors apart and joining them --------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_DIALECT_TILE_UTILS_VECTORS_H
#define ROCQ_DIALECT_TILE_UTILS_VECTORS_H

#include "mlir/IR/Builders.h"

namespace rocq {

/// The number of elements of a vector, and 0 for a scalar.
int64_t getLength(mlir::Value value);
/// A vector of `element`, or for a length of 0 that scalar.
mlir::Type getVectorOrScalar(mlir::Type element, int64_t length);

/// A vector of `length` copies of a scalar. A vector stays as it is, and so
/// does anything if `length` is 0.
mlir::Value broadcast(mlir::ImplicitLocOpBuilder &builder, mlir::Value value,
                      int64_t length);

/// The same bits, as a vector of `element`.
mlir::Value reinterpret(mlir::ImplicitLocOpBuilder &builder, mlir::Value value,
                        mlir::Type element);

/// `count` elements of a vector, `stride` apart from `first`.
mlir::Value slice(mlir::ImplicitLocOpBuilder &builder, mlir::Value vector,
                  int64_t first, int64_t count, int64_t stride = 1);

/// The elements of these scalars and vectors, in one vector.
mlir::Value concatenate(mlir::ImplicitLocOpBuilder &builder,
                        mlir::ValueRange pieces);

/// A vector, filled up to `length` elements.
mlir::Value padWithZeros(mlir::ImplicitLocOpBuilder &builder,
                         mlir::Value vector, int64_t length);

} // namespace rocq

#endif // ROCQ_DIALECT_TILE_UTILS_VECTORS_H
