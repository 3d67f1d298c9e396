//===- Decode.h - The one decoder of formats --------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// From the bits of codes and scales to their values. `rocq_tile.decode` and the
// recipes of the K loop (Recipes.h) are both built from these functions. Each
// takes the chip's own conversion if there is one, and plain arithmetic
// otherwise. All routes give the same bits.
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_DIALECT_TILE_CODECS_DECODE_H
#define ROCQ_DIALECT_TILE_CODECS_DECODE_H

#include "Dialect/Tile/Utils/Real.h"
#include "rocq/Target/Target.h"

namespace rocq {

/// Whether the chip has instructions that convert this very element.
bool convertsInHardware(const Chip &chip, Element element);

inline bool hasByteFloats(const Chip &chip) {
  return chip.has(Feature::OcpFp8) || chip.has(Feature::FnuzFp8);
}

/// The chip's own 8-bit float that holds a float element of up to eight bits.
mlir::FloatType getByteFloat(mlir::Builder &b, const Chip &chip,
                             Element element);

/// The values of the first `count` codes of a little-endian bit stream.
Real decodeCodes(mlir::ImplicitLocOpBuilder &b, const Chip &chip,
                 Element element, Int dwords, int64_t count);

/// Pair `pair` of the float codes in `dword`, by the chip's conversion for
/// them; see `rocq_tile.extend_pair`.
mlir::Value extendPair(mlir::ImplicitLocOpBuilder &b, const Chip &chip,
                       Element element, Int dword, int pair, mlir::Type result,
                       std::optional<Real> scale = {});

/// The low or the high nibble of each byte, as the top byte of a `type`. No FP4
/// value sets another bit of an 8-bit float or an f16.
Int lookUpFp4(mlir::ImplicitLocOpBuilder &b, Int dword, bool isHigh,
              mlir::FloatType type);

/// The low or the high nibble of each byte, as its value in the element's table
/// plus `getIntegerBias`.
Int lookUpInTable(mlir::ImplicitLocOpBuilder &b, Element element, Int dword,
                  bool isHigh);

/// A float's code is the top of an f16 with another bias, subnormals included.
/// This factor makes up for the bias.
float getHalfFactor(Element element);

/// What is added to an integer element to make it a code that is not negative.
int getIntegerBias(Element element);

/// The value of a scale with these bits.
Real decodeScale(mlir::ImplicitLocOpBuilder &b, ScaleType type, Int bits);
/// The same, in fewer instructions, for a scale that is no E8M0 NaN.
Real decodeFiniteScale(mlir::ImplicitLocOpBuilder &b, ScaleType type, Int bits);
/// A block's scale times `factor`, which is a power of two, and its minimum.
/// Each is times that of its super-block, and is exact.
Real decodeBlockScale(mlir::ImplicitLocOpBuilder &b, const Format &format,
                      const PartsOf<Int> &block, float factor = 1);
Real decodeBlockMinimum(mlir::ImplicitLocOpBuilder &b, const Format &format,
                        const PartsOf<Int> &block);
/// An E8M0 scale for the scaled conversions, which read only an f32's exponent.
Real toConversionScale(Int e8m0);

} // namespace rocq

#endif // ROCQ_DIALECT_TILE_CODECS_DECODE_H
