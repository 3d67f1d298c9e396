//===- Product.h - Kernels for matrix products ------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_CONVERSION_ROCQTOTILE_PRODUCT_H
#define ROCQ_CONVERSION_ROCQTOTILE_PRODUCT_H

#include "Dialect/Tile/Utils/Int.h"
#include "rocq/Dialect/Rocq/IR/RocqOps.h"

namespace rocq {

class KernelBuilder;
class ProgramBuilder;
struct QuantizedRun;

/// A quantized tensor, laid out as the products that read it like.
struct PackedTensor {
  /// Its producer covers these columns, with zero values past the tensor's end.
  int64_t paddedColumns = 0;
};

/// Emits the launches of a group that holds products. The storage of the
/// group's results exists already.
mlir::LogicalResult lowerProducts(ProgramBuilder &program, FusedOp group);

/// Allocates a packed layout for `tensor`, a quantized result of a group whose
/// users are all products, or declines. Asked only of dense formats with
/// `blockRows == 1` and no factor.
std::optional<PackedTensor> choosePacking(ProgramBuilder &program,
                                          mlir::Value tensor);

/// Stores the run that starts at (`row`, `column`) in the lanes that are
/// `valid`. `baseRow` is uniform, and at most `row`.
void storePacked(KernelBuilder &kernel, const PackedTensor &tensor, Int baseRow,
                 Int row, Int column, const QuantizedRun &run, Int valid);

} // namespace rocq

#endif // ROCQ_CONVERSION_ROCQTOTILE_PRODUCT_H
