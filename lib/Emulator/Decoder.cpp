//===- Decoder.cpp - From machine code to instructions --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Emulator/Instructions/Decoding.h"
#include "Emulator/Program.h"
#include "Emulator/Wave.h"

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
#include "llvm/Support/Endian.h"
#include "llvm/Support/TargetSelect.h"

using namespace llvm;

namespace rocq::emulator {

/// Each takes up to a kilobyte once it is decoded.
static constexpr size_t maxInstructions = 500'000;

namespace {

/// LLVM's disassembler and printer for one chip and wave size.
class Disassembler {
public:
  Disassembler(const Target &target, const Triple &triple, const Chip &chip,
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

  /// Sets the text and size of `instruction`, if `bytes` start with one.
  bool read(ArrayRef<uint8_t> bytes, Instruction &instruction) {
    MCInst decoded;
    uint64_t size;
    if (disassembler->getInstruction(decoded, size, bytes, instruction.address,
                                     nulls()) != MCDisassembler::Success)
      return false;
    std::string text;
    raw_string_ostream os(text);
    printer->printInst(&decoded, instruction.address, "", *subtarget, os);
    instruction.text = StringRef(text).trim();
    instruction.size = size;
    return true;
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

} // namespace

static Unit unitOf(StringRef text) {
  static constexpr std::pair<StringRef, Unit> prefixes[] = {
      {"v_mfma", Unit::Matrix},
      {"v_smfmac", Unit::Matrix},
      {"v_wmma", Unit::Matrix},
      {"v_swmmac", Unit::Matrix},
      {"v_", Unit::Valu},
      {"ds_", Unit::Lds},
      {"buffer_load", Unit::Load},
      {"global_load", Unit::Load},
      {"flat_load", Unit::Load},
      {"buffer_", Unit::OtherMemory},
      {"global_", Unit::OtherMemory},
      {"flat_", Unit::OtherMemory},
      {"scratch_", Unit::OtherMemory},
      {"s_wait", Unit::Wait},
      {"s_barrier", Unit::Barrier},
      {"s_nop", Unit::Nop},
      {"s_delay_alu", Unit::Nop}};
  for (auto [prefix, unit] : prefixes)
    if (text.starts_with(prefix))
      return unit;
  return Unit::Salu;
}

static bool bindMeaning(Instruction &instruction, const Chip &chip,
                        unsigned lanes, uint32_t word) {
  auto [text, secondText] = StringRef(instruction.text).split(" :: ");
  std::optional<Syntax> syntax = Syntax::parse(text);
  if (!syntax)
    return false;
  instruction.operands = syntax->operands;
  Decoding decoding{*syntax, instruction, chip, lanes, word};
  if (!secondText.empty()) {
    std::optional<Syntax> second = Syntax::parse(secondText);
    return second && bindDual(decoding, *second) && !syntax->hasModifiers() &&
           !second->hasModifiers();
  }
  for (auto family : {bindVector, bindScalar, bindControl, bindBlockMatrix,
                      bindMatrix, bindCrossLane, bindLds, bindVectorMemory,
                      bindScalarMemory, bindConversion})
    if (family(decoding))
      return !syntax->hasModifiers();
  return false;
}

static void bindFailure(Instruction &instruction, StringRef message) {
  instruction.operands.clear();
  instruction.isPure = instruction.fallsThrough = false;
  instruction.relativeOperands = 0;
  instruction.target.reset();
  instruction.run = [message](Wave &wave, const Instruction &) {
    wave.fail(message);
  };
}

static Instruction decodeOne(Disassembler &disassembler, const Program &program,
                             const Chip &chip, const CodeObject::Segment &code,
                             uint64_t address) {
  Instruction instruction;
  instruction.address = address;
  ArrayRef<uint8_t> bytes =
      arrayRefFromStringRef(code.bytes.substr(address - code.address));
  if (bytes.size() < 4) {
    instruction.text = "(nothing)";
    bindFailure(instruction, "out of bounds: execution left the code object");
    return instruction;
  }
  uint32_t word = support::endian::read32le(bytes.data());
  if (!disassembler.read(bytes, instruction)) {
    instruction.text = ".long 0x" + utohexstr(word, /*LowerCase=*/true);
    bindFailure(instruction, "illegal instruction");
    return instruction;
  }
  instruction.unit = unitOf(instruction.text);
  if (!bindMeaning(instruction, chip, program.lanes, word))
    bindFailure(instruction, "unknown instruction: the emulator does not "
                             "implement it, or not with these modifiers");
  else if (!all_of(instruction.operands, [&](const Operand &operand) {
             return operand.end() <= program.endOfFile(operand.first);
           }))
    bindFailure(instruction, "out of bounds: the kernel descriptor does not "
                             "allocate one of its registers");
  return instruction;
}

using InstructionMap = std::map<uint64_t, Instruction>;

/// What can be reached from `entry`, by address; nothing if that is too much.
static std::optional<InstructionMap>
explore(function_ref<Instruction(uint64_t)> decodeAt,
        const CodeObject::Segment &code, uint64_t entry) {
  InstructionMap found;
  bool jumpsIndirectly = false;
  auto follow = [&](uint64_t start) {
    SmallVector<uint64_t> pending = {start};
    while (!pending.empty() && found.size() <= maxInstructions) {
      uint64_t address = pending.pop_back_val();
      if (found.contains(address))
        continue;
      const Instruction &instruction = found[address] = decodeAt(address);
      if (instruction.target)
        pending.push_back(*instruction.target);
      if (instruction.fallsThrough)
        pending.push_back(address + instruction.size);
      jumpsIndirectly |= instruction.jumpsIndirectly;
    }
    return found.size() <= maxInstructions;
  };
  if (!follow(entry))
    return std::nullopt;
  // A computed jump may reach any function, or any part of a long one.
  for (uint64_t offset = 0; jumpsIndirectly && offset < code.bytes.size();
       offset += found[code.address + offset].size)
    if (!follow(code.address + offset))
      return std::nullopt;
  return found;
}

Error decode(Program &program, const Chip &chip,
             const CodeObject::Segment &code, uint64_t entry) {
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
  Disassembler disassembler(*target, triple, chip, program.lanes);

  std::optional<InstructionMap> found = explore(
      [&](uint64_t address) {
        return decodeOne(disassembler, program, chip, code, address);
      },
      code, entry);
  if (!found)
    return createStringError("kernel '" + program.info.name +
                             "' has more than " + Twine(maxInstructions) +
                             " instructions");

  program.instructions.reserve(found->size());
  for (auto &[address, instruction] : *found) {
    if (!program.instructions.empty()) {
      const Instruction &previous = program.instructions.back();
      if (previous.fallsThrough && previous.address + previous.size != address)
        return createStringError("kernel '" + program.info.name +
                                 "' branches into an instruction");
    }
    instruction.index = program.instructions.size();
    program.communicates |= instruction.communicates;
    program.instructions.push_back(std::move(instruction));
  }
  for (Instruction &instruction : program.instructions)
    if (instruction.target)
      instruction.targetIndex = program.at(*instruction.target)->index;
  program.entry = program.at(entry)->index;
  return Error::success();
}

} // namespace rocq::emulator
