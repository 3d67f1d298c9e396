//===- Chip.h - What differs between the emulated chips ---------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_LIB_EMULATOR_MACHINE_CHIP_H
#define ROCQ_LIB_EMULATOR_MACHINE_CHIP_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/StringRef.h"

#include <cstdint>

namespace rocq::emulator {

/// RDNA 3.5 counts as RDNA3. LLVM's disassembler tells their instructions
/// apart.
enum class Family : uint8_t { Cdna, Rdna3, Rdna4 };

/// The sets of lanes that LDS serves together. Empty where an access simply
/// takes as many consecutive lanes as fill the banks.
using Phases = llvm::ArrayRef<uint64_t>;

struct Chip {
  llvm::StringRef name;
  Family family;
  /// Subtarget features for the disassembler.
  llvm::StringRef features;
  uint32_t ldsBytes;
  unsigned ldsBanks;
  Phases wideReadPhases;
  /// Whether "fp8" and "bf8" mean the FNUZ encodings rather than OCP's.
  bool hasFnuz;
  /// Whether anything is known of how a conversion to 8 bits overflows.
  bool overflowIsKnown;
  /// Wait states that a matrix result needs beyond those of CDNA3.
  unsigned extraMatrixWait;
  /// Whether f64 products take twice the cycles of CDNA3.
  bool hasSlowF64Matrix;
  /// Whether software must wait for the result of a transcendental.
  bool hasTranscendentalHazard;

  bool isCdna() const { return family == Family::Cdna; }
  bool isRdna3() const { return family == Family::Rdna3; }
  bool isRdna4() const { return family == Family::Rdna4; }
};

llvm::ArrayRef<Chip> chips();

} // namespace rocq::emulator

#endif // ROCQ_LIB_EMULATOR_MACHINE_CHIP_H
