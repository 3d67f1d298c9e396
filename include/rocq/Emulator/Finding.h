//===- Finding.h - The faults of a kernel -----------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_EMULATOR_FINDING_H
#define ROCQ_EMULATOR_FINDING_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/Support/Error.h"

#include <cstdint>
#include <string>
#include <vector>

namespace rocq::emulator {

enum class FindingKind : uint8_t {
  OutOfBounds,
  Uninitialized,
  MissingWait,
  Race,
  GlobalRace,
  RaceBetweenRanks,
  Hazard,
  Erratum,
  OpenBehaviour,
  Misaligned,
  InactiveLanes,
  Deadlock,
  Trap,
  IllegalInstruction,
  UnknownInstruction
};

/// The words that its messages start with, such as "missing wait".
llvm::StringRef nameOf(FindingKind kind);

/// The kind of that name. Fails unless a launch can turn it off.
llvm::Expected<FindingKind> parseIgnorableKind(llvm::StringRef name);

/// One fault of one instruction.
struct Fault {
  FindingKind kind;
  /// Of the instruction, within the code object.
  uint64_t address = 0;
  std::string message;
};

/// Faults of the kernel, or an instruction that the emulator does not know.
/// Any other error is about the launch itself.
class Finding : public llvm::ErrorInfo<Finding, llvm::StringError> {
public:
  static char ID; // NOLINT(readability-identifier-naming)
  explicit Finding(std::vector<Fault> faults);

  /// Exactly one, unless `Options::keepGoing` is set.
  llvm::ArrayRef<Fault> faults() const { return all; }

private:
  std::vector<Fault> all;
};

} // namespace rocq::emulator

#endif // ROCQ_EMULATOR_FINDING_H
