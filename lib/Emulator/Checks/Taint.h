//===- Taint.h - Values that hardware does not define -----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_LIB_EMULATOR_CHECKS_TAINT_H
#define ROCQ_LIB_EMULATOR_CHECKS_TAINT_H

#include "Emulator/Decode/Instruction.h"
#include "Emulator/Machine/Lanes.h"
#include "rocq/Emulator/Finding.h"

#include <memory>

namespace rocq::emulator {

/// Why some bits are not defined. Reading such bits is harmless; it is a
/// finding only when they reach memory, an address or a branch.
struct Origin {
  enum Kind : uint8_t {
    Uninitialized,
    OutOfBounds,
    /// LDS that another wave wrote with no barrier since.
    Race,
    /// LDS whose write no wait has covered.
    MissingWait,
    /// Behaviour that the manuals leave open; see `question`.
    Open
  };

  Kind kind;
  const Instruction *instruction;
  unsigned wave;
  unsigned lane;
  uint32_t ldsAddress = 0;
  /// The write that it conflicts with.
  const Instruction *other = nullptr;
  unsigned otherWave = 0;
  llvm::StringRef question;

  FindingKind findingKind() const;
  std::string describe() const;
};

/// Numbers the origins of a workgroup from 1; 0 means that all is defined.
using OriginId = uint32_t;

/// The undefined bits of a wave's registers.
class Taint {
public:
  void reset();
  bool touches(const Instruction &instruction) const;
  /// The origin of one of the operand's undefined bits, or 0.
  OriginId originOf(const Operand &operand) const;
  /// For a scalar register, `lane` must be 0.
  uint32_t bits(unsigned reg, unsigned lane) const {
    return origins[reg] ? shadow[reg][lane] : 0;
  }
  void add(unsigned reg, unsigned lane, uint32_t bits, OriginId origin);
  /// Marks `bits` of the given lanes as defined.
  void clear(unsigned reg, uint64_t lanes, uint32_t bits = ~0u);

  /// Runs a pure instruction, and finds out which bits of its results depend
  /// on undefined ones by running it with several values in their place. That
  /// needs no rule per instruction, and never blames a bit that was masked,
  /// deselected or left in an unused row of a matrix.
  void propagate(Wave &wave, const Instruction &instruction);

private:
  /// A row is valid only while its origin is not 0.
  std::unique_ptr<Row[]> shadow;
  std::array<OriginId, reg::end> origins = {};
  unsigned taintedCount = 0;
};

} // namespace rocq::emulator

#endif // ROCQ_LIB_EMULATOR_CHECKS_TAINT_H
