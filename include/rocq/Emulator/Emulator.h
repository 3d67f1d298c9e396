//===- Emulator.h - Runs AMDGPU kernels on the CPU --------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_EMULATOR_EMULATOR_H
#define ROCQ_EMULATOR_EMULATOR_H

#include "rocq/CodeObject/CodeObject.h"
#include "rocq/Emulator/Counters.h"
#include "rocq/Emulator/Finding.h"
#include "rocq/Emulator/Memory.h"

#include <array>
#include <functional>
#include <memory>
#include <vector>

namespace rocq::emulator {

using Dim3 = std::array<uint32_t, 3>;

/// A loaded code object. It decodes each kernel at its first launch. Copies
/// share that work, and may be launched from several threads.
class Module {
public:
  /// Fails if the emulator does not know the chip.
  static llvm::Expected<Module> load(CodeObject object);

  const CodeObject &codeObject() const;

  class Image;
  Image &image() const { return *loaded; }

private:
  explicit Module(std::shared_ptr<Image> loaded) : loaded(std::move(loaded)) {}

  std::shared_ptr<Image> loaded;
};

struct Launch {
  Module module;
  std::string kernel;
  /// In workgroups.
  Dim3 grid = {1, 1, 1};
  Dim3 block = {1, 1, 1};
  /// The explicit arguments, at the offsets that the metadata gives. Pointers
  /// are device addresses. The emulator adds the hidden arguments.
  std::vector<uint8_t> arguments;
  uint32_t dynamicLdsBytes = 0;
};

struct TimingOptions {
  /// A device, or a chip for its usual device. If empty, the code object's.
  std::string device;
  /// Does not run the launch. Its counters then have nothing but the timing.
  bool only = false;
};

struct Options {
  /// Looks for uninitialized values, missing waits, races and hazards. The
  /// bounds of memory, deadlocks and the step limit are always checked.
  bool checks = true;
  /// Kinds of finding to turn off. An access that is out of bounds is then left
  /// out, and reads as zero. What a wave cannot go past is still a finding.
  std::vector<FindingKind> ignored;
  /// Goes past each fault that could be ignored, and fails at the end with the
  /// first fault of each kind at each instruction.
  bool keepGoing = false;
  /// Runs the waves of a workgroup by turns of one instruction, as a kernel
  /// needs that counts on their timing. Otherwise each runs far ahead.
  bool inStep = false;
  /// Fills in the distinct bytes and lines of the counters.
  bool countDistinct = true;
  /// Runs only these workgroups; all of them if empty.
  std::vector<Dim3> workgroups;
  /// The instructions that one wave may execute.
  uint64_t stepLimit = 20'000'000;
  /// The workgroups that a device holds at once, if they wait for each other.
  unsigned residentWorkgroups = 1024;
  /// Host threads; one per core if zero. Results do not depend on it.
  unsigned threads = 0;
  /// Called about ten times a second on the calling thread, with the
  /// workgroups done and in all. Returning false cancels the launch.
  std::function<bool(uint64_t done, uint64_t total)> progress;
  /// Set this if a kernel may wait for memory that another process writes. Its
  /// real-time counter then follows the host's clock, and waiting is no
  /// deadlock. Otherwise time is simulated, and runs ahead while all waves
  /// wait.
  bool realTime = false;
  /// Makes `launch` fill in `Counters::timing`.
  std::optional<TimingOptions> timing;
  /// Chooses the interleaving of `launchRanks`.
  uint64_t seed = 0;
};

/// Runs one kernel to its end.
llvm::Expected<Counters> launch(const Launch &launch, const Memory &memory,
                                const Options &options = {});

/// Runs each list of launches in order on a device of its own. The devices run
/// side by side and share `memory`, and a read of another's data that no
/// release and acquire ordered is a finding. Returns each device's counters.
llvm::Expected<std::vector<Counters>>
launchRanks(llvm::ArrayRef<std::vector<Launch>> ranks, const Memory &memory,
            const Options &options = {});

} // namespace rocq::emulator

#endif // ROCQ_EMULATOR_EMULATOR_H
