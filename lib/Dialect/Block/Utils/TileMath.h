//===- TileMath.h - Arithmetic on tiles that reads as such ------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_DIALECT_BLOCK_UTILS_TILEMATH_H
#define ROCQ_DIALECT_BLOCK_UTILS_TILEMATH_H

#include "Dialect/Block/Utils/Build.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace rocq::block {

/// A tile of floats or of signed integers: the counterpart of `Int`. It may
/// also be a number, which takes the type of the tile that it meets. A smaller
/// operand is repeated to the shape of the larger.
///
///     TileValue weights = exp2(scores * scale - maximum);
class TileValue {
public:
  TileValue(double constant = 0) : constant(constant) {}
  TileValue(Int scalar);
  TileValue(int constant) : constant(constant) {}
  TileValue(int64_t constant) : constant(double(constant)) {}
  TileValue(mlir::ImplicitLocOpBuilder &builder, mlir::Value value)
      : builder(&builder), value(value) {}

  /// The row (axis 0) or the column (axis 1) of each element of a line.
  static TileValue count(mlir::ImplicitLocOpBuilder &builder, int axis,
                         int length);
  static TileValue fill(mlir::ImplicitLocOpBuilder &builder,
                        mlir::TypedAttr number, int rows, int columns) {
    return {builder, createSplat(builder, number, rows, columns)};
  }

  /// Of what is no constant.
  operator mlir::Value() const { return value; }
  mlir::ImplicitLocOpBuilder &getBuilder() const { return *builder; }

  /// To floats of another width, or integers, which keep their sign.
  TileValue convert(mlir::Type element) const;
  TileValue repeat(int rows, int columns) const;
  TileValue reduce(mlir::vector::CombiningKind kind, int rows,
                   int columns) const;
  /// `lanes` share each row.
  TileValue fold(mlir::vector::CombiningKind kind, int lanes) const;
  /// The sum of all elements, for control flow and addresses.
  Int getSum() const;

  /// Gives all of `operands` the shape of the largest. The constants take the
  /// element of the last that is none.
  static llvm::SmallVector<mlir::Value, 3>
  match(llvm::ArrayRef<TileValue> operands,
        mlir::ImplicitLocOpBuilder *&builder);

private:
  mlir::ImplicitLocOpBuilder *builder = nullptr;
  mlir::Value value;
  double constant = 0;
};

TileValue operator+(TileValue a, TileValue b);
TileValue operator-(TileValue a, TileValue b);
TileValue operator*(TileValue a, TileValue b);
/// Integers are not negative.
TileValue operator/(TileValue a, TileValue b);
TileValue operator%(TileValue a, TileValue b);
TileValue operator&(TileValue a, TileValue b);
TileValue operator|(TileValue a, TileValue b);

/// A comparison with NaN is false.
TileValue operator<(TileValue a, TileValue b);
TileValue operator<=(TileValue a, TileValue b);
TileValue isEqual(TileValue a, TileValue b);
/// Whether an integer lies outside 0 to `end - 1`.
TileValue isOutside(TileValue index, TileValue end);

TileValue select(TileValue condition, TileValue a, TileValue b);
/// These ignore a NaN.
TileValue min(TileValue a, TileValue b);
TileValue max(TileValue a, TileValue b);
TileValue fma(TileValue a, TileValue b, TileValue c);
TileValue abs(TileValue x);
/// The chip's own, to one unit in the last place. They take a number below
/// 2^-126 as zero.
TileValue exp2(TileValue x);
TileValue log2(TileValue x);
TileValue invert(TileValue x);

} // namespace rocq::block

#endif // ROCQ_DIALECT_BLOCK_UTILS_TILEMATH_H
