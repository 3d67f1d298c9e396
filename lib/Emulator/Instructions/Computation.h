//===- Computation.h - Runs an operation on registers -----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_LIB_EMULATOR_INSTRUCTIONS_COMPUTATION_H
#define ROCQ_LIB_EMULATOR_INSTRUCTIONS_COMPUTATION_H

#include "Emulator/Instructions/CrossLane.h"
#include "Emulator/Instructions/Operations.h"

namespace rocq::emulator {

/// An operation, with where its sources come from and where its result goes.
/// Packed and dual instructions have two computations.
struct Computation {
  /// A field of one of the instruction's operands.
  struct Place {
    uint8_t operand = 0;
    /// The register within the operand.
    uint8_t word = 0;
    uint8_t shift = 0, width = 32;
    bool signExtends = false;
  };

  struct Source : Place {
    /// Sign bits to clear, and then to flip.
    uint32_t clear = 0, flip = 0;
  };

  struct Result {
    Row low, high, flag;
    uint64_t lanes;
  };

  void compute(Wave &wave, const Instruction &instruction,
               Result &result) const;
  void commit(Wave &wave, const Instruction &instruction, Result &result) const;

  LaneOperation operation;
  llvm::SmallVector<Source, maxSources> sources;
  Place target;
  /// Whether the rest of the target's register stays, instead of being cleared.
  bool preserves = false;
  /// The operands that take the operation's flag, and a copy of a mask.
  std::optional<uint8_t> flagOperand, execOperand;
  /// Whether the result is that of one lane, whatever EXEC is.
  bool isScalar = false;
  bool clamps = false;
  float factor = 1;
  /// Applies to the first source.
  std::optional<Shuffle> shuffle;

private:
  bool flushes(const Wave &wave, Type type, bool isInput) const;
  void finishFloat(const Wave &wave, Result &result) const;
};

} // namespace rocq::emulator

#endif // ROCQ_LIB_EMULATOR_INSTRUCTIONS_COMPUTATION_H
