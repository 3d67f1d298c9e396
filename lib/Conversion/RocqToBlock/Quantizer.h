//===- Quantizer.h - The quantizer, on runs ---------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_CONVERSION_ROCQTOBLOCK_QUANTIZER_H
#define ROCQ_CONVERSION_ROCQTOBLOCK_QUANTIZER_H

#include "Conversion/RocqToBlock/Reduce.h"
#include "Conversion/RocqToBlock/Runs.h"

namespace rocq {

/// Joins ranges.
inline Reduction getUnion(KernelBuilder &k, Format format) {
  return {KernelBuilder::Values(format.hasZeroPoints ? 2 : 1, k.i32(0)),
          [&k](mlir::ValueRange a, mlir::ValueRange b) {
            KernelBuilder::Values larger;
            for (auto [lhs, rhs] : llvm::zip(a, b))
              larger.push_back(k.i32(max(k.wrap(lhs), k.wrap(rhs))));
            return larger;
          }};
}

} // namespace rocq

#endif // ROCQ_CONVERSION_ROCQTOBLOCK_QUANTIZER_H
