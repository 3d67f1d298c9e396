//===- Wave.h - The state of one wavefront ----------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_LIB_EMULATOR_MACHINE_WAVE_H
#define ROCQ_LIB_EMULATOR_MACHINE_WAVE_H

#include "Emulator/Checks/Hazards.h"
#include "Emulator/Checks/Scoreboard.h"
#include "Emulator/Checks/Taint.h"
#include "Emulator/Machine/Scratch.h"
#include "rocq/Emulator/Finding.h"

#include "llvm/ADT/Twine.h"

namespace rocq::emulator {

struct Program;
class Workgroup;

/// Fields of the MODE register.
namespace mode {
constexpr uint32_t rounding32 = 3, roundingOther = 3 << 2;
/// For f32. Those for f16 and f64 are the next two bits.
constexpr uint32_t keepInputDenormals = 1 << 4, keepOutputDenormals = 1 << 5;
constexpr uint32_t dx10Clamp = 1 << 8, ieee = 1 << 9;
constexpr uint32_t saturateOverflow = 1 << 23, skipVectors = 1 << 28;
} // namespace mode

/// The commonest effect that undefined bits must not have.
constexpr llvm::StringRef usedAsAddress = "is used as an address";

class Wave {
public:
  enum class State : uint8_t {
    Running,
    /// Has paused, as it waits for memory to change.
    Polling,
    AtBarrier,
    Ended
  };

  Wave(Workgroup &group, unsigned index);

  /// Returns to the kernel's entry, with rubbish in the registers.
  void reset();
  /// Executes at most `budget` instructions, until it blocks or ends.
  void run(uint64_t budget);
  /// Whether s_setvskip has turned that instruction off.
  bool skips(const Instruction &instruction) const;

  Row &row(unsigned reg) {
    assert(reg >= reg::firstVector && reg < reg::end);
    return vectors[reg - reg::firstVector];
  }
  const Row &row(unsigned reg) const {
    return const_cast<Wave &>(*this).row(reg);
  }
  /// One word for a scalar register, and one per lane for a vector register.
  llvm::MutableArrayRef<uint32_t> words(unsigned reg) {
    if (reg < reg::firstVector)
      return scalars[reg];
    return {row(reg).data(), lanes};
  }

  /// The value of a constant, or of one or two scalar registers.
  uint64_t scalar(const Operand &operand) const {
    if (operand.kind != Operand::Register)
      return operand.value;
    if (operand.isVector())
      return 0;
    uint64_t high = operand.count > 1 ? scalars[operand.first + 1] : 0;
    return scalars[operand.first] | high << 32;
  }
  void setScalar(const Operand &operand, uint64_t value) {
    if (!operand.isScalar())
      return;
    scalars[operand.first] = value;
    if (operand.count > 1)
      scalars[operand.first + 1] = value >> 32;
  }
  /// Register `word` of any operand; one that is not a vector is spread over
  /// `spare`.
  const Row &source(const Operand &operand, unsigned word, Row &spare) const {
    if (operand.isVector())
      return row(operand.first + word);
    spare.fill(word < 2 ? scalar(operand) >> 32 * word : 0);
    return spare;
  }
  /// Writes `bits` of the lanes in `mask`.
  void write(unsigned reg, const Row &values, uint64_t mask,
             uint32_t bits = ~0u);

  uint64_t allLanes() const { return lowBits(lanes); }
  uint64_t exec() const {
    return scalar(Operand::registers(reg::exec, 2)) & allLanes();
  }

  /// Ends the launch with a finding about the current instruction. Without a
  /// lane, it names the first active one.
  void fail(FindingKind kind, const llvm::Twine &message,
            std::optional<unsigned> lane = {});
  /// The same for a fault that the launch may ignore or go past. This and the
  /// next two return whether the wave goes on.
  bool report(FindingKind kind, const llvm::Twine &message,
              std::optional<unsigned> lane = {});
  /// Reports that undefined bits have had the given effect.
  bool reportTaint(OriginId origin, llvm::StringRef effect,
                   std::optional<unsigned> lane = {});
  /// Reports undefined bits in those lanes of `operand`, if there are any.
  bool requireDefined(const Operand &operand, llvm::StringRef effect,
                      uint64_t mask = ~uint64_t(0));
  /// The origin of a result that rests on `question`; 0 if that is not checked.
  OriginId openQuestion(llvm::StringRef question, unsigned lane);

  /// Pauses the wave if this instruction has seen the same thing before.
  void poll(uint64_t hash);

  Workgroup &group;
  const Program &program;
  const Chip &chip;
  const unsigned index;
  const unsigned lanes;
  const bool checks;

  State state = State::Ended;
  const Instruction *current = nullptr;
  /// The index of the next instruction.
  uint32_t next = 0;
  uint64_t steps = 0;
  uint32_t mode = 0;
  /// The operands of vector instructions that M0 indexes, as on CDNA.
  uint8_t indexedOperands = 0;
  /// The barriers that it has signalled and waited for.
  uint64_t signalled = 0, passed = 0;
  /// Hashes of what it has polled since it last wrote to memory.
  llvm::SmallVector<uint64_t, 8> polls;
  std::array<uint32_t, reg::firstVector> scalars;

  Scratch scratch;
  Taint taint;
  Scoreboard scoreboard;

private:
  void execute(const Instruction &instruction);
  void executeIndexed(const Instruction &instruction);
  Fault locate(FindingKind kind, const llvm::Twine &message,
               std::optional<unsigned> lane) const;

  Hazards hazards;
  std::unique_ptr<Row[]> vectors;
};

} // namespace rocq::emulator

#endif // ROCQ_LIB_EMULATOR_MACHINE_WAVE_H
