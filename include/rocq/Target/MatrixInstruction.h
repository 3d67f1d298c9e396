//===- MatrixInstruction.h - The matrix instruction table -------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Every instruction here computes a 16x16 tile, D += A * B^T. Lane l holds row
// l % 16 of A and of B, and belongs to lane group l / 16, which decides the
// positions along K that it holds. The 32x32 shapes are left out: they do the
// same work per cycle, and throttle on power.
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_TARGET_MATRIXINSTRUCTION_H
#define ROCQ_TARGET_MATRIXINSTRUCTION_H

#include "rocq/Target/Target.h"

#include <optional>
#include <string>

namespace rocq {

/// The side of an instruction's tile.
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

  /// Both names lack the types of the operands where the inputs are F8.
  llvm::StringRef mnemonic;
  llvm::StringRef intrinsic;
  FeatureSet features;
  Inputs inputs;
  int depth;
  /// For an instruction whose A is 2:4: how many consecutive positions along K
  /// a lane holds of it. Zero for a dense instruction.
  int sparseRun = 0;

  bool isSparse() const { return sparseRun != 0; }
  bool takesScales() const { return inputs == Inputs::F8F6F4; }
  bool takes(MatrixType type) const;
  /// For how long it holds its SIMD's matrix core.
  int getCycles(MatrixType a, MatrixType b) const;
  std::string getMnemonic(MatrixType a, MatrixType b) const;
  std::string getIntrinsic(MatrixType a, MatrixType b) const;
};

llvm::SmallVector<const MatrixInstruction *> getInstructions(const Chip &chip);

} // namespace rocq

#endif // ROCQ_TARGET_MATRIXINSTRUCTION_H
