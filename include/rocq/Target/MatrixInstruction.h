//===- MatrixInstruction.h - The matrix instruction table -------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// An instruction multiplies A, m x k, by B, n x k, along their columns, and
// adds the result to its accumulators, C. Lane l holds row l % m of A and of B,
// and belongs to lane group l / m. The lane groups take turns along K, a vector
// each, so a row of the table needs only the lengths of its vectors to give its
// layouts.
//
// v_mfma_f32_16x16x16_f16 has vectors of 4. Lane 17 is row 1 of lane group 1:
// it holds positions 4 to 7 of row 1 of A, and of B, and the sums of row 1 of B
// with rows 4 to 7 of A.
//
// On RDNA3 every lane needs all 16 positions of its row. An operand with
// vectors of 16 is held so. One with shorter vectors is dealt to the lane
// groups as on any other chip, and they exchange their shares before they
// multiply.
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_TARGET_MATRIXINSTRUCTION_H
#define ROCQ_TARGET_MATRIXINSTRUCTION_H

#include "rocq/Layout/Layout.h"
#include "rocq/Target/Target.h"

#include <optional>
#include <string>

namespace rocq {

/// The side of the instructions that matmuls use.
constexpr int fragmentRows = 16;

/// What an instruction reads. The first five are numbered as the block-scaled
/// instruction numbers them. FP8 and BF8 mean the chip's own encodings.
enum class MatrixType : uint8_t { FP8, BF8, FP6, BF6, FP4, F16, BF16, I8 };

int getBits(MatrixType type);
llvm::StringRef getName(MatrixType type);
std::optional<MatrixType> findMatrixType(llvm::StringRef name);

struct MatrixInstruction {
  /// The types that either operand may have.
  enum class Inputs : uint8_t { F16, BF16, I8, F8, F8F6F4 };

  /// The positions along K that share a scale, where the instruction takes any.
  static constexpr int scaleBlock = 32;

  /// It lacks the types of the operands where the inputs are F8.
  llvm::StringRef mnemonic;
  FeatureSet features;
  Inputs inputs;
  int m, n, k;
  /// For how long it holds its SIMD's matrix core.
  int cycles;
  /// How many neighbours a lane holds: along K in A and B, and along A's rows
  /// in C.
  int aVector, bVector, cVector;
  /// Whether A is 2:4.
  bool hasSparseA = false;

  bool isSparse() const { return hasSparseA; }
  /// Whether both lane groups must give it the same operands.
  bool repeatsOperands() const {
    return features.contains({Feature::RepeatedWmma});
  }
  /// Whether it stands for the dense instruction, for which A gets its zeros
  /// back.
  bool isDensified() const { return isSparse() && repeatsOperands(); }
  /// Whether a lane with such vectors holds all positions of its rows.
  bool holdsWholeRows(int vector) const {
    return repeatsOperands() && vector >= k;
  }
  /// Lane group g gives the E8M0 scales of block g of its rows, whichever
  /// positions it holds.
  bool takesScales() const { return inputs == Inputs::F8F6F4; }
  llvm::ArrayRef<MatrixType> getTypes() const;
  bool takes(MatrixType type) const;
  int getWaveSize() const {
    return features.contains({Feature::Wmma}) ? 32 : 64;
  }
  int getLaneGroups() const { return getWaveSize() / m; }
  int getLaneAccumulators() const { return m * n / getWaveSize(); }
  int getCycles(MatrixType a, MatrixType b) const;
  std::string getMnemonic(MatrixType a, MatrixType b) const;
  /// For attributes. A suffix tells it from another chip's of the same
  /// mnemonic.
  std::string getName(MatrixType a, MatrixType b) const;

  /// From Register and Lane to the operand's Row, and to the position along K
  /// as Column. Register counts elements, and in a sparse A all positions, kept
  /// or not.
  Layout getA(MatrixType type) const;
  Layout getB(MatrixType type) const;
  /// From Register and Lane to B's row as Row, and A's row as Column.
  Layout getC() const;
  /// The layout of 16 or 32 rows by `columns`, in vectors of any length.
  Layout dealVectors(int columns, int vector) const;
};

llvm::SmallVector<const MatrixInstruction *> getInstructions(const Chip &chip);

/// The row that `getName` spells so, or null.
const MatrixInstruction *findInstruction(llvm::StringRef mnemonic);

} // namespace rocq

#endif // ROCQ_TARGET_MATRIXINSTRUCTION_H
