//===- Decoder.cpp - From machine code to instructions --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Emulator/Checks/Errata.h"
#include "Emulator/Decode/Disassembler.h"
#include "Emulator/Decode/Program.h"
#include "Emulator/Instructions/Decoding.h"
#include "Emulator/Machine/Wave.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Endian.h"

using namespace llvm;

namespace rocq::emulator {

/// Each takes up to a kilobyte once it is decoded.
static constexpr size_t maxInstructions = 500'000;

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
                        const Program &program, uint32_t word) {
  auto [text, secondText] = StringRef(instruction.text).split(" :: ");
  std::optional<Syntax> syntax = Syntax::parse(text);
  if (!syntax)
    return false;
  for (Operand &operand : syntax->operands)
    operand.placeAccumulators(program.accumulatorBase);
  instruction.operands = syntax->operands;
  Decoding decoding{*syntax, instruction, chip, program.lanes, word};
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

static void bindFailure(Instruction &instruction, FindingKind kind,
                        StringRef message) {
  instruction.operands.clear();
  instruction.isPure = instruction.fallsThrough = false;
  instruction.relativeOperands = 0;
  instruction.target.reset();
  instruction.run = [=](Wave &wave, const Instruction &) {
    wave.fail(kind, message);
  };
}

static Instruction decodeOne(const Disassembler &disassembler,
                             const Program &program, const Chip &chip,
                             const CodeObject::Segment &code,
                             uint64_t address) {
  Instruction instruction;
  instruction.address = address;
  ArrayRef<uint8_t> bytes =
      arrayRefFromStringRef(code.bytes.substr(address - code.address));
  if (bytes.size() < 4) {
    instruction.text = "(nothing)";
    bindFailure(instruction, FindingKind::OutOfBounds,
                "execution left the code object");
    return instruction;
  }
  uint32_t word = support::endian::read32le(bytes.data());
  std::optional<Disassembler::Line> line = disassembler.read(bytes);
  if (!line) {
    instruction.text = ".long 0x" + utohexstr(word, /*LowerCase=*/true);
    bindFailure(instruction, FindingKind::IllegalInstruction,
                "the chip has no such encoding");
    return instruction;
  }
  instruction.text = std::move(line->text);
  instruction.size = line->bytes;
  instruction.unit = unitOf(instruction.text);
  if (!bindMeaning(instruction, chip, program, word))
    bindFailure(
        instruction, FindingKind::UnknownInstruction,
        "the emulator does not implement it, or not with these modifiers");
  else if (!all_of(instruction.operands, [&](const Operand &operand) {
             return operand.end() <= program.endOfFile(operand.first);
           }))
    bindFailure(instruction, FindingKind::OutOfBounds,
                "the kernel descriptor does not allocate one of its registers");
  else
    instruction.errata = findErrata(instruction, chip);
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
  Expected<Disassembler> disassembler =
      Disassembler::create(chip, program.lanes);
  if (!disassembler)
    return disassembler.takeError();

  std::optional<InstructionMap> found = explore(
      [&](uint64_t address) {
        return decodeOne(*disassembler, program, chip, code, address);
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
