//===- ReduceVector.h - Reduces a lane's vector -----------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_DIALECT_TILE_UTILS_REDUCEVECTOR_H
#define ROCQ_DIALECT_TILE_UTILS_REDUCEVECTOR_H

#include "Dialect/Tile/Utils/Vectors.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace rocq {

/// Reduces a vector to a scalar by halves, an order that `vector.reduction`
/// leaves open. It also lets elements of 16 bits go in pairs.
inline mlir::Value reduceVector(mlir::ImplicitLocOpBuilder &b,
                                mlir::vector::CombiningKind kind,
                                mlir::Value vector) {
  auto combine = [&](mlir::Value lhs, mlir::Value rhs) {
    return mlir::vector::makeArithReduction(b, b.getLoc(), kind, lhs, rhs);
  };
  while (getLength(vector) > 2 && getLength(vector) % 2 == 0) {
    int64_t half = getLength(vector) / 2;
    mlir::Value low = slice(b, vector, 0, half);
    vector = combine(low, slice(b, vector, half, half));
  }
  mlir::Value total = b.createOrFold<mlir::vector::ExtractOp>(vector, 0);
  for (int64_t index = 1; index < getLength(vector); ++index)
    total =
        combine(total, b.createOrFold<mlir::vector::ExtractOp>(vector, index));
  return total;
}

} // namespace rocq

#endif // ROCQ_DIALECT_TILE_UTILS_REDUCEVECTOR_H
