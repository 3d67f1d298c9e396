//===- Hazards.cpp - Wait states between instructions ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Emulator/Checks/Hazards.h"

#include "Emulator/Decode/Program.h"
#include "Emulator/Machine/Wave.h"

#include "llvm/Support/FormatVariadic.h"

using namespace llvm;

namespace rocq::emulator {

void Hazards::reset() {
  time = 0;
  writes.fill({});
  lateReads.clear();
  transcendentals = {};
}

/// Matrix instructions list D, A, B, and then C or a sparse index.
static bool isAccumulator(const Instruction &matrix, const Operand &operand) {
  const Operand &result = matrix.operands[0];
  return &operand == (result.isRead ? &result : &matrix.operands[3]);
}

static bool needsOldValue(const Operand &operand) {
  return operand.isRead || operand.width < 32;
}

/// From the table "Required Software-inserted Wait States" of the CDNA manuals.
static unsigned valuWaitStates(const Instruction &writer,
                               const Instruction &user,
                               const Operand &operand) {
  using Forwarding = Instruction::Forwarding;
  if (writer.forwarding == Forwarding::Dot) {
    bool isSame = writer.mnemonic() == user.mnemonic();
    size_t position = &operand - user.operands.data();
    bool isFactor = position == 1 || position == 2;
    if (isSame ? isFactor : operand.isRead || user.unit == Unit::Valu)
      return 3;
  }
  if (user.unit == Unit::Matrix)
    return operand.isRead ? 2 : 0;
  if (user.unit != Unit::Valu)
    return 0;
  bool isLate = writer.forwarding == Forwarding::Shifted
                    ? needsOldValue(operand)
                    : writer.forwarding == Forwarding::Transcendental &&
                          user.forwarding != writer.forwarding &&
                          operand.isRead;
  return std::max<unsigned>(operand.valuWait, isLate);
}

/// From the same table: vector memory instructions read scalar registers early.
static unsigned scalarWaitStates(const Instruction &writer,
                                 const Instruction &user,
                                 const Operand &operand) {
  if (user.unit != Unit::Load && user.unit != Unit::OtherMemory)
    return 0;
  // The table lists global and scratch loads to LDS, but not a buffer's.
  if (operand.first == reg::m0)
    return writer.unit == Unit::Salu && user.mnemonic().contains("_load_lds_");
  return writer.unit == Unit::Valu ? 5 : 0;
}

/// For an accumulator that cannot be forwarded whole.
static unsigned overlapWaitStates(const Instruction &writer,
                                  const Instruction &user, const Chip &chip) {
  unsigned passes = writer.matrixCycles / 4;
  if (writer.isWideMatrix)
    return user.isWideMatrix ? passes : 0;
  return passes + 1 + chip.extraMatrixWait;
}

/// The wait states between `writer` and the use of its result as `operand`,
/// from the table "VOP3P-Matrix Opcodes Required NOPs" of the CDNA manuals.
static unsigned cdnaWaitStates(const Instruction &writer,
                               const Instruction &user, const Operand &operand,
                               const Chip &chip) {
  bool isMatrix = user.unit == Unit::Matrix;
  if (!operand.isVector())
    return scalarWaitStates(writer, user, operand);
  if (writer.unit == Unit::Valu)
    return valuWaitStates(writer, user, operand);
  if (!operand.isRead && user.unit != Unit::Valu)
    return 0;
  unsigned passes = writer.matrixCycles / 4;
  if (!isMatrix || !isAccumulator(user, operand)) {
    if (writer.isWideMatrix)
      return passes + 2;
    return passes + 3 + (passes > 2 ? chip.extraMatrixWait : 0);
  }
  const Operand &result = writer.operands[0];
  bool isWhole = result.first == operand.first && result.count == operand.count;
  return isWhole ? 0 : overlapWaitStates(writer, user, chip);
}

/// RDNA interlocks everything but a matrix result that the next matrix
/// instruction multiplies.
static unsigned rdnaWaitStates(const Instruction &writer,
                               const Instruction &user,
                               const Operand &operand) {
  return writer.unit == Unit::Matrix && user.unit == Unit::Matrix &&
         operand.isRead && !isAccumulator(user, operand);
}

/// After a vector instruction has written EXEC. CDNA's are from both tables,
/// and RDNA's is the one that LLVM keeps.
static unsigned execWaitStates(const Instruction &user, const Chip &chip) {
  StringRef opcode = StringRef(user.text).split(' ').first;
  if (!chip.isCdna())
    return opcode.starts_with("v_permlane");
  if (user.unit == Unit::Matrix || opcode.contains("lane"))
    return 4;
  return opcode.ends_with("_dpp") ? 5 : 0;
}

static RequiredWait gfx950Errata(const Instruction &writer,
                                 const Instruction &user,
                                 const Operand &operand, const Chip &chip) {
  if (writer.unit == Unit::Matrix) {
    if (user.unit == Unit::Matrix && isAccumulator(user, operand) &&
        (writer.matrixCycles != user.matrixCycles ||
         writer.mnemonic() != user.mnemonic()))
      return {overlapWaitStates(writer, user, chip),
              "llvm/llvm-project#218363"};
    return {};
  }
  StringRef name = writer.mnemonic();
  if (user.unit == Unit::Valu && needsOldValue(operand) &&
      name.consume_front("v_cvt_scalef32_pk_") &&
      is_contained({"fp8_f16", "fp8_bf16", "bf8_f16", "bf8_bf16"}, name))
    return {1, "llvm/llvm-project#140218"};
  return {};
}

/// Returns whether the wave goes on.
static bool report(Wave &wave, const Twine &what, const Instruction &earlier,
                   StringRef deed, uint64_t passed, RequiredWait needed) {
  bool isErratum = !needed.erratum.empty();
  std::string source = isErratum ? (" (" + needed.erratum + ")").str() : "";
  return wave.report(
      isErratum ? FindingKind::Erratum : FindingKind::Hazard,
      what +
          formatv(" {0} wait states after `{1}` at {2:x} {3}, and needs {4}",
                  passed, earlier.text, earlier.address, deed, needed.states) +
          source);
}

bool Hazards::checkAfterWrite(Wave &wave, const Instruction &user,
                              const Operand &operand, unsigned reg) const {
  const Instruction &writer = *writes[reg].instruction;
  uint64_t passed = time - writes[reg].time;
  RequiredWait needed = {wave.chip.isCdna()
                             ? cdnaWaitStates(writer, user, operand, wave.chip)
                             : rdnaWaitStates(writer, user, operand)};
  // Both errata concern a result from its first register on.
  if (passed >= needed.states && reg == writer.operands[0].first &&
      (passed == 0 || writer.unit == Unit::Matrix) &&
      wave.chip.name == "gfx950")
    needed = gfx950Errata(writer, user, operand, wave.chip);
  return passed >= needed.states || report(wave, operand.name(reg) + " is used",
                                           writer, "wrote it", passed, needed);
}

bool Hazards::checkExec(Wave &wave, const Instruction &user) const {
  constexpr unsigned longestWait = 5;
  auto [writer, written] = writes[reg::exec];
  if (!writer || time - written >= longestWait)
    return true;
  RequiredWait needed = {execWaitStates(user, wave.chip)};
  return time - written >= needed.states ||
         report(wave, "exec is used", *writer, "wrote it", time - written,
                needed);
}

/// On CDNA: the data of a store or atomic of more than 8 bytes for each lane,
/// and the accumulator of a matrix instruction on 16 bits or fewer.
static std::optional<LateRead> findLateRead(const Instruction &reader,
                                            uint64_t time) {
  ArrayRef<Operand> operands = reader.operands;
  if (reader.unit == Unit::Matrix) {
    // An accumulator that is also the result has the longer wait of a write.
    if (reader.isWideMatrix || operands[0].isRead || !operands[3].isVector() ||
        operands[3].first == operands[0].first)
      return std::nullopt;
    return LateRead{
        &reader, &operands[3], {reader.matrixCycles / 4u - 1}, time};
  }
  if (reader.unit != Unit::OtherMemory)
    return std::nullopt;
  const Operand *data = find_if(operands, [](const Operand &each) {
    return each.isVector() && each.isRead && each.count > 2;
  });
  if (data == operands.end())
    return std::nullopt;
  // The manuals exempt a buffer store whose offset is in a register.
  bool isExempt = reader.mnemonic().starts_with("buffer_") &&
                  operands[3].kind == Operand::Register;
  return LateRead{&reader, data,
                  isExempt ? RequiredWait{1, "llvm/llvm-project#197267"}
                           : RequiredWait{2},
                  time};
}

bool Hazards::checkAfterRead(Wave &wave, const Instruction &writer,
                             const Operand &operand) const {
  for (const auto &[reader, source, needed, issued] : lateReads) {
    bool isMatrix = reader->unit == Unit::Matrix;
    // Matrix instructions keep their order.
    if (isMatrix && writer.unit == Unit::Matrix)
      continue;
    unsigned reg = std::max(source->first, operand.first);
    if (reg < std::min(source->end(), operand.end()) &&
        !report(wave, operand.name(reg) + " is overwritten", *reader,
                isMatrix ? "began to read it" : "began to store it",
                time - issued, needed))
      return false;
  }
  return true;
}

static bool overlap(const Operand &a, const Operand &b) {
  return a.first < b.end() && b.first < a.end() &&
         a.shift < b.shift + b.width && b.shift < a.shift + a.width;
}

/// The rule is LLVM's: the result is safe after six vector instructions, two
/// more transcendentals, or a wait.
bool Hazards::checkTranscendentals(Wave &wave, const Instruction &user) const {
  constexpr unsigned needed = 6;
  for (auto [writer, written] : transcendentals) {
    if (!writer || time - written >= needed)
      continue;
    const Operand &result = writer->operands[0];
    for (const Operand &operand : user.operands)
      if (operand.isRead && overlap(operand, result) &&
          !report(wave, result.name(result.first) + " is used", *writer,
                  "wrote it", time - written, {needed}))
        return false;
  }
  return true;
}

void Hazards::followTranscendentals(const Instruction &instruction) {
  // An access to LDS or vector memory waits for all vector results by itself.
  if (instruction.drainsVectorResults ||
      is_contained({Unit::Lds, Unit::Load, Unit::OtherMemory},
                   instruction.unit))
    transcendentals = {};
  else if (instruction.forwarding == Instruction::Forwarding::Transcendental &&
           !instruction.operands.empty())
    transcendentals = {transcendentals[1], {&instruction, time}};
}

void Hazards::check(Wave &wave, const Instruction &instruction) {
  constexpr unsigned longestWait = 20;
  bool isVector =
      instruction.unit == Unit::Valu || instruction.unit == Unit::Matrix;
  for (const Operand &operand : instruction.operands) {
    for (unsigned reg = operand.first; reg < operand.end(); ++reg)
      if (writes[reg].instruction && time - writes[reg].time < longestWait &&
          !checkAfterWrite(wave, instruction, operand, reg))
        return;
    if (isVector && operand.isWritten &&
        !checkAfterRead(wave, instruction, operand))
      return;
  }
  if (isVector && !(checkExec(wave, instruction) &&
                    checkTranscendentals(wave, instruction)))
    return;
  // RDNA drops a `v_nop` before it could part a new EXEC from a permlane.
  if (isVector && instruction.operands.empty() && !wave.chip.isCdna())
    ++writes[reg::exec].time;
  time += wave.chip.isCdna() ? instruction.waitStates : isVector;
  // An indexed instruction is a temporary copy of the program's.
  const Instruction *writer = &wave.program.instructions[instruction.index];
  for (const Operand &operand : instruction.operands)
    if (operand.isWritten)
      for (unsigned reg = operand.first; reg < operand.end(); ++reg)
        writes[reg] = {isVector || reg == reg::m0 ? writer : nullptr, time};
  if (wave.chip.hasTranscendentalHazard)
    followTranscendentals(*writer);
  erase_if(lateReads, [&](const LateRead &read) {
    return time - read.time >= read.needed.states;
  });
  // One that the emulator does not know has no operands.
  if (wave.chip.isCdna() && !writer->operands.empty())
    if (std::optional<LateRead> read = findLateRead(*writer, time))
      lateReads.push_back(*read);
}

} // namespace rocq::emulator
