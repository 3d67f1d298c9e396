//===- FaultLog.h - The faults of all workgroups ----------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_LIB_EMULATOR_CHECKS_FAULTLOG_H
#define ROCQ_LIB_EMULATOR_CHECKS_FAULTLOG_H

#include "rocq/Emulator/Finding.h"

#include <map>
#include <optional>

namespace rocq::emulator {

struct Program;
class Workgroup;

/// Gathers what workgroups find. They may be added out of order, from a run on
/// several threads; the list is the same as if they had run in `order`.
class FaultLog {
public:
  /// Takes the faults that `group` has met so far.
  void add(Workgroup &group, uint64_t order = 0);
  /// Whether a fault has ended the launch.
  bool hasEnded() const { return last.has_value(); }
  /// The first fault of each kind at each instruction as a `Finding`, if there
  /// are any.
  llvm::Error takeError();

private:
  struct Entry {
    const Program *program;
    Fault fault;
  };

  /// Those that the waves went past, by their order.
  std::multimap<uint64_t, Entry> passed;
  /// The one that stopped them, and its order.
  std::optional<Fault> last;
  uint64_t end = UINT64_MAX;
};

} // namespace rocq::emulator

#endif // ROCQ_LIB_EMULATOR_CHECKS_FAULTLOG_H
