//===- Product.h - What the driver asks of the GEMM generator ---*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_CONVERSION_ROCQTOBLOCK_PRODUCT_H
#define ROCQ_CONVERSION_ROCQTOBLOCK_PRODUCT_H

#include "Dialect/Tile/Utils/Int.h"
#include "rocq/Dialect/Rocq/IR/RocqOps.h"
#include "rocq/Planning/Route.h"

#include "llvm/Support/MathExtras.h"

namespace rocq {

class LaunchBuilder;
class ProgramBuilder;
struct QuantizedRun;

/// Activations as a product reads them: a row-major matrix of what the matrix
/// instruction takes, whose rows hold their planes one after the other.
struct PackedTensor {
  OperandRoute route;
  mlir::AffineExpr rows;
  int64_t columns = 0;
  /// Its producer covers these columns, with zero values past the tensor's end.
  int64_t paddedColumns = 0;

  mlir::Value data;
  /// Panels for scales that the instruction applies, and a row-major matrix of
  /// f32 for those of partial sums.
  mlir::Value blockScales;
  /// An f32 a row, for the epilogue.
  mlir::Value rowScales;

  int64_t getRowBytes() const {
    return paddedColumns * route.getPackedBits() / 8;
  }
  int64_t getRowBlocks() const {
    return llvm::divideCeil(paddedColumns, route.getBlockDepth());
  }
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
void storePacked(LaunchBuilder &kernel, const PackedTensor &tensor, Int baseRow,
                 Int row, Int column, const QuantizedRun &run, Int valid);

} // namespace rocq

#endif // ROCQ_CONVERSION_ROCQTOBLOCK_PRODUCT_H
