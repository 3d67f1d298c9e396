//===- Clock.h - A vector clock ---------------------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_LIB_EMULATOR_CHECKS_CLOCK_H
#define ROCQ_LIB_EMULATOR_CHECKS_CLOCK_H

#include <cstdint>
#include <memory>

namespace rocq::emulator {

/// Something that numbers its steps from 1: one queue of one wave's memory
/// operations, or a launch, whose only step is its end.
using Agent = uint64_t;

/// How many steps of each agent are known to be done.
///
/// It is a tree whose copies share their nodes, so a join takes time only for
/// what differs. A counter that 100,000 workgroups pass on stays cheap.
class Clock {
public:
  uint32_t operator[](Agent agent) const;
  void raise(Agent agent, uint32_t count);
  void join(const Clock &other);

  bool empty() const { return !root; }
  /// Whether one is a copy of the other.
  bool operator==(const Clock &) const = default;

private:
  struct Node;
  std::shared_ptr<const Node> root;
};

} // namespace rocq::emulator

#endif // ROCQ_LIB_EMULATOR_CHECKS_CLOCK_H
