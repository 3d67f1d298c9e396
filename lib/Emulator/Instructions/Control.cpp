//===- Control.cpp - Branches, waits, barriers and hardware registers -----===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Emulator/Instructions/Decoding.h"
#include "Emulator/Machine/Workgroup.h"

#include "llvm/Support/FormatVariadic.h"

#include <chrono>

using namespace llvm;

namespace rocq::emulator {

static bool bindBranch(const Decoding &decoding) {
  struct Condition {
    StringRef name;
    unsigned reg;
    bool isTakenIfZero;
  };
  static constexpr Condition conditions[] = {
      {"s_cbranch_scc0", reg::scc, true},
      {"s_cbranch_scc1", reg::scc, false},
      {"s_cbranch_vccz", reg::vcc, true},
      {"s_cbranch_vccnz", reg::vcc, false},
      {"s_cbranch_execz", reg::exec, true},
      {"s_cbranch_execnz", reg::exec, false}};
  const Condition *condition = find_if(conditions, [&](const Condition &c) {
    return c.name == decoding.name();
  });
  bool isConditional = condition != std::end(conditions);
  if (!isConditional && decoding.name() != "s_branch")
    return false;
  Instruction &instruction = decoding.instruction;
  instruction.target =
      instruction.address + 4 + 4 * int16_t(decoding.firstWord);
  instruction.fallsThrough = isConditional;
  if (!isConditional)
    return decoding.bind([](Wave &wave, const Instruction &self) {
      wave.next = self.targetIndex;
    });
  decoding.operand(0) = condition->reg == reg::scc
                            ? Operand::registers(reg::scc)
                            : decoding.laneMask(condition->reg);
  return decoding.bind([condition](Wave &wave, const Instruction &self) {
    if (wave.requireDefined(self.operands[0], "decides a branch") &&
        (wave.scalar(self.operands[0]) == 0) == condition->isTakenIfZero)
      wave.next = self.targetIndex;
  });
}

/// For results that owe nothing to the registers that they replace.
static void define(Wave &wave, const Operand &operand, uint64_t value) {
  wave.setScalar(operand, value);
  for (unsigned reg = operand.first; reg < operand.end(); ++reg)
    wave.taint.clear(reg, ~uint64_t(0));
}

static bool bindJump(const Decoding &decoding) {
  StringRef name = decoding.name();
  bool links = name == "s_getpc_b64" || name == "s_swappc_b64";
  bool jumps = name == "s_setpc_b64" || name == "s_swappc_b64";
  if (!links && !jumps)
    return false;
  if (links)
    decoding.operand(0).written();
  decoding.instruction.jumpsIndirectly = jumps;
  decoding.instruction.fallsThrough = links;
  return decoding.bind([=](Wave &wave, const Instruction &self) {
    if (jumps) {
      uint64_t address = wave.scalar(self.operands[links]);
      const Instruction *target = wave.program.at(address - imageBase);
      if (!wave.requireDefined(self.operands[links], "decides a jump"))
        return;
      if (!target)
        return wave.fail(
            FindingKind::OutOfBounds,
            formatv("a jump to {0:x}, where no instruction is", address));
      wave.next = target->index;
    }
    if (links)
      define(wave, self.operands[0], imageBase + self.address + self.size);
  });
}

static bool bindWait(const Decoding &decoding) {
  auto wait = [&](Queue queue, std::optional<int64_t> left) {
    decoding.instruction.waitsFor[unsigned(queue)] = left.value_or(noWait);
  };
  StringRef name = decoding.name();
  if (name == "s_waitcnt" && !decoding.chip.isRdna4()) {
    std::optional<int64_t> local = decoding.syntax.number("lgkmcnt");
    wait(Queue::Load, decoding.syntax.number("vmcnt"));
    wait(Queue::Lds, local);
    wait(Queue::Scalar, local);
    decoding.syntax.number("expcnt");
  } else if (name == "s_waitcnt_depctr") {
    // It waits for no memory. Of its fields, only va_vdst is followed.
    decoding.instruction.drainsVectorResults =
        (decoding.firstWord >> 12 & 0xF) == 0;
    decoding.syntax.ignoreModifiers();
  } else if (name.consume_front("s_waitcnt_")) {
    // A register in place of `null` would add to the count.
    if (decoding.operand(0).kind == Operand::Register)
      return false;
    static constexpr std::pair<StringRef, Queue> counters[] = {
        {"vmcnt", Queue::Load},
        {"vscnt", Queue::Store},
        {"lgkmcnt", Queue::Lds},
        {"lgkmcnt", Queue::Scalar}};
    for (auto [counter, queue] : counters)
      if (name == counter)
        wait(queue, decoding.firstWord & 0x3F);
  } else if (name.consume_front("s_wait_")) {
    static constexpr std::pair<StringRef, Queue> counters[] = {
        {"loadcnt", Queue::Load},
        {"storecnt", Queue::Store},
        {"dscnt", Queue::Lds},
        {"kmcnt", Queue::Scalar}};
    decoding.instruction.drainsVectorResults = name == "idle";
    // Of two counters, the first has the high byte.
    for (auto [counter, queue] : counters)
      if (name == "idle")
        wait(queue, 0);
      else if (name.contains(counter))
        wait(queue,
             decoding.firstWord >> (name.ends_with(counter) ? 0 : 8) & 0x3F);
    decoding.syntax.ignoreModifiers();
  } else {
    return false;
  }
  return decoding.bind([](Wave &wave, const Instruction &self) {
    for (auto [queue, left] : enumerate(self.waitsFor))
      if (left != noWait)
        wave.scoreboard.wait(Queue(queue), left);
  });
}

/// The real-time counter, which runs at 100 MHz.
static uint64_t readClock(Wave &wave) {
  using Ticks = std::chrono::duration<uint64_t, std::ratio<1, 100'000'000>>;
  constexpr unsigned stepsPerTick = 8;
  wave.poll(0);
  if (wave.group.dispatch.options.realTime)
    return std::chrono::duration_cast<Ticks>(
               std::chrono::steady_clock::now().time_since_epoch())
        .count();
  return wave.group.dispatch.system->idleTime + wave.steps / stepsPerTick;
}

static constexpr unsigned cyclesPerTick = 20;

static bool bindClock(const Decoding &decoding) {
  StringRef name = decoding.name();
  bool countsCycles = name == "s_memtime";
  if (!countsCycles && name != "s_memrealtime" &&
      !(name.starts_with("s_sendmsg_rtn") &&
        decoding.syntax.word("sendmsg") == "MSG_RTN_GET_REALTIME"))
    return false;
  decoding.operand(0).written();
  decoding.instruction.queue = Queue::Scalar;
  decoding.instruction.communicates = true;
  return decoding.bind([=](Wave &wave, const Instruction &self) {
    define(wave, self.operands[0],
           readClock(wave) * (countsCycles ? cyclesPerTick : 1));
  });
}

static bool bindHardwareRegister(const Decoding &decoding) {
  bool sets = decoding.name().starts_with("s_setreg");
  if (!sets && decoding.name() != "s_getreg_b32")
    return false;
  StringRef name = decoding.syntax.word("hwreg").value_or("").split(',').first;
  unsigned offset = decoding.firstWord >> 6 & 31;
  uint32_t mask = lowBits((decoding.firstWord >> 11 & 31) + 1) << offset;
  if (sets) {
    decoding.operand(0).resolve();
    // It only hands some interlocks over to software.
    if (name.contains("SCHED_MODE"))
      return decoding.bind([](Wave &, const Instruction &) {});
    return name.ends_with("_MODE") &&
           decoding.bind([=](Wave &wave, const Instruction &self) {
             if (wave.requireDefined(self.operands[0], "sets the mode"))
               wave.mode ^=
                   (wave.mode ^ wave.scalar(self.operands[0]) << offset) & mask;
           });
  }
  decoding.operand(0).written();
  if (name.ends_with("_MODE"))
    return decoding.bind([=](Wave &wave, const Instruction &self) {
      define(wave, self.operands[0], (wave.mode & mask) >> offset);
    });
  if (!name.contains("SHADER_CYCLES"))
    return false;
  decoding.instruction.communicates = true;
  unsigned shift = name.ends_with("_HI") ? 32 : 0;
  return decoding.bind([=](Wave &wave, const Instruction &self) {
    define(wave, self.operands[0],
           (readClock(wave) * cyclesPerTick >> shift & mask) >> offset);
  });
}

static bool bindFloatMode(const Decoding &decoding) {
  bool setsDenormals = decoding.name() == "s_denorm_mode";
  if (!setsDenormals && decoding.name() != "s_round_mode")
    return false;
  unsigned shift = setsDenormals ? 4 : 0, value = decoding.firstWord & 0xF;
  return decoding.bind([=](Wave &wave, const Instruction &) {
    wave.mode = (wave.mode & ~(0xF << shift)) | value << shift;
  });
}

static bool bindVectorSkip(const Decoding &decoding) {
  if (decoding.name() != "s_setvskip")
    return false;
  decoding.operand(0).resolve();
  decoding.operand(1).resolve();
  return decoding.bind([](Wave &wave, const Instruction &self) {
    for (const Operand &operand : self.operands)
      if (!wave.requireDefined(operand, "decides which instructions run"))
        return;
    bool skips = hasBit(wave.scalar(self.operands[0]),
                        wave.scalar(self.operands[1]) % 32);
    wave.mode &= ~mode::skipVectors;
    wave.mode |= skips ? mode::skipVectors : 0;
  });
}

static bool bindIndexMode(const Decoding &decoding) {
  if (decoding.name() == "s_set_gpr_idx_off")
    return decoding.bind(
        [](Wave &wave, const Instruction &) { wave.indexedOperands = 0; });
  if (decoding.name() != "s_set_gpr_idx_on")
    return false;
  decoding.syntax.ignoreModifiers();
  decoding.operand(1) = Operand::registers(reg::m0).updated();
  // The encoding lists three sources and then the result.
  unsigned operands = decoding.firstWord >> 8 & 0xF;
  return decoding.bindPure([operands](Wave &wave, const Instruction &self) {
    uint32_t &m0 = wave.scalars[reg::m0];
    m0 = (m0 & ~0xF0FF) | operands << 12 |
         (wave.scalar(self.operands[0]) & 0xFF);
    wave.indexedOperands = (operands & 7) << 1 | operands >> 3;
  });
}

static bool bindBarrier(const Decoding &decoding) {
  StringRef name = decoding.name();
  bool signals = name == "s_barrier" || name == "s_barrier_signal";
  bool waits = name == "s_barrier" || name == "s_barrier_wait";
  // Other numbers than -1 name barriers that RDNA4 keeps for the system.
  if ((!signals && !waits) ||
      (signals != waits && int16_t(decoding.operand(0).value) != -1))
    return false;
  return decoding.bind([=](Wave &wave, const Instruction &) {
    if (signals)
      wave.group.signalBarrier(wave);
    if (waits)
      wave.group.waitForBarrier(wave);
  });
}

/// Instructions that only bear on timing.
static bool isHint(const Decoding &decoding) {
  static constexpr StringRef prefixes[] = {
      "s_nop",     "s_sleep",      "s_wakeup",        "s_setprio",
      "s_clause",  "s_delay_alu",  "s_prefetch",      "s_buffer_prefetch",
      "s_icache",  "s_dcache",     "s_inst_prefetch", "s_set_inst_prefetch",
      "s_version", "s_ttracedata", "s_incperflevel",  "s_decperflevel",
      "v_nop"};
  StringRef name = decoding.name();
  return any_of(prefixes, [&](StringRef p) { return name.starts_with(p); }) ||
         (name == "s_sendmsg" &&
          decoding.syntax.word("sendmsg") == "MSG_DEALLOC_VGPRS");
}

bool bindControl(const Decoding &decoding) {
  Instruction &instruction = decoding.instruction;
  StringRef name = decoding.name();
  if (isHint(decoding)) {
    decoding.syntax.ignoreModifiers();
    if (name == "s_nop")
      instruction.waitStates = 1 + (decoding.firstWord & 0xF);
    return decoding.bind([](Wave &, const Instruction &) {});
  }
  if (name == "s_endpgm") {
    instruction.fallsThrough = false;
    return decoding.bind(
        [](Wave &wave, const Instruction &) { wave.group.end(wave); });
  }
  if (name == "s_trap" || name == "s_code_end") {
    instruction.fallsThrough = false;
    return decoding.bind([](Wave &wave, const Instruction &) {
      wave.fail(FindingKind::Trap, "the kernel aborted");
    });
  }
  return bindBranch(decoding) || bindJump(decoding) || bindWait(decoding) ||
         bindBarrier(decoding) || bindClock(decoding) ||
         bindHardwareRegister(decoding) || bindFloatMode(decoding) ||
         bindVectorSkip(decoding) || bindIndexMode(decoding);
}

} // namespace rocq::emulator
