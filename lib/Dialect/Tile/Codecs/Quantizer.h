//===- Quantizer.h - The arithmetic of formats, on vectors ------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// These are the steps of docs/formats.md, which the host library follows too.
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_DIALECT_TILE_CODECS_QUANTIZER_H
#define ROCQ_DIALECT_TILE_CODECS_QUANTIZER_H

#include "Dialect/Tile/Codecs/Decode.h"
#include "Dialect/Tile/Utils/KernelBuilder.h"
#include "rocq/Numerics/ScaleRule.h"

namespace rocq {

/// What the elements of one block share.
struct BlockScale {
  /// The bits of the scale, and the zero point.
  Int scale, zeroPoint;
  /// The tensor's f32 factor, if it has one.
  mlir::Value factor;
};

/// Neighbouring codes of one block.
struct QuantizedVector : BlockScale {
  int length = 0;
  /// A vector of i32: the codes, as a little-endian bit stream.
  mlir::Value data;
};

/// The range of a vector of f32, f16 or bf16, as i32: the f32 bits of the
/// largest magnitude or, with `hasSides`, of that above zero and that below.
KernelBuilder::Values measureRange(KernelBuilder &k, mlir::Value values,
                                   bool hasSides);
/// The largest magnitude without NaNs and infinities, as a factor needs it.
mlir::Value measureFinite(KernelBuilder &k, mlir::Value values);

/// Quantizes vectors to one format.
class Quantizer {
public:
  Quantizer(KernelBuilder &k, Format format, ScaleRule rule = ScaleRule::Even)
      : k(k), format(format), rule(rule) {}

  mlir::Value chooseFactor(mlir::Value range) const;
  /// With zero points, the range has both sides.
  BlockScale chooseScale(mlir::ValueRange range, mlir::Value factor) const;

  /// Clamps only where a scale from `chooseScale` needs it, unless told to.
  QuantizedVector encode(mlir::Value values, const BlockScale &block,
                         bool alwaysClamps = false) const;

  /// The codes as f32, less the zero point, but not scaled.
  mlir::Value decodeUnscaled(const QuantizedVector &codes) const;
  mlir::Value decode(const QuantizedVector &codes) const;
  /// For a compound format, whose block has these bits.
  mlir::Value decode(const QuantizedVector &codes,
                     const PartsOf<Int> &block) const;
  /// `total` plus the values of `codes`, whose format has neither an f32 scale
  /// nor a factor. Such values are exact in f32, so this rounds once.
  mlir::Value accumulate(mlir::Value total, const QuantizedVector &codes) const;

private:
  Int roundScaleUp(Real scale) const;

  KernelBuilder &k;
  Format format;
  ScaleRule rule;
};

} // namespace rocq

#endif // ROCQ_DIALECT_TILE_CODECS_QUANTIZER_H
