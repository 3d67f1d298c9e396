//===- WaitCounters.cpp - Keeps the counters from overflowing -------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Codegen/Errata/Fixes.h"

#include "llvm/CodeGen/MachineFunctionPass.h"
#include "llvm/CodeGen/MachineInstrBuilder.h"
#include "llvm/CodeGen/TargetInstrInfo.h"
#include "llvm/CodeGen/TargetSubtargetInfo.h"

using namespace llvm;

/// RDNA's counters have six bits.
constexpr int capacity = 63;

namespace {
/// Where the operand of a wait has a counter's value.
struct Field {
  StringRef opcode;
  int shift;
};

struct Counter {
  bool (*counts)(const MachineInstr &, StringRef name);
  Field onGfx11, onGfx12;
  /// The waits of gfx12 that name two counters.
  SmallVector<Field, 2> shared;
};

class Bounds {
public:
  Bounds(MachineFunction &function, const Counter &counter)
      : function(function), info(*function.getSubtarget().getInstrInfo()),
        counter(counter), atEntry(function.getNumBlockIDs()) {}

  /// The operations that may find their counter full.
  SmallVector<MachineInstr *> findOverflows();
  void waitForRoom(MachineInstr &operation) const;

private:
  int applyWait(const MachineInstr &wait, StringRef name, int inFlight) const;

  MachineFunction &function;
  const TargetInstrInfo &info;
  const Counter &counter;
  /// The most operations in flight, for each block.
  SmallVector<int> atEntry;
};
} // namespace

int Bounds::applyWait(const MachineInstr &wait, StringRef name,
                      int inFlight) const {
  const Field own[] = {counter.onGfx11, counter.onGfx12};
  for (const Field &field : concat<const Field>(own, counter.shared))
    if (name == field.opcode)
      return std::min<int>(
          inFlight, wait.getOperand(0).getImm() >> field.shift & capacity);
  return inFlight;
}

SmallVector<MachineInstr *> Bounds::findOverflows() {
  SmallVector<MachineInstr *> overflows;
  for (bool hasGrown = true; std::exchange(hasGrown, false);) {
    overflows.clear();
    for (MachineBasicBlock &block : function) {
      int inFlight = atEntry[block.getNumber()];
      for (MachineInstr &each : block.instrs()) {
        StringRef name = info.getName(each.getOpcode());
        if (!counter.counts(each, name))
          inFlight = applyWait(each, name, inFlight);
        else if (inFlight == capacity)
          overflows.push_back(&each);
        else
          ++inFlight;
      }
      for (MachineBasicBlock *next : block.successors())
        if (int &known = atEntry[next->getNumber()]; known < inFlight) {
          known = inFlight;
          hasGrown = true;
        }
    }
  }
  return overflows;
}

void Bounds::waitForRoom(MachineInstr &operation) const {
  bool isGfx11 = function.getSubtarget().getCPU().starts_with("gfx11");
  const Field &field = isGfx11 ? counter.onGfx11 : counter.onGfx12;
  unsigned opcode = rocq::errata::findOpcode(info, field.opcode);
  // Every counter at its largest, of which one is then lowered by one.
  int noWait = isGfx11 ? 0xFFF7 : capacity;
  BuildMI(*operation.getParent(), operation, operation.getDebugLoc(),
          info.get(opcode))
      .addImm(noWait - (1 << field.shift));
}

static bool isLoad(const MachineInstr &instruction, StringRef name) {
  return (name.starts_with("BUFFER_") || name.starts_with("GLOBAL_") ||
          name.starts_with("SCRATCH_")) &&
         instruction.getNumExplicitDefs() > 0;
}

static bool isLdsAccess(const MachineInstr &, StringRef name) {
  return name.starts_with("DS_");
}

namespace {
struct BoundCounters : MachineFunctionPass {
  static inline char id = 0;
  BoundCounters() : MachineFunctionPass(id) {}

  void getAnalysisUsage(AnalysisUsage &usage) const override {
    usage.setPreservesCFG();
    MachineFunctionPass::getAnalysisUsage(usage);
  }

  bool runOnMachineFunction(MachineFunction &function) override {
    const Counter counters[] = {
        {isLoad,
         {"S_WAITCNT", 10},
         {"S_WAIT_LOADCNT", 0},
         {{"S_WAIT_LOADCNT_DSCNT", 8}}},
        {isLdsAccess,
         {"S_WAITCNT", 4},
         {"S_WAIT_DSCNT", 0},
         {{"S_WAIT_LOADCNT_DSCNT", 0}, {"S_WAIT_STORECNT_DSCNT", 0}}}};
    for (const Counter &counter : counters) {
      Bounds bounds(function, counter);
      for (MachineInstr *operation : bounds.findOverflows())
        bounds.waitForRoom(*operation);
    }
    return true;
  }
};
} // namespace

Pass *rocq::errata::createBoundCounters() { return new BoundCounters(); }
