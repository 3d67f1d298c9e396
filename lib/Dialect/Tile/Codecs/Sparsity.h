//===- Sparsity.h - Between dense vectors and 2:4 vectors -------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_DIALECT_TILE_CODECS_SPARSITY_H
#define ROCQ_DIALECT_TILE_CODECS_SPARSITY_H

#include "Dialect/Tile/Codecs/Quantizer.h"

namespace rocq {

struct SparseVector {
  /// The kept codes, as a vector of i32.
  mlir::Value data;
  /// Two bits for each.
  Int indices;
};

/// Keeps two of every four of up to 32 codes; see `rocq_block.sparsify`. `mask`
/// is a vector of i1, or null.
SparseVector sparsifyVector(KernelBuilder &k, const Format &format,
                            const QuantizedVector &dense, mlir::Value mask);

/// Puts a vector of kept f32 values at their columns, among zeros.
mlir::Value densifyVector(KernelBuilder &k, mlir::Value kept, Int indices);

} // namespace rocq

#endif // ROCQ_DIALECT_TILE_CODECS_SPARSITY_H
