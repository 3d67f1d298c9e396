//===- Registers.h - What a lane holds of a tile ----------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The elements lie in the order of their registers, as one stream of bits. The
// stream is made of pieces of the values that loads and instructions gave, and
// nothing is moved until an op asks for a part in some type. So a vector that
// is loaded, carried around a loop and multiplied keeps its registers.
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_CONVERSION_BLOCKTOTILE_REGISTERS_H
#define ROCQ_CONVERSION_BLOCKTOTILE_REGISTERS_H

#include "Dialect/Tile/Utils/Int.h"

namespace rocq::block {

class Registers {
public:
  Registers() = default;
  explicit Registers(mlir::Type element);

  /// How many elements there are.
  int size() const { return bits / elementBits; }

  /// Appends all of a number or a vector: elements, or dwords full of them.
  void append(mlir::Value value) { append(value, getWidth(value.getType())); }
  /// Appends the low `count` bits of `value`, whose other bits are zero.
  void append(mlir::Value value, int count);
  /// Appends `count` elements of `other`, from `first` on.
  void append(const Registers &other, int first, int count);

  /// One element, or a vector of them, in their own type, which is not a code.
  mlir::Value getScalar(mlir::ImplicitLocOpBuilder &b, int index) const;
  mlir::Value getVector(mlir::ImplicitLocOpBuilder &b, int first,
                        int count) const;

  /// The bit stream of `count` elements, as a vector of i32 with zeros after.
  mlir::Value getDwords(mlir::ImplicitLocOpBuilder &b, int first,
                        int count) const;
  /// The bits of `count` elements that fit one i32.
  Int getField(mlir::ImplicitLocOpBuilder &b, int first, int count = 1) const;
  /// The dword that holds an element as it is, and the bit at which it does.
  std::pair<Int, int> locate(mlir::ImplicitLocOpBuilder &b, int index) const;

  /// The values that a loop or a branch carries. They are shaped as those of
  /// `model`, a tile of the same type.
  llvm::SmallVector<mlir::Value> flatten(mlir::ImplicitLocOpBuilder &b,
                                         const Registers &model) const;
  /// The inverse, called on the model. Takes its values off `values`.
  Registers unflatten(mlir::ValueRange &values) const;

private:
  struct Piece {
    mlir::Value value;
    /// In bits: where it starts in `value`, and its length.
    int first, count;
    /// From this bit on, `value` is zero.
    int end;
  };
  using Pieces = llvm::SmallVector<Piece, 2>;
  /// Neighbouring pieces of one value, each with the bit at which it lies here.
  using Bundle = llvm::SmallVector<std::pair<Piece, int>, 1>;

  static int getWidth(mlir::Type type);
  void append(Piece piece);
  /// The pieces of `count` bits from bit `first` on.
  Pieces cut(int first, int count) const;
  Pieces cutElements(int first, int count) const {
    return cut(first * elementBits, count * elementBits);
  }
  llvm::SmallVector<Bundle> getBundles() const;
  /// One dword from bytes or halves of others.
  static Int transpose(mlir::ImplicitLocOpBuilder &b,
                       llvm::ArrayRef<Piece> pieces);
  static llvm::SmallVector<Int> pack(mlir::ImplicitLocOpBuilder &b,
                                     const Pieces &part);
  static mlir::Value join(mlir::ImplicitLocOpBuilder &b, const Pieces &part);
  mlir::Value toScalar(mlir::ImplicitLocOpBuilder &b, const Piece &piece) const;
  mlir::Value toVector(mlir::ImplicitLocOpBuilder &b, const Pieces &part) const;

  mlir::Type element;
  int elementBits = 1, bits = 0;
  Pieces pieces;
};

} // namespace rocq::block

#endif // ROCQ_CONVERSION_BLOCKTOTILE_REGISTERS_H
