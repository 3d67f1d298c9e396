//===- Workspace.cpp - Memory that calls use in turn ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Runtime/Workspace.h"

using namespace llvm;
using namespace rocq;
using namespace rocq::runtime;

Error Workspace::reserve(Device &device, const Plan &plan,
                         ArrayRef<uint64_t> bytes) {
  if (!sequence.capture && !sideStreams)
    if (Error error = SideStreams::create(device, plan).moveInto(sideStreams))
      return error;
  for (auto [buffer, memory, needed] : zip(plan.buffers, memories, bytes)) {
    if (needed == 0)
      continue;
    if (needed > memory.bytes) {
      // Freeing waits for the work that uses the memory.
      if (sequence.capture)
        retired.push_back(memory.handle);
      memory = {};
      if (Error error = device.allocate(needed).moveInto(memory.handle))
        return error;
      memory.bytes = needed;
    }
    if (!buffer.zeroed) {
      device.discard({memory.handle.get(), needed}, sequence.stream);
    } else if (!memory.holdsZeros) {
      if (Error error =
              device.zero({memory.handle.get(), memory.bytes}, sequence.stream))
        return error;
      memory.holdsZeros = true;
    }
  }
  return Error::success();
}

Error Workspace::issue(Device &device, const Plan &plan,
                       IssueLaunch issueLaunch) {
  if (sideStreams)
    return sideStreams->issue(device, plan, sequence.stream, issueLaunch);
  return captureLaunches(device, plan, sequence.stream, issueLaunch);
}

void Workspace::distrust() {
  for (Memory &memory : memories)
    memory.holdsZeros = false;
}
