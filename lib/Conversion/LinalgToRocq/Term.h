//===- Term.h - Where a number in a linalg body comes from ------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_CONVERSION_LINALGTOROCQ_TERM_H
#define ROCQ_CONVERSION_LINALGTOROCQ_TERM_H

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Interfaces/InferIntRangeInterface.h"

namespace rocq::import {

/// An element of a tensor, by the loops of a contraction.
struct Read {
  mlir::Value tensor;
  mlir::AffineMap position;
};

/// A number that a contraction uses, followed back through bodies, broadcasts,
/// transposes and reshapes to the op that computes it.
///
/// Take a weight that is dequantized as tensor<64x2x32xf16>, and collapsed. The
/// contraction reads it at (n, k), so its term has two reads, the second at
/// (n, k floordiv 32, k mod 32), and `op` is the `arith.mulf` of the scale.
class Term {
public:
  /// No formula that matters is deeper.
  static constexpr int maxDepth = 10;

  /// `value` lies in the body of `contraction`.
  Term(mlir::linalg::LinalgOp contraction, mlir::Value value);

  /// The tensors that hold this very number, the nearest first.
  llvm::ArrayRef<Read> getReads() const { return reads; }
  mlir::Type getType() const { return type; }
  /// What computes the number: an op on tensors, an op in a body, or neither.
  mlir::Value getValue() const { return value; }
  mlir::AffineMap getPoint() const { return point; }
  /// Whether `getValue` lies in the body of a linalg op.
  bool isInBody() const;
  /// Whether the number may change along a loop. A repeated one does not, and
  /// one that cannot be followed to its sources counts as changing.
  bool variesWith(unsigned loop) const;
  /// What masks and shifts leave possible of an integer.
  mlir::ConstantIntRanges getRange(int depth = maxDepth) const;
  /// The number, if it is the same everywhere.
  mlir::TypedAttr getSplat() const;

  /// Whether it comes from a cast between floats that is exact, or rounds to
  /// nearest even.
  bool isNearestFloat() const;

  template <typename... Ops>
  bool is() const {
    return llvm::isa_and_present<Ops...>(op);
  }
  /// An operand of the op that computes the number.
  Term operator[](unsigned index) const {
    return {op->getOperand(index), point};
  }

private:
  Term(mlir::Value value, mlir::AffineMap point);

  llvm::SmallVector<Read, 2> reads;
  mlir::Type type;
  mlir::Value value;
  mlir::Operation *op = nullptr;
  /// The element of `op`, or the iteration of the linalg op around it.
  mlir::AffineMap point;
};

} // namespace rocq::import

#endif // ROCQ_CONVERSION_LINALGTOROCQ_TERM_H
