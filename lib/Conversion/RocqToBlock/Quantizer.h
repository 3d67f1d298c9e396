//===- Quantizer.h - The arithmetic of formats, on runs ---------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// These are the steps of docs/formats.md, which the host library follows too.
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_CONVERSION_ROCQTOBLOCK_QUANTIZER_H
#define ROCQ_CONVERSION_ROCQTOBLOCK_QUANTIZER_H

#include "Conversion/RocqToBlock/Reduce.h"
#include "Conversion/RocqToBlock/Runs.h"
#include "Dialect/Tile/Utils/Real.h"

namespace rocq {

/// Quantizes runs to one format. A range is a tuple of i32: the f32 bits of the
/// largest magnitude or, with zero points, those of each side of zero.
class Quantizer {
public:
  using Values = KernelBuilder::Values;

  Quantizer(KernelBuilder &k, Format format, ScaleRule rule = ScaleRule::Even)
      : k(k), format(format), rule(rule) {}

  /// The range of a vector of f32, f16 or bf16.
  Values measure(mlir::Value run) const;
  /// The same without NaNs and infinities, as the factor needs it.
  Values measureFinite(mlir::Value run) const;
  /// Joins ranges.
  Reduction getUnion() const;

  mlir::Value chooseFactor(mlir::ValueRange range) const;
  BlockScale chooseScale(mlir::ValueRange range, mlir::Value factor) const;

  /// Clamps only where a scale from `chooseScale` needs it, unless told to.
  QuantizedRun encode(mlir::Value run, const BlockScale &block,
                      bool alwaysClamps = false) const;

  /// The first `count` codes as f32, less the zero point, but not scaled.
  mlir::Value decodeUnscaled(const QuantizedRun &run, int count) const;
  /// The values of the first `count` codes, as f32.
  mlir::Value decode(const QuantizedRun &run, int count) const;
  /// `total` plus the values of `run`, whose format has neither an f32 scale
  /// nor a factor. Such values are exact in f32, so this rounds once.
  mlir::Value accumulate(mlir::Value total, const QuantizedRun &run) const;

private:
  Int roundScaleUp(Real scale) const;

  KernelBuilder &k;
  Format format;
  ScaleRule rule;
};

/// The value of a scale with these bits.
Real decodeScale(KernelBuilder &k, ScaleType type, Int bits);

/// Whether launches before a quantize kernel find the scales of this format.
bool areScalesFoundApart(Format format);

} // namespace rocq

#endif // ROCQ_CONVERSION_ROCQTOBLOCK_QUANTIZER_H
