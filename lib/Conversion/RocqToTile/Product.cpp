//===- Product.cpp - Kernels for matrix products --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Conversion/RocqToTile/Product.h"

using namespace mlir;
using namespace rocq;

LogicalResult rocq::lowerProducts(ProgramBuilder &program, FusedOp group) {
  return group.emitError("cannot compile a matrix product");
}

std::optional<PackedTensor> rocq::choosePacking(ProgramBuilder &program,
                                                Value tensor) {
  return std::nullopt;
}

void rocq::storePacked(KernelBuilder &kernel, const PackedTensor &tensor,
                       Int baseRow, Int row, Int column,
                       const QuantizedRun &run, Int valid) {}
