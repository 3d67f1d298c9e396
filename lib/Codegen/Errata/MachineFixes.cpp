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
#include "llvm/CodeGen/MachineInstrBundle.h"
#include "llvm/CodeGen/MachineRegisterInfo.h"
#include "llvm/CodeGen/TargetInstrInfo.h"
#include "llvm/CodeGen/TargetRegisterInfo.h"
#include "llvm/CodeGen/TargetSchedule.h"

using namespace llvm;
using namespace rocq;

unsigned errata::findOpcode(const MCInstrInfo &info, StringRef name) {
  return *find_if(seq(info.getNumOpcodes()), [&](unsigned opcode) {
    return info.getName(opcode) == name;
  });
}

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
    return errata::findOpcode(instructions, name);
  }
  unsigned getSubRegister(StringRef name) const {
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

/// Calls `Fix` on each instruction whose opcode's name has `word` in it.
template <void (*Fix)(MachineInstr &, const Machine &)>
struct FixPass : MachineFunctionPass {
  static inline char id = 0;
  explicit FixPass(StringRef word) : MachineFunctionPass(id), word(word) {}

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
        if (machine.instructions.getName(each.getOpcode()).contains(word))
          found.push_back(&each);
    for (MachineInstr *instruction : found)
      Fix(*instruction, machine);
    return !found.empty();
  }

  StringRef word;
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
    unsigned low = machine.getSubRegister("sub0"),
             high = machine.getSubRegister("sub1");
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

static int countPasses(const MachineInstr &mfma) {
  TargetSchedModel model;
  model.init(&mfma.getMF()->getSubtarget());
  return int(model.computeInstrLatency(&mfma));
}

namespace {
/// Follows every path from an MFMA, for as long as the instruction is in
/// flight. LLVM has placed its own wait states by now, and this adds those that
/// are missing.
class MfmaPaths {
public:
  MfmaPaths(MachineInstr &mfma, const Machine &machine, bool padsOwnBlock)
      : mfma(mfma), machine(machine), padsOwnBlock(padsOwnBlock),
        passes(countPasses(mfma)),
        resultStates(passes + 3 +
                     (mfma.getMF()->getSubtarget().getCPU() == "gfx950")) {}

  void follow(MachineBasicBlock &block, MachineBasicBlock::instr_iterator first,
              int states) const;

private:
  int getNeededStates(const MachineInstr &later) const;

  MachineInstr &mfma;
  const Machine &machine;
  bool padsOwnBlock;
  int passes, resultStates;
};
} // namespace

int MfmaPaths::getNeededStates(const MachineInstr &later) const {
  const TargetRegisterInfo *info = machine.registers.getTargetRegisterInfo();
  Register result = mfma.getOperand(0).getReg();
  auto getAddend = [&](const MachineInstr &of) {
    bool isSparse =
        machine.instructions.getName(of.getOpcode()).starts_with("V_SMFMAC");
    const MachineOperand &addend = of.getOperand(isSparse ? 0 : 3);
    return addend.isReg() ? addend.getReg() : Register();
  };
  if (machine.instructions.getName(later.getOpcode()).contains("MFMA"))
    return later.readsRegister(result, info) && getAddend(later) != result
               ? resultStates
               : 0;
  if (later.readsRegister(result, info) || later.modifiesRegister(result, info))
    return resultStates;
  Register addend = getAddend(mfma);
  return addend && later.modifiesRegister(addend, info) ? passes - 1 : 0;
}

void MfmaPaths::follow(MachineBasicBlock &block,
                       MachineBasicBlock::instr_iterator first,
                       int states) const {
  for (MachineInstr &each : make_range(first, block.instr_end())) {
    if (states >= resultStates)
      return;
    if (each.isMetaInstruction() || each.isBundle() || each.isInlineAsm())
      continue;
    if (padsOwnBlock || &block != mfma.getParent())
      for (int needed = getNeededStates(each); states < needed; ++states)
        machine
            .buildBefore(*getBundleStart(each.getIterator()),
                         machine.getOpcode("S_NOP"))
            .addImm(0);
    bool isNop = machine.instructions.getName(each.getOpcode()) == "S_NOP";
    states += isNop ? int(each.getOperand(0).getImm()) + 1 : 1;
    if (each.isBranch() && each.getOperand(0).isMBB()) {
      MachineBasicBlock &target = *each.getOperand(0).getMBB();
      follow(target, target.instr_begin(), states);
    }
  }
  if (MachineBasicBlock *next =
          block.getFallThrough(/*JumpToFallThrough=*/false))
    follow(*next, next->instr_begin(), states);
}

static void padLongMfma(MachineInstr &mfma, const Machine &machine) {
  if (countPasses(mfma) == 16)
    MfmaPaths(mfma, machine, /*padsOwnBlock=*/true)
        .follow(*mfma.getParent(), std::next(mfma.getIterator()), 0);
}

Pass *errata::createPadLongMfmas() {
  return new FixPass<padLongMfma>("V_MFMA_");
}

static void padShortPaths(MachineInstr &mfma, const Machine &machine) {
  MfmaPaths(mfma, machine, /*padsOwnBlock=*/false)
      .follow(*mfma.getParent(), std::next(mfma.getIterator()), 0);
}

Pass *errata::createPadShortPaths() {
  return new FixPass<padShortPaths>("MFMA");
}
