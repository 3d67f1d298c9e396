//===- BodyEmitter.h - Scalar ops, applied to tiles -------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A number of the source program becomes a tile, with one row or column if it
// does not depend on that. A constant or a size stays a scalar until it is
// used.
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_CONVERSION_ROCQTOBLOCK_BODYEMITTER_H
#define ROCQ_CONVERSION_ROCQTOBLOCK_BODYEMITTER_H

#include "Conversion/RocqToPlan/LaunchBuilder.h"

namespace rocq {

/// Scalars and tiles, as tiles of the least shape that takes them all.
KernelBuilder::Values broadcastTogether(LaunchBuilder &k,
                                        mlir::ValueRange values);

/// Emits an `arith` or `math` op again, for these operands.
KernelBuilder::Values applyToTiles(LaunchBuilder &k, mlir::Operation *op,
                                   mlir::ValueRange operands);

/// Computes the numbers of a program: those in the body of a linalg op, and
/// those that stand outside any fusion.
class BodyEmitter {
public:
  explicit BodyEmitter(LaunchBuilder &k) : k(k) {}

  void bind(mlir::Value number, mlir::Value value) { known[number] = value; }
  /// The recursion goes no further than what is bound or was asked for before.
  mlir::Value get(mlir::Value number);

private:
  LaunchBuilder &k;
  llvm::DenseMap<mlir::Value, mlir::Value> known;
};

} // namespace rocq

#endif // ROCQ_CONVERSION_ROCQTOBLOCK_BODYEMITTER_H
