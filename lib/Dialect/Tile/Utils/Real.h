//===- Real.h - Float arithmetic that reads as arithmetic -------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_DIALECT_TILE_UTILS_REAL_H
#define ROCQ_DIALECT_TILE_UTILS_REAL_H

#include "Dialect/Tile/Utils/Int.h"
#include "rocq/Numerics/Format.h"

namespace rocq {

/// An f32 of a kernel, or a vector of them: the counterpart of `Int`. Each
/// operator is one IEEE operation, and at least one operand is not a constant.
class Real {
public:
  Real(float constant) : constant(constant) {}
  /// Widens an f16 or a bf16.
  Real(mlir::ImplicitLocOpBuilder &builder, mlir::Value value);

  static Real fromBits(Int bits);
  static Real fromSigned(Int integer);
  Int getBits() const;
  /// Rounds toward zero.
  Int toSigned() const;

  mlir::Value get(mlir::ImplicitLocOpBuilder &builder) const;
  mlir::ImplicitLocOpBuilder *getBuilder() const { return builder; }

private:
  mlir::ImplicitLocOpBuilder *builder = nullptr;
  mlir::Value value;
  float constant = 0;
};

Real operator+(Real a, Real b);
Real operator-(Real a, Real b);
Real operator*(Real a, Real b);
Real operator/(Real a, Real b);
Int operator<(Real a, Real b);
Real operator-(Real x);
/// Of scalars, of which `a` is no constant.
Real fma(Real a, Real b, Real c);

/// These ignore a NaN.
Real min(Real a, Real b);
Real max(Real a, Real b);
Real clamp(Real x, Real least, Real most);

Real select(Int condition, Real a, Real b);
Real abs(Real x);
Real ceil(Real x);
Real roundEven(Real x);

/// `element` is F16 or BF16.
mlir::Type getHalfType(mlir::Builder &builder, Element element);

/// Widens, or rounds to nearest even, a float, or a vector or tile of them.
mlir::Value convertFloat(mlir::ImplicitLocOpBuilder &builder, mlir::Value value,
                         mlir::Type element);

} // namespace rocq

#endif // ROCQ_DIALECT_TILE_UTILS_REAL_H
