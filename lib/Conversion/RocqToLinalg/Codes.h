//===- Codes.h - Quantized tensors, a code at a time ------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_CONVERSION_ROCQTOLINALG_CODES_H
#define ROCQ_CONVERSION_ROCQTOLINALG_CODES_H

#include "Conversion/RocqToLinalg/GenericBuilder.h"
#include "rocq/Dialect/Rocq/IR/RocqDialect.h"

namespace rocq::reference {

using Parts = llvm::SmallVector<mlir::Value>;

/// A tensor whose bit streams are unpacked.
struct Unpacked : PartsOf<mlir::Value> {
  /// The code of what a 2:4 tensor does not keep.
  static constexpr int64_t absent = 1 << 16;

  Format format;
  /// An i32 for each element.
  mlir::Value codes;

  /// The parts of a dense tensor that holds `codes`.
  Parts pack(GenericBuilder &b) const;
  Int getZeroPoint(GenericBuilder &b, const Index &index) const;
  /// value(code) - zero point.
  Real getUnscaled(GenericBuilder &b, const Index &index) const;
  /// The element's value, in the float type `type`.
  mlir::Value getValue(GenericBuilder &b, const Index &index,
                       mlir::Type type) const;
};

/// `type` is quantized, or a plain tensor of f16 or bf16 as its only part.
Unpacked unpack(GenericBuilder &b, mlir::Type type, mlir::ValueRange parts);

/// The bit streams of a tensor of integers or floats, of `bits` each.
mlir::Value packRows(GenericBuilder &b, mlir::Value codes, int bits);

/// The block that holds an element.
Index getBlock(Format format, Index index);
Real getScaleValue(GenericBuilder &b, ScaleType type, mlir::Value stored);

/// `mask` may be null.
Parts sparsify(GenericBuilder &b, const Unpacked &dense, mlir::Value mask);
Parts quantize(GenericBuilder &b, mlir::Value input, QuantizedType type,
               ScaleRule rule, mlir::Value staticScale);

} // namespace rocq::reference

#endif // ROCQ_CONVERSION_ROCQTOLINALG_CODES_H
