//===- MachineFixes.cpp - Workarounds on machine instructions -------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// LLVM does not install the AMDGPU target's headers, so opcodes and parts of
// registers are found by name, and operands by their place.
//
//===----------------------------------------------------------------------===//

#include "Codegen/Errata/Fixes.h"

#include "llvm/CodeGen/MachineFunctionPass.h"
#include "llvm/CodeGen/MachineInstrBuilder.h"
#include "llvm/CodeGen/MachineRegisterInfo.h"
#include "llvm/CodeGen/TargetInstrInfo.h"
#include "llvm/CodeGen/TargetRegisterInfo.h"
#include "llvm/CodeGen/TargetSchedule.h"

using namespace llvm;
using namespace rocq;

namespace {
/// The bits of the operand that comes before each source of a VOP3P.
enum SourceModifier : uint8_t {
  Negate = 1,
  LowReadsHigh = 4,
  HighReadsHigh = 8,
};

/// What a fix needs of the function that it changes.
struct Machine {
  const TargetInstrInfo &instructions;
  MachineRegisterInfo &registers;

  unsigned getOpcode(StringRef name) const {
    return *find_if(seq(instructions.getNumOpcodes()), [&](unsigned opcode) {
      return instructions.getName(opcode) == name;
    });
  }
  unsigned getPart(StringRef name) const {
    const TargetRegisterInfo &info = *registers.getTargetRegisterInfo();
    return *find_if(seq(1u, info.getNumSubRegIndices()), [&](unsigned part) {
      return info.getSubRegIndexName(part) == name;
    });
  }
  MachineInstrBuilder buildBefore(MachineInstr &place, unsigned opcode) const {
    return BuildMI(*place.getParent(), place, place.getDebugLoc(),
                   instructions.get(opcode));
  }
  MachineInstrBuilder buildAfter(MachineInstr &place, unsigned opcode) const {
    return BuildMI(*place.getParent(), std::next(place.getIterator()),
                   place.getDebugLoc(), instructions.get(opcode));
  }
};

/// Calls `Fix` on each instruction whose opcode's name starts with `prefix`.
template <void (*Fix)(MachineInstr &, const Machine &)>
struct FixPass : MachineFunctionPass {
  static inline char id = 0;
  explicit FixPass(StringRef prefix)
      : MachineFunctionPass(id), prefix(prefix) {}

  void getAnalysisUsage(AnalysisUsage &usage) const override {
    usage.setPreservesCFG();
    MachineFunctionPass::getAnalysisUsage(usage);
  }

  bool runOnMachineFunction(MachineFunction &function) override {
    Machine machine{*function.getSubtarget().getInstrInfo(),
                    function.getRegInfo()};
    SmallVector<MachineInstr *> found;
    for (MachineBasicBlock &block : function)
      for (MachineInstr &each : block.instrs())
        if (machine.instructions.getName(each.getOpcode()).starts_with(prefix))
          found.push_back(&each);
    for (MachineInstr *instruction : found)
      Fix(*instruction, machine);
    return !found.empty();
  }

  StringRef prefix;
};
} // namespace

static void markEarlyClobber(MachineInstr &conversion, const Machine &) {
  conversion.getOperand(0).setIsEarlyClobber();
}

Pass *errata::createSeparateFp6Results() {
  return new FixPass<markEarlyClobber>("V_CVT_SCALEF32_2XPK16_");
}

/// Moves each high half that a low sum reads into the low half of a new pair.
/// Equal moves are merged later, so a scale that many sums share costs one.
static void readLowHalves(MachineInstr &fma, const Machine &machine) {
  for (unsigned place : {2, 4, 6}) {
    MachineOperand &modifiers = fma.getOperand(place - 1);
    MachineOperand &source = fma.getOperand(place);
    if (!(modifiers.getImm() & LowReadsHigh))
      continue;
    unsigned low = machine.getPart("sub0"), high = machine.getPart("sub1");
    Register pair =
        machine.registers.cloneVirtualRegister(fma.getOperand(0).getReg());
    MachineInstrBuilder move =
        machine.buildBefore(fma, TargetOpcode::REG_SEQUENCE)
            .addDef(pair)
            .addReg(source.getReg(), {}, high)
            .addImm(low);
    if (!(modifiers.getImm() & HighReadsHigh))
      move.addReg(source.getReg(), {}, low).addImm(high);
    modifiers.setImm(modifiers.getImm() ^ (LowReadsHigh | HighReadsHigh));
    machine.registers.clearKillFlags(source.getReg());
    source.setReg(pair);
  }
}

Pass *errata::createReadPackedFmaFromLowHalves() {
  return new FixPass<readLowHalves>("V_PK_FMA_F32");
}

/// Straight after selection, a program's own zero is still in a register.
static void negateZeroAddend(MachineInstr &fma, const Machine &) {
  const MachineOperand &addend = fma.getOperand(6);
  if (addend.isImm() && addend.getImm() == 0)
    fma.getOperand(5).setImm(Negate);
}

Pass *errata::createAddNegativeZero() {
  return new FixPass<negateZeroAddend>("V_FMA_MIX");
}

/// The peephole does not look through a copy, and a later pass removes it.
static void copyResult(MachineInstr &shift, const Machine &machine) {
  MachineOperand &result = shift.getOperand(0);
  Register hidden = machine.registers.cloneVirtualRegister(result.getReg());
  machine.buildAfter(shift, TargetOpcode::COPY)
      .addDef(result.getReg())
      .addReg(hidden);
  result.setReg(hidden);
}

Pass *errata::createHideShortShifts() {
  return new FixPass<copyResult>("V_ASHRREV_I16");
}

static void awaitMemory(MachineInstr &writeBack, const Machine &machine) {
  // vmcnt(0), with the other counters at their largest.
  constexpr int64_t counts = 0x0F70;
  machine.buildAfter(writeBack, machine.getOpcode("S_WAITCNT")).addImm(counts);
}

Pass *errata::createAwaitWriteBacks() {
  return new FixPass<awaitMemory>("BUFFER_WBL2");
}

/// LLVM has placed its own wait states by now, so this one comes on top.
static void padLongMfma(MachineInstr &mfma, const Machine &machine) {
  TargetSchedModel model;
  model.init(&mfma.getMF()->getSubtarget());
  if (model.computeInstrLatency(&mfma) == 16)
    machine.buildAfter(mfma, machine.getOpcode("S_NOP")).addImm(0);
}

Pass *errata::createPadLongMfmas() {
  return new FixPass<padLongMfma>("V_MFMA_");
}
