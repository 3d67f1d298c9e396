//===- Disassembler.cpp - From machine code to text -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Emulator/Decode/Disassembler.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/MC/MCAsmInfo.h"
#include "llvm/MC/MCContext.h"
#include "llvm/MC/MCDisassembler/MCDisassembler.h"
#include "llvm/MC/MCInst.h"
#include "llvm/MC/MCInstPrinter.h"
#include "llvm/MC/MCInstrInfo.h"
#include "llvm/MC/MCRegisterInfo.h"
#include "llvm/MC/MCSubtargetInfo.h"
#include "llvm/MC/MCTargetOptions.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Support/TargetSelect.h"

#include <mutex>

using namespace llvm;

namespace rocq::emulator {

/// Enough for the longest instruction.
using Words = std::array<uint32_t, 5>;

class Disassembler::Llvm {
public:
  Llvm(const Target &target, const Triple &triple, const Chip &chip,
       unsigned lanes)
      : registers(target.createMCRegInfo(triple)),
        assembly(target.createMCAsmInfo(*registers, triple, options)),
        opcodes(target.createMCInstrInfo()),
        subtarget(target.createMCSubtargetInfo(
            triple, chip.name,
            ("+wavefrontsize" + Twine(lanes) + "," + chip.features).str())),
        context(triple, assembly.get(), registers.get(), subtarget.get()),
        disassembler(target.createMCDisassembler(*subtarget, context)),
        printer(target.createMCInstPrinter(triple, 0, *assembly, *opcodes,
                                           *registers)) {}

  std::optional<Line> read(const Words &words, size_t available) {
    MCInst decoded;
    uint64_t size;
    ArrayRef bytes(reinterpret_cast<const uint8_t *>(words.data()),
                   sizeof(words));
    if (disassembler->getInstruction(decoded, size, bytes, 0, nulls()) !=
            MCDisassembler::Success ||
        size > available)
      return std::nullopt;
    std::string text;
    raw_string_ostream os(text);
    printer->printInst(&decoded, 0, "", *subtarget, os);
    return Line{StringRef(text).trim().str(), unsigned(size)};
  }

private:
  MCTargetOptions options;
  std::unique_ptr<MCRegisterInfo> registers;
  std::unique_ptr<MCAsmInfo> assembly;
  std::unique_ptr<MCInstrInfo> opcodes;
  std::unique_ptr<MCSubtargetInfo> subtarget;
  MCContext context;
  std::unique_ptr<MCDisassembler> disassembler;
  std::unique_ptr<MCInstPrinter> printer;
};

Expected<Disassembler> Disassembler::create(const Chip &chip, unsigned lanes) {
  static std::once_flag initialized;
  std::call_once(initialized, [] {
    LLVMInitializeAMDGPUTargetInfo();
    LLVMInitializeAMDGPUTargetMC();
    LLVMInitializeAMDGPUDisassembler();
  });
  Triple triple("amdgcn-amd-amdhsa");
  std::string problem;
  const Target *target = TargetRegistry::lookupTarget(triple, problem);
  if (!target)
    return createStringError(problem);
  return Disassembler(chip,
                      std::make_shared<Llvm>(*target, triple, chip, lanes));
}

static unsigned field(uint32_t word, unsigned lowest, unsigned bits) {
  return word >> lowest & maskTrailingOnes<uint32_t>(bits);
}

/// Values of a source's field.
static constexpr unsigned sdwaFollows = 0xF9, literalFollows = 0xFF,
                          firstVector = 0x100;

static std::array<unsigned, 3> sourcesIn(uint32_t word) {
  return {field(word, 0, 9), field(word, 9, 9), field(word, 18, 9)};
}

/// VOP1, VOP2 or VOPC.
static bool isShortVector(const Words &words) { return words[0] >> 31 == 0; }

static bool hasReservedSelector(const Words &words) {
  if (!isShortVector(words) || field(words[0], 0, 9) != sdwaFollows)
    return false;
  bool compares = words[0] >> 25 == 0x3E;
  return field(words[1], 16, 3) == 7 || field(words[1], 24, 3) == 7 ||
         (!compares &&
          (field(words[1], 8, 3) == 7 || field(words[1], 11, 2) == 3));
}

/// On CDNA, no instruction of 64 bits or more takes a literal.
static bool hasMisplacedLiteral(const Words &words) {
  constexpr unsigned vop3 = 0x34, mubuf = 0x38, mtbuf = 0x3A;
  unsigned encoding = words[0] >> 26;
  if (encoding == mubuf || encoding == mtbuf)
    return words[1] >> 24 == literalFollows;
  // A comparison's result has the codes of a source.
  bool compares = field(words[0], 16, 10) < 0x100;
  return encoding == vop3 &&
         (is_contained(sourcesIn(words[1]), literalFollows) ||
          (compares && field(words[0], 0, 8) == literalFollows));
}

/// A scaled MFMA is two VOP3 instructions, of which the second has the factors.
static bool isMalformedScaledMatrix(const Words &words) {
  auto [a, b, c] = sourcesIn(words[3]);
  return words[0] >> 16 == 0xD3AC &&
         (std::min(a, b) < firstVector || c == literalFollows);
}

/// From `s_barrier_signal` to `s_wakeup_barrier`.
static bool namesBarrierByLiteral(const Words &words) {
  unsigned opcode = field(words[0], 8, 8);
  return words[0] >> 23 == 0x17D && opcode >= 0x4E && opcode <= 0x57 &&
         field(words[0], 0, 8) == literalFollows;
}

/// Illegal encodings on which LLVM 22 crashes instead of failing.
static bool crashesLlvm(const Words &words, const Chip &chip) {
  if (!chip.isCdna())
    return namesBarrierByLiteral(words);
  return hasReservedSelector(words) || hasMisplacedLiteral(words) ||
         isMalformedScaledMatrix(words);
}

std::optional<Disassembler::Line>
Disassembler::read(ArrayRef<uint8_t> bytes) const {
  // Zeros follow the end of the code, since LLVM crashes if a literal is cut
  // off.
  Words words = {};
  copy(bytes.take_front(sizeof(words)),
       reinterpret_cast<uint8_t *>(words.data()));
  if (crashesLlvm(words, chip))
    return std::nullopt;
  // LLVM 22 mistakes a constant from 128 to 255 of `v_fmaak_f16` and its kin
  // for the code of an operand, so it is shown another.
  if (isShortVector(words) && words[1] >> 7 == 1) {
    std::optional<Line> line = parts->read({words[0], 0x1234}, bytes.size());
    if (line && StringRef(line->text).contains("k_f16 ")) {
      for (size_t at; (at = line->text.find("0x1234")) != std::string::npos;)
        line->text.replace(at + 2, 4, utohexstr(words[1], /*LowerCase=*/true));
      return line;
    }
  }
  std::optional<Line> line = parts->read(words, bytes.size());
  // LLVM marks a scale that is not in a vector register as invalid, but
  // hardware takes it.
  while (line && StringRef(line->text).starts_with("v_mfma_scale_") &&
         StringRef(line->text).contains("*/")) {
    size_t first = line->text.find("/*");
    line->text.erase(first, line->text.find("*/") + 2 - first);
  }
  return line;
}

} // namespace rocq::emulator
