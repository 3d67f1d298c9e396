//===- Epilogue.h - What finishes the sums of a product ---------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_CONVERSION_ROCQTOBLOCK_PRODUCT_EPILOGUE_H
#define ROCQ_CONVERSION_ROCQTOBLOCK_PRODUCT_EPILOGUE_H

#include "Conversion/RocqToBlock/Product/ProductKernel.h"
#include "Conversion/RocqToBlock/Runs.h"
#include "Dialect/Tile/Utils/Real.h"

namespace rocq::epilogue {

/// A lane takes the sums of 8 columns, and moves them in two chunks.
constexpr int runLength = 8, chunkLength = 4;
constexpr int floatBytes = sizeof(float);
constexpr int chunkBytes = chunkLength * floatBytes;

mlir::Value getChunk(LaunchBuilder &k, mlir::Value values, int first);
/// A run of f32.
Real loadFloats(LaunchBuilder &k, mlir::Value window, Int offset);

/// Computes the group's results from one run of each product.
void storeResults(LaunchBuilder &k, const ProductKernel &kernel,
                  const RunPlace &place, llvm::ArrayRef<Real> runs);
/// Leaves those runs for the kernel that adds the splits up.
void storePartials(LaunchBuilder &k, const ProductKernel &kernel,
                   mlir::Value partials, Int split, const RunPlace &place,
                   llvm::ArrayRef<Real> runs);

} // namespace rocq::epilogue

#endif // ROCQ_CONVERSION_ROCQTOBLOCK_PRODUCT_EPILOGUE_H
