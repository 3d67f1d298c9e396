//===- PackedRuns.h - What the two packing kernels share --------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_CONVERSION_ROCQTOBLOCK_PRODUCT_PACKEDRUNS_H
#define ROCQ_CONVERSION_ROCQTOBLOCK_PRODUCT_PACKEDRUNS_H

#include "Conversion/RocqToBlock/Quantizer.h"

namespace rocq {

/// Whether the epilogue has an f32 to apply for each row of this operand.
inline bool hasRowScale(const OperandRoute &operand) {
  return operand.scaling == Scaling::Epilogue || operand.format.hasFactor;
}

/// That f32, from any run of the row.
Real getRowScale(KernelBuilder &k, const OperandRoute &operand,
                 const QuantizedRun &run);

/// The longest run, up to `most`, that stays within a block.
inline int getRunLength(const OperandRoute &operand, int most) {
  return std::min({most, 32, operand.getBlockDepth()});
}

/// A run of an operand, plain or quantized. Its codes past the end of the row
/// are zero, and its indices there are legal.
QuantizedRun loadOperandRun(LaunchBuilder &k, mlir::Value tensor,
                            const RunPlace &place);

} // namespace rocq

#endif // ROCQ_CONVERSION_ROCQTOBLOCK_PRODUCT_PACKEDRUNS_H
