//===- InstructionCounts.cpp - What an op of a kernel becomes -------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dialect/Tile/Analysis/InstructionCounts.h"

#include "Dialect/Tile/Codecs/Decode.h"
#include "rocq/Dialect/Tile/IR/TileOps.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace rocq;

static double countDivision(Operation *op) {
  APInt divisor;
  if (!matchPattern(op->getOperand(1), m_ConstantInt(&divisor)))
    return getElementTypeOrSelf(op->getResult(0)).isInteger(64) ? 60 : 20;
  return divisor.isPowerOf2() ? 1 : 3;
}

/// For each element of the result.
static double countArithmetic(Operation *op, const Chip &chip) {
  using namespace arith;
  using namespace math;
  double toBf16 = chip.has(Feature::PackedBf16Conversion) ? 0.5 : 5;
  bool isBf16 = getElementTypeOrSelf(op->getResult(0)).isBF16();
  double slots =
      TypeSwitch<Operation *, double>(op)
          .Case<ConstantOp, BitcastOp, TruncIOp, ExtUIOp, IndexCastUIOp, NegFOp,
                AbsFOp>([](Operation *) { return 0; })
          .Case<DivUIOp, DivSIOp, RemUIOp, RemSIOp, CeilDivUIOp, CeilDivSIOp,
                FloorDivSIOp>(countDivision)
          .Case([&](TruncFOp) { return isBf16 ? toBf16 : 1; })
          .Case<MaximumFOp, MinimumFOp>([&](Operation *) {
            return chip.has(Feature::Maximum3) ? 0.5 : 3;
          })
          .Case<DivFOp, ExpOp, Exp2Op, LogOp, Log2Op, Log10Op, SqrtOp, RsqrtOp>(
              [](Operation *) { return 14; })
          .Case<AbsIOp, CeilOp, CopySignOp, CountLeadingZerosOp,
                CountTrailingZerosOp, CtPopOp, FloorOp, FmaOp, IsFiniteOp,
                IsNaNOp, RoundEvenOp, RoundOp, TruncOp>(
              [](Operation *) { return 1; })
          // The rest of `math` comes from the device libs.
          .Default([](Operation *other) {
            return isa<MathDialect>(other->getDialect()) || isa<RemFOp>(other)
                       ? 40
                       : 1;
          });
  // No chip computes in bf16: operands are widened, and the result is rounded.
  if (isBf16 && slots && !isa<TruncFOp, SelectOp>(op))
    slots += op->getNumOperands() + toBf16;
  return slots;
}

double tile::countSlots(Operation *op, const Chip &chip) {
  if (isa<arith::ArithDialect, math::MathDialect>(op->getDialect()))
    return countArithmetic(op, chip) *
           std::max<int64_t>(getLength(op->getResult(0)), 1);
  return TypeSwitch<Operation *, double>(op)
      .Case([&](EncodeOp encode) {
        Element element = encode.getElement();
        double each = convertsInHardware(chip, element) ? 1
                      : getInfo(element).isFloat()      ? 8
                                                        : 3;
        return each * getLength(encode.getValues());
      })
      .Case([&](DecodeOp decode) {
        return (convertsInHardware(chip, decode.getElement()) ? 0.5 : 2.5) *
               getLength(decode.getValues());
      })
      .Case([](DescriptorOp) { return 8; })
      // Moves between vectors and their elements only name registers.
      .Default([](Operation *other) {
        return isa<TileDialect>(other->getDialect()) ? 1 : 0;
      });
}
