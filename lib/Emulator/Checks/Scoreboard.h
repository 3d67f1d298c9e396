//===- Scoreboard.h - Outstanding loads -------------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_LIB_EMULATOR_CHECKS_SCOREBOARD_H
#define ROCQ_LIB_EMULATOR_CHECKS_SCOREBOARD_H

#include "Emulator/Decode/Instruction.h"

#include "llvm/ADT/BitVector.h"
#include "llvm/ADT/DenseMap.h"

#include <array>

namespace rocq::emulator {

/// Follows a wave's memory operations from issue to the wait that covers them.
/// The emulator moves data at issue, so this is what notices a missing wait.
/// Operations are numbered from 1 in each queue.
class Scoreboard {
public:
  void reset();
  uint32_t issue(Queue queue) { return ++issuedIn[unsigned(queue)]; }
  /// Waits until at most `left` operations of the queue are outstanding.
  void wait(Queue queue, unsigned left);
  uint32_t issued(Queue queue) const { return issuedIn[unsigned(queue)]; }
  uint32_t completed(Queue queue) const { return completedIn[unsigned(queue)]; }

  /// Reports a register that a load has yet to fill, then records what the
  /// instruction loads. Its own operation must have been issued.
  void check(Wave &wave, const Instruction &instruction);

  /// Whether any register of this LDS read has been used.
  bool wasUsed(uint32_t read) const {
    return read < usedReads.size() && usedReads[read];
  }
  /// Makes a later use of this LDS read a finding.
  void failIfUsed(uint32_t read, llvm::function_ref<std::string()> message);

private:
  struct Load {
    uint32_t number = 0;
    uint32_t instruction = 0;
    Queue queue = Queue::Lds;
  };

  bool isPending(const Load &load, const Instruction &user,
                 const Operand &operand) const;
  void checkOtherHalf(Wave &wave, const Instruction &instruction,
                      const Operand &operand, const Load &load) const;
  void use(Wave &wave, const Instruction &instruction, const Operand &operand,
           unsigned reg, const Load &load);

  std::array<uint32_t, queueCount> issuedIn = {}, completedIn = {};
  /// The load that last wrote each half of each register.
  std::array<std::array<Load, 2>, reg::end> loads;
  llvm::BitVector usedReads;
  llvm::DenseMap<uint32_t, std::string> racingReads;
};

} // namespace rocq::emulator

#endif // ROCQ_LIB_EMULATOR_CHECKS_SCOREBOARD_H
