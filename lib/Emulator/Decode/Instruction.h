//===- Instruction.h - A decoded instruction --------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_LIB_EMULATOR_DECODE_INSTRUCTION_H
#define ROCQ_LIB_EMULATOR_DECODE_INSTRUCTION_H

#include "Emulator/Decode/Operand.h"
#include "Emulator/Machine/Chip.h"

#include "llvm/ADT/SmallVector.h"

#include <array>
#include <functional>
#include <optional>
#include <string>

namespace rocq::emulator {

struct Erratum;
class Wave;

/// The classes that the counters report.
enum class Unit : uint8_t {
  Matrix,
  Valu,
  Salu,
  Lds,
  Load,
  OtherMemory,
  Wait,
  Barrier,
  Nop
};

/// The queues of outstanding memory operations. All but `Scalar` complete in
/// order.
enum class Queue : uint8_t { Lds, Load, Store, Scalar, None };
constexpr unsigned queueCount = 4;

/// The operations of each queue that a wait leaves outstanding.
using WaitCounts = std::array<uint8_t, queueCount>;
constexpr uint8_t noWait = 0xFF;
constexpr WaitCounts noWaits = {noWait, noWait, noWait, noWait};

struct Instruction {
  using Action = std::function<void(Wave &, const Instruction &)>;

  Action run;
  /// As printed, then the implicit ones.
  llvm::SmallVector<Operand, 6> operands;
  llvm::SmallVector<const Erratum *, 0> errata;
  Unit unit = Unit::Salu;
  Queue queue = Queue::None;
  WaitCounts waitsFor = noWaits;
  /// Whether it is a wait until all vector instructions have their results.
  bool drainsVectorResults = false;
  /// Whether `run` only computes registers from registers.
  bool isPure = false;
  /// Whether it compares its second operand with its third.
  bool compares = false;
  /// Whether its results may depend on what other workgroups do meanwhile.
  bool communicates = false;
  /// How a vector result reaches the next vector instruction.
  enum class Forwarding : uint8_t { Plain, Transcendental, Shifted, Dot };
  Forwarding forwarding = Forwarding::Plain;
  bool fallsThrough = true;
  bool jumpsIndirectly = false;
  /// A mask of the operands whose register number M0 is added to.
  uint8_t relativeOperands = 0;
  uint8_t waitStates = 1;
  uint8_t matrixCycles = 0;
  /// Whether it multiplies f32 or f64, which has timing rules of its own.
  bool isWideMatrix = false;
  uint8_t size = 4;
  /// The position in its program, and that of the branch target.
  uint32_t index = 0;
  uint32_t targetIndex = 0;
  std::optional<uint64_t> target;
  uint64_t address = 0;
  std::string text;

  /// Without the encoding's suffix.
  llvm::StringRef mnemonic() const;
};

} // namespace rocq::emulator

#endif // ROCQ_LIB_EMULATOR_DECODE_INSTRUCTION_H
