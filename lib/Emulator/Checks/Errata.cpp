//===- Errata.cpp - Instructions that a chip gets wrong -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Emulator/Checks/Errata.h"

#include "Emulator/Machine/Wave.h"

using namespace llvm;

namespace rocq::emulator {

/// The conversions of 32 values take several passes.
static bool overwritesItsSource(const Instruction &instruction) {
  StringRef name = instruction.mnemonic();
  if (!name.starts_with("v_cvt_scalef32_") ||
      !(name.contains("_2xpk16_") || name.contains("_pk32_")))
    return false;
  const Operand &result = instruction.operands[0];
  return any_of(drop_begin(instruction.operands), [&](const Operand &source) {
    return source.first < result.end() && result.first < source.end();
  });
}

static bool broadcastsHighFactor(const Instruction &instruction) {
  return instruction.mnemonic() == "v_pk_fma_f32" &&
         StringRef(instruction.text).contains("op_sel:[0,1,0]");
}

static bool isScaledMatrix(const Instruction &instruction) {
  return instruction.mnemonic().starts_with("v_mfma_scale_");
}

static bool isMasked(const Wave &wave, const Instruction &) {
  return wave.exec() != wave.allLanes();
}

/// A power of two as an f32 has no other bits, and means what it seems to.
static bool losesBitsOfScale(const Wave &wave, const Instruction &matrix) {
  return any_of(ArrayRef(matrix.operands).slice(4, 2),
                [&](const Operand &scale) {
                  return uint32_t(wave.scalar(scale)) & ~0x7F800000;
                });
}

static bool isNarrowDot(const Instruction &instruction) {
  return instruction.mnemonic() == "v_dot2_bf16_bf16";
}

/// A pair of moves is taken to be exempt, which no manual confirms.
static bool pairsSourcesOfOneParity(const Instruction &instruction) {
  StringRef text = instruction.text;
  if (!text.starts_with("v_dual_") || text.count("v_dual_mov_b32") == 2)
    return false;
  // Each half lists its result, and then its sources.
  ArrayRef<Operand> all = instruction.operands;
  ArrayRef<Operand> first = all.drop_front().take_until(
      [](const Operand &operand) { return operand.isWritten; });
  ArrayRef<Operand> second = all.drop_front(first.size() + 2);
  return any_of(zip(first.take_front(2), second), [](auto pair) {
    auto [x, y] = pair;
    return x.isVector() && y.isVector() && x.first % 2 == y.first % 2;
  });
}

static bool setsSchedulingMode(const Instruction &instruction) {
  return instruction.mnemonic().starts_with("s_setreg") &&
         StringRef(instruction.text).contains("SCHED_MODE");
}

static bool setsAnyBit(const Wave &wave, const Instruction &instruction) {
  return wave.scalar(instruction.operands[0]) != 0;
}

static constexpr StringRef compileAgain =
    "; if an older rocq made this code, compile it again";

/// The errata of wait states are in Hazards.cpp, that of `buffer_wbl2` is in
/// Ordering.cpp, and that of buffer atomics is in Races.cpp.
static constexpr Erratum errata[] = {
    {"gfx950", overwritesItsSource, nullptr,
     "the result overlaps a source, which a later pass of the conversion has "
     "yet to read",
     "llvm/llvm-project#188809", compileAgain},
    {"gfx950", broadcastsHighFactor, nullptr,
     "with op_sel:[0,1,0], the low half sometimes loses its product",
     "ROCm/rocMLIR#2459", compileAgain},
    {"gfx950", isScaledMatrix, isMasked,
     "a scaled MFMA runs under a mask, but reads and writes every lane",
     "llvm/llvm-project#178627"},
    {"gfx950", isScaledMatrix, losesBitsOfScale,
     "a scale in a scalar register or a constant is read from bits 30:23, but "
     "this one has other bits set",
     "llvm/llvm-project#158117"},
    {"gfx11", pairsSourcesOfOneParity, nullptr,
     "the first sources of both halves, or their second ones, are both even "
     "or both odd vector registers, so one may be read before it is written",
     "llvm/llvm-project#220348", "; compile with -amdgpu-enable-vopd=0"},
    {"gfx1", isNarrowDot, nullptr,
     "the sum is truncated to bf16 instead of being rounded",
     "triton-lang/triton#11227"},
    {"gfx12", setsSchedulingMode, setsAnyBit,
     "in expert scheduling mode, a load can overwrite a register that a vector "
     "instruction has yet to read",
     "ROCm/llvm-project#1793"}};

SmallVector<const Erratum *, 0> findErrata(const Instruction &instruction,
                                           const Chip &chip) {
  SmallVector<const Erratum *, 0> found;
  for (const Erratum &erratum : errata)
    if (chip.name.starts_with(erratum.chips) && erratum.matches(instruction))
      found.push_back(&erratum);
  return found;
}

void checkErrata(Wave &wave, const Instruction &instruction) {
  for (const Erratum *erratum : instruction.errata)
    if (!erratum->strikes || erratum->strikes(wave, instruction))
      wave.report(FindingKind::Erratum, erratum->effect + " (" +
                                            erratum->source + ")" +
                                            erratum->advice);
}

} // namespace rocq::emulator
