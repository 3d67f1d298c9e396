//===- GenericBuilder.h - Tensors defined element by element ----*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_CONVERSION_ROCQTOLINALG_GENERICBUILDER_H
#define ROCQ_CONVERSION_ROCQTOLINALG_GENERICBUILDER_H

#include "Dialect/Tile/Utils/Real.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace rocq::reference {

using Sizes = llvm::SmallVector<mlir::OpFoldResult>;
/// The coordinates of an element, as i64.
using Index = llvm::SmallVector<Int, 4>;

/// Builds `linalg.generic`s from the formula of an element.
class GenericBuilder : public mlir::ImplicitLocOpBuilder {
public:
  using ImplicitLocOpBuilder::ImplicitLocOpBuilder;

  Sizes getSizes(mlir::Value tensor);
  /// The sizes of `tensor`, with another last one.
  Sizes getSizes(mlir::Value tensor, int64_t columns);

  mlir::Value generate(const Sizes &sizes, mlir::Type element,
                       llvm::function_ref<mlir::Value(Index)> formula);

  /// Starts from `initial`, or else from zeros, and lets `step` join in each
  /// point of the loops. It gets the elements of `inputs` and the result so
  /// far. `maps` ends with the result's, whose plain dimensions are the
  /// parallel loops.
  mlir::Value accumulate(const Sizes &sizes, mlir::Type element,
                         mlir::ValueRange inputs,
                         llvm::ArrayRef<mlir::AffineMap> maps,
                         llvm::function_ref<mlir::Value(mlir::ValueRange)> step,
                         mlir::Value initial = {});

  /// Within a formula or a step.
  Int getLoopIndex(unsigned loop);
  mlir::Value read(mlir::Value tensor, llvm::ArrayRef<Int> index);
  /// An integer element, extended with zeros to 32 bits.
  Int readInt(mlir::Value tensor, llvm::ArrayRef<Int> index);

  /// What `compute` gives, which runs only if `condition` holds.
  mlir::Value when(Int condition, mlir::Value otherwise,
                   llvm::function_ref<mlir::Value()> compute);
  /// Stops the program with `message` unless `holds`.
  void require(Int holds, llvm::StringRef message);

  Int toInt(mlir::OpFoldResult size);
  mlir::Value toIndex(Int value);
  mlir::Value toBits(Int value, unsigned width);
};

/// `index`, with another last coordinate.
inline Index atColumn(Index index, Int column) {
  index.back() = column;
  return index;
}

} // namespace rocq::reference

#endif // ROCQ_CONVERSION_ROCQTOLINALG_GENERICBUILDER_H
