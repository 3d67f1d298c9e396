//===- Taint.cpp - Values that hardware does not define -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Emulator/Checks/Taint.h"

#include "Emulator/Machine/Wave.h"

#include "llvm/Support/FormatVariadic.h"

using namespace llvm;

namespace rocq::emulator {

FindingKind Origin::findingKind() const {
  static constexpr FindingKind kinds[] = {
      FindingKind::Uninitialized, FindingKind::OutOfBounds, FindingKind::Race,
      FindingKind::MissingWait, FindingKind::OpenBehaviour};
  return kinds[kind];
}

std::string Origin::describe() const {
  std::string access =
      formatv("`{0}` at {1:x} (wave {2}, lane {3})", instruction->text,
              instruction->address, wave, lane);
  std::string write;
  if (other)
    write = formatv("`{0}` at {1:x} (wave {2})", other->text, other->address,
                    otherWave);
  switch (kind) {
  case Uninitialized:
    return formatv("{0} read LDS byte {1}, which nothing had written", access,
                   ldsAddress);
  case OutOfBounds:
    return formatv("{0} read LDS byte {1}, past the end of the workgroup's LDS",
                   access, ldsAddress);
  case Race:
    return formatv("{0} accessed LDS byte {1}, which {2} writes, with no "
                   "barrier between them",
                   access, ldsAddress, write);
  case MissingWait:
    return formatv(
        "{0} accessed LDS byte {1} before a wait covered its write by {2}{3}",
        access, ldsAddress, write,
        wave == otherWave
            ? ""
            : "; unless that wait precedes the barrier, they race");
  case Open:
    return formatv("{0} depends on {1}, which the manuals do not settle",
                   access, question);
  }
  llvm_unreachable("every kind is handled");
}

void Taint::reset() {
  if (taintedCount)
    origins.fill(0);
  taintedCount = 0;
}

OriginId Taint::originOf(const Operand &operand) const {
  for (unsigned reg = operand.first; taintedCount && reg < operand.end(); ++reg)
    if (origins[reg])
      return origins[reg];
  return 0;
}

bool Taint::touches(const Instruction &instruction) const {
  return taintedCount && any_of(instruction.operands, [&](const Operand &use) {
           return originOf(use) != 0;
         });
}

void Taint::add(unsigned reg, unsigned lane, uint32_t bits, OriginId origin) {
  if (!bits || !origin)
    return;
  if (!shadow)
    shadow = std::make_unique_for_overwrite<Row[]>(reg::end);
  if (!origins[reg]) {
    shadow[reg].fill(0);
    ++taintedCount;
  }
  origins[reg] = origin;
  shadow[reg][lane] |= bits;
}

void Taint::clear(unsigned reg, uint64_t lanes, uint32_t bits) {
  if (!origins[reg])
    return;
  uint32_t left = 0;
  for (unsigned lane = 0; lane < maxLanes; ++lane)
    left |= shadow[reg][lane] &= hasBit(lanes, lane) ? ~bits : ~0u;
  if (!left) {
    origins[reg] = 0;
    --taintedCount;
  }
}

namespace {
/// A register that an instruction uses, across the trial runs.
struct Trial {
  /// Not `Row`, whose alignment a SmallVector does not keep on the heap.
  std::array<uint32_t, maxLanes> before, undefined, firstResult, differing;
  MutableArrayRef<uint32_t> words;
  unsigned reg;
  bool isWritten;
  OriginId origin;
};

/// What undefined bits might be.
enum class Guess : uint8_t {
  Zero,
  /// -1, or NaN.
  Ones,
  /// Positive in every float format, and different in each register and lane.
  Large,
  /// The same as what they are compared with.
  Equal
};
} // namespace

static Row guessValues(const Wave &wave, const Instruction &instruction,
                       unsigned reg, Guess guess) {
  Row values;
  values.fill(guess == Guess::Ones ? ~0u : 0);
  for (unsigned lane = 0; guess == Guess::Large && lane < maxLanes; ++lane)
    values[lane] = 0x77777777 - (reg + lane) % 7 * 0x01010101;
  for (unsigned side = 1; guess == Guess::Equal && side <= 2; ++side) {
    const Operand &own = instruction.operands[side];
    const Operand &other = instruction.operands[3 - side];
    if (reg < own.first || reg >= own.end())
      continue;
    Row spare;
    const Row &target =
        wave.source(other, other.count == 1 ? 0 : reg - own.first, spare);
    for (unsigned lane = 0; lane < maxLanes; ++lane)
      values[lane] = target[lane] >> other.shift << own.shift;
  }
  return values;
}

void Taint::propagate(Wave &wave, const Instruction &instruction) {
  SmallVector<Trial, 16> trials;
  OriginId cause = 0;
  for (const Operand &operand : instruction.operands) {
    if (operand.isRead && !cause)
      cause = originOf(operand);
    for (unsigned reg = operand.first; reg < operand.end(); ++reg) {
      if (!operand.isWritten && !origins[reg])
        continue;
      auto *trial = find_if(trials, [&](Trial &t) { return t.reg == reg; });
      if (trial == trials.end()) {
        trial = &trials.emplace_back();
        trial->reg = reg;
        trial->words = wave.words(reg);
        trial->origin = origins[reg];
        copy(trial->words, trial->before.begin());
        if (origins[reg])
          trial->undefined = shadow[reg];
      }
      trial->isWritten |= operand.isWritten;
    }
  }

  for (Guess guess : {Guess::Zero, Guess::Ones, Guess::Large, Guess::Equal}) {
    if (guess == Guess::Equal && !instruction.compares)
      continue;
    for (Trial &trial : trials)
      copy(ArrayRef(trial.before.data(), trial.words.size()),
           trial.words.begin());
    for (Trial &trial : trials) {
      Row values = guessValues(wave, instruction, trial.reg, guess);
      for (size_t i = 0; i < trial.words.size(); ++i)
        trial.words[i] ^= (trial.words[i] ^ values[i]) & trial.undefined[i];
    }
    instruction.run(wave, instruction);
    for (Trial &trial : trials) {
      if (guess == Guess::Zero)
        copy(trial.words, trial.firstResult.begin());
      for (size_t i = 0; i < trial.words.size(); ++i)
        trial.differing[i] |= trial.words[i] ^ trial.firstResult[i];
    }
  }

  for (Trial &trial : trials) {
    std::copy_n(trial.before.begin(), trial.words.size(), trial.words.begin());
    if (trial.isWritten)
      clear(trial.reg, ~uint64_t(0));
  }
  instruction.run(wave, instruction);
  for (Trial &trial : trials)
    for (size_t i = 0; trial.isWritten && i < trial.words.size(); ++i)
      add(trial.reg, i, trial.differing[i], cause ? cause : trial.origin);
}

} // namespace rocq::emulator
