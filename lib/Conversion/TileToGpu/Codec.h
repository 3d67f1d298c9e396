//===- Codec.h - What encode and decode share -------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Each op takes the chip's own conversion if there is one for the element, and
// plain arithmetic otherwise. All routes give the same bits.
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_CONVERSION_TILETOGPU_CODEC_H
#define ROCQ_CONVERSION_TILETOGPU_CODEC_H

#include "Conversion/TileToGpu/Patterns.h"
#include "Dialect/Tile/Utils/Real.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace rocq::tile {

/// Builds the conversion of `count` codes of one element.
class Codec : public mlir::ImplicitLocOpBuilder {
public:
  template <typename Op>
  Codec(Op op, mlir::PatternRewriter &rewriter, const Chip &chip)
      : ImplicitLocOpBuilder(op.getLoc(), rewriter), chip(chip),
        element(op.getElement()), info(getInfo(element)),
        count(getLength(op.getValues())) {}

protected:
  mlir::Value call(const llvm::Twine &name, mlir::Type result,
                   mlir::ValueRange operands) {
    return callIntrinsic(*this, getLoc(), name, result, operands);
  }
  /// Fills a vector up with zeros.
  mlir::Value pad(mlir::Value vector, int64_t length) {
    if (getLength(vector) == length)
      return vector;
    auto rest = mlir::VectorType::get(length - getLength(vector),
                                      getElementTypeOrSelf(vector));
    mlir::Value zeros =
        mlir::arith::ConstantOp::create(*this, getZeroAttr(rest));
    return concatenate(*this, {vector, zeros});
  }

  /// The instructions' names for the element, and for the 8-bit float with the
  /// same mantissa.
  llvm::StringRef getSmallName() const {
    return info.bits == 4 ? "fp4" : info.mantissaBits == 3 ? "fp6" : "bf6";
  }
  llvm::StringRef getByteName() const {
    return info.mantissaBits == 3 ? "fp8" : "bf8";
  }
  bool hasScaledConversion() const {
    return info.isFloat() && info.bits < 8 &&
           chip.has(Feature::ScaledConversions);
  }
  /// Whether the chip's 8-bit floats are this very element.
  bool isNativeByte() const {
    return info.isFloat() && info.bits == 8 &&
           chip.has(element == Element::E4M3FNUZ ? Feature::FnuzFp8
                                                 : Feature::OcpFp8);
  }

  const Chip &chip;
  Element element;
  const ElementInfo &info;
  int64_t count;
};

} // namespace rocq::tile

#endif // ROCQ_CONVERSION_TILETOGPU_CODEC_H
