//===- Operation.h - What an instruction asks of a unit ---------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_LIB_EMULATOR_TIMING_OPERATION_H
#define ROCQ_LIB_EMULATOR_TIMING_OPERATION_H

#include "Emulator/Decode/Program.h"
#include "Emulator/Timing/Hardware.h"

namespace rocq::emulator {

/// What the text of an instruction says about its timing.
struct Operation {
  enum Kind : uint8_t {
    Matrix,
    Vector,
    Scalar,
    Lds,
    Memory,
    ScalarMemory,
    Branch,
    Wait,
    Barrier,
    Nop,
    End
  };

  Kind kind = Scalar;
  /// For how long it keeps its wave, and its pipe, from issuing another.
  uint16_t issueCycles = 0, pipeCycles = 0;
  /// Until its result can be used, on a chip that tracks that.
  uint16_t latency = 0;

  /// For how long a matrix instruction keeps out any instruction that reads
  /// vector registers, a vector instruction, and one that `isPacked`.
  uint8_t registerHold = 0, vectorHold = 0, packedHold = 0;
  /// Whether it takes a slot of its own to read scales.
  bool isScaled = false;
  /// Packed f32 arithmetic or a dot product, which needs the matrix core.
  bool isPacked = false;
  /// Whether it may read or write lanes that are not active.
  bool crossesLanes = false;
  /// Whether some active lanes of its result may keep their old values.
  bool keepsLanes = false;

  /// What it does to its memory; an atomic does both.
  bool reads = false, writes = false;
  bool loadsToLds = false, bypassesCaches = false;
  enum class Space : uint8_t { Global, Flat, Scratch } space = Space::Global;
  /// The operand that holds the address in LDS, or the data for other memory.
  uint8_t ldsAddress = 0, data = 0;
  /// For each lane: one access, and all that go to and come from LDS.
  uint8_t elementBytes = 4, toLdsBytes = 0, fromLdsBytes = 0;
  /// Of each access to LDS. Empty if it only crosses lanes.
  llvm::SmallVector<uint32_t, 2> ldsOffsets;

  /// Those of a wait, or zeros at the wave's end.
  WaitCounts waitsFor = noWaits;
  bool signalsBarrier = false, awaitsBarrier = false;
  std::optional<uint8_t> priority;
};

/// One for each of the program's instructions.
std::vector<Operation> classify(const Program &program, const Chip &chip,
                                const UnitDesign &unit);

} // namespace rocq::emulator

#endif // ROCQ_LIB_EMULATOR_TIMING_OPERATION_H
