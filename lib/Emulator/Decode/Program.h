//===- Program.h - The decoded instructions of one kernel -------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_LIB_EMULATOR_DECODE_PROGRAM_H
#define ROCQ_LIB_EMULATOR_DECODE_PROGRAM_H

#include "Emulator/Decode/Instruction.h"
#include "rocq/Emulator/Emulator.h"

#include "llvm/Support/AMDHSAKernelDescriptor.h"

#include <map>
#include <mutex>

namespace rocq::emulator {

/// Where the emulator puts a code object, and what it adds to a launch.
constexpr uint64_t imageBase = uint64_t(8) << 40;
constexpr uint64_t packetBase = imageBase + (uint64_t(1) << 36);
constexpr uint64_t argumentBase = imageBase + (uint64_t(2) << 36);

inline bool isInternal(const Region &region) {
  return region.address >= imageBase && region.address <= argumentBase;
}

struct Program {
  const KernelInfo &info;
  llvm::amdhsa::kernel_descriptor_t descriptor = {};
  unsigned lanes = 0;
  /// Ordered by address. Execution cannot run past the last one.
  std::vector<Instruction> instructions;
  uint32_t entry = 0;
  /// One past the last vector register that it may use, and the one that is a0.
  unsigned vectorEnd = reg::firstVector;
  unsigned accumulatorBase = reg::firstVector;
  bool communicates = false;

  /// The instruction at `address` within the code object, or null.
  const Instruction *at(uint64_t address) const;
  /// One past the last register that the descriptor grants in the file of
  /// `reg`.
  unsigned endOfFile(unsigned reg) const;
};

/// A code object as it lies in device memory.
class Module::Image {
public:
  Image(CodeObject object, const Chip &chip)
      : object(std::move(object)), chip(chip) {}

  llvm::Error load();
  /// Decodes the kernel unless that has been done.
  llvm::Expected<const Program &> program(llvm::StringRef kernel);

  const CodeObject object;
  const Chip &chip;
  /// The segments, at `imageBase`.
  Memory memory;

private:
  std::vector<uint8_t> bytes;
  std::mutex mutex;
  std::map<const KernelInfo *, Program> programs;
};

/// Decodes what can be reached from `entry` in `code`. An instruction that is
/// not known becomes one that reports so when it runs.
llvm::Error decode(Program &program, const Chip &chip,
                   const CodeObject::Segment &code, uint64_t entry);

} // namespace rocq::emulator

#endif // ROCQ_LIB_EMULATOR_DECODE_PROGRAM_H
