//===- Route.h - How two formats reach a matrix instruction -----*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The planner is pure: from a chip and two formats it gives the instruction,
// how each operand becomes what that instruction reads, and where each scale
// applies. The matmul is computed transposed, with the weights (rhs) as the
// instruction's A, because only A can be sparse.
//
// For f16 x uint4_g128 on gfx942 it gives v_mfma_f32_16x16x16_f16, a span of 32
// and vectors of 8: lane 17 (row 1, lane group 1) holds k = 8..15 of each span,
// which is one 16-byte read of activations and feeds two instructions.
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_PLANNING_ROUTE_H
#define ROCQ_PLANNING_ROUTE_H

#include "rocq/Numerics/Format.h"
#include "rocq/Target/MatrixInstruction.h"

namespace rocq {

enum class Recipe : uint8_t {
  /// The instruction reads the stored codes.
  AsStored,
  /// OCP bytes, which packing rewrites as FNUZ bytes of half the value.
  AsFnuz,
  /// Activations only: decoded once, when they are packed.
  Expanded,
  /// Or-ed into the mantissa of a constant, two at a time.
  IntegerToF16,
  /// The same pairs, each half through a v_fma_mix_f32 and back to 16 bits.
  IntegerToBF16,
  /// The same pairs as subnormals, each half through a v_fma_mix that applies
  /// a scale and a minimum of f32.
  Compound,
  /// Ternary to 16 bits: a table of the block's four values, or FP4's
  /// conversion where there is no scale to apply.
  Ternary,
  /// Moved into bytes, four at a time.
  IntegerToI8,
  /// FP4 or FP6 to FP8, or FP4 to f16, by byte-permute look-ups.
  LookUp,
  /// v_cvt_scalef32_pk_*.
  ScaledConversion,
  /// To f32, and back to 16 bits. Slow, but takes every element.
  ThroughF32,
  /// An f16 as the sum of two bf16 terms.
  SplitF16,
};

/// Where the scale of a block is applied.
enum class Scaling : uint8_t {
  None,
  Instruction,
  Widening,
  PartialSum,
  Epilogue
};

llvm::StringRef getName(Recipe recipe);
llvm::StringRef getName(Scaling scaling);

/// FP8 or BF8, whichever holds a float element of up to eight bits.
MatrixType getByteType(Element element);

/// FP6 moves into a byte with its exponent field as it is, under the byte's
/// larger bias. This factor makes up for that.
float getFp6ByteFactor(const Chip &chip, Element element);

/// The recipe that turns elements into `type` exactly, if there is one.
std::optional<Recipe> findRecipe(const Chip &chip, const Format &format,
                                 MatrixType type, bool isWeight);

struct OperandRoute {
  Format format;
  MatrixType type;
  Recipe recipe;
  Scaling scaling;
  /// How many consecutive positions along K a lane holds.
  int vector = 0;
  /// What the instruction reads, times this, is the element's value.
  float factor = 1;

  bool operator==(const OperandRoute &) const = default;

  bool isNative() const { return recipe <= Recipe::AsFnuz; }
  /// Whether the K loop decodes it, if it is the weights.
  bool isWidened() const { return !isNative() && recipe != Recipe::SplitF16; }
  int getTerms() const { return recipe == Recipe::SplitF16 ? 2 : 1; }
  /// Whether the scales change along K, so that the K loop must load them.
  bool hasBlockScales() const {
    return scaling != Scaling::None && scaling != Scaling::Epilogue;
  }
  /// The bits of a packed weight in each of its planes, from the lowest. Each
  /// plane is an array of its own, and a power of two wide.
  llvm::SmallVector<int, 2> getPlanes() const;
  /// Bits that an element takes once packed.
  int getPackedBits() const;
  /// Bytes that a position takes once packed, with its share of the scales.
  double getPackedBytes(bool isSparse = false) const;
  /// Positions along K that share a scale; a whole row counts as 2^30.
  int getBlockK() const {
    return format.blockColumns == Format::whole ? 1 << 30 : format.blockColumns;
  }
  /// Vector instructions to make eight weights what the instruction reads.
  int getWideningCost(const Chip &chip) const;
  /// Those of them that come before the recipe's own.
  int getFetchingCost() const;
};

/// Whether a scaled weight is rounded to the activations' type, where the
/// matmul's contract allows that.
enum class Rounding : uint8_t { Never, WhereFaster, Always };

struct Route {
  const MatrixInstruction *instruction;
  OperandRoute lhs, rhs;
  /// Lane groups of a wave.
  int laneGroups;
  /// The K of one fragment: a multiple of the instruction's.
  int span;
  /// Whether a tiling may leave the scales that widening applies to its partial
  /// sums. The packed weights are the same.
  bool mayDeferScales = false;

  bool isSparse() const { return instruction->isSparse(); }
  bool isNative() const { return lhs.isNative() && rhs.isNative(); }
  bool accumulatesIntegers() const { return rhs.type == MatrixType::I8; }
  /// The K that may be summed before scales apply; 0 for no limit.
  int getPartialK() const;
  /// Weights that a lane holds of `k` positions.
  int getLaneWeights(int k) const {
    return k / laneGroups / (isSparse() ? 2 : 1);
  }
  int getLaneActivations(int k) const {
    return instruction->repeatsOperands() ? k : k / laneGroups;
  }
  /// Vector instructions that make eight weights, once widened, whole rows.
  int getExchangingCost() const;
  /// The registers that a lane's part of 16 rows by `k` takes, as the
  /// instruction reads it.
  int getLhsRegisters(int k) const {
    return getLaneActivations(k) * getBits(lhs.type) / 32;
  }
  int getRhsRegisters(int k) const {
    return (instruction->repeatsOperands() ? k : getLaneWeights(k)) *
           getBits(rhs.type) / 32;
  }
  /// The least K at which a lane's packed weights are whole registers.
  int getLeastK() const;
  int getCycles() const { return instruction->getCycles(rhs.type, lhs.type); }
  std::string getMnemonic() const {
    return instruction->getMnemonic(rhs.type, lhs.type);
  }
};

/// Takes a 16x16 instruction: the 32x32 ones do the same work in a cycle, and
/// throttle on power. A `mnemonic` that is not empty pins the instruction.
llvm::Expected<Route> planRoute(const Chip &chip, const Format &lhs,
                                const Format &rhs, bool isSparse, int64_t k,
                                llvm::StringRef mnemonic = "",
                                Rounding rounding = Rounding::WhereFaster);

/// The route for waves of so many fragments of activations. With few, there are
/// fewer partial sums to scale than weights.
Route adaptRoute(const Chip &chip, const Route &route, int rowFragments);

} // namespace rocq

#endif // ROCQ_PLANNING_ROUTE_H
