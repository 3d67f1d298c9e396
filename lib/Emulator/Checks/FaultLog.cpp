//===- FaultLog.cpp - The faults of all workgroups ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Emulator/Checks/FaultLog.h"

#include "Emulator/Machine/Workgroup.h"

#include <set>

using namespace llvm;

namespace rocq::emulator {

void FaultLog::add(Workgroup &group, uint64_t order) {
  for (Fault &fault : std::exchange(group.passedFaults, {}))
    passed.insert({order, {&group.dispatch.program, std::move(fault)}});
  if (group.finding && group.status() == Workgroup::Status::Done &&
      order < end) {
    last = group.finding;
    end = order;
  }
}

Error FaultLog::takeError() {
  std::set<std::tuple<const Program *, uint64_t, FindingKind>> listed;
  std::vector<Fault> faults;
  for (auto &[order, entry] : passed) {
    auto &[program, fault] = entry;
    if (order <= end &&
        listed.emplace(program, fault.address, fault.kind).second)
      faults.push_back(std::move(fault));
  }
  if (last)
    faults.push_back(std::move(*last));
  if (faults.empty())
    return Error::success();
  return make_error<Finding>(std::move(faults));
}

} // namespace rocq::emulator
