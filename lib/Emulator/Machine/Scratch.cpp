//===- Scratch.cpp - The private memory of a wave's lanes -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Emulator/Machine/Scratch.h"

#include "Emulator/Machine/Workgroup.h"

#include "llvm/Support/FormatVariadic.h"

using namespace llvm;

namespace rocq::emulator {

void Scratch::reset() {
  for (Part &part : parts) {
    part.bytes.clear();
    part.undefined.clear();
  }
  origin = 0;
}

bool Scratch::reach(Wave &wave, const Transfer &transfer) {
  uint32_t size = wave.group.dispatch.scratchBytes;
  for (unsigned lane : LanesOf(transfer.lanes)) {
    uint64_t end = transfer.address[lane] + transfer.bytes;
    if (end > size) {
      wave.fail(FindingKind::OutOfBounds,
                formatv("{0} bytes at byte {1} of scratch memory, of which a "
                        "lane has {2}",
                        transfer.bytes, transfer.address[lane], size),
                lane);
      return false;
    }
    if (Part &part = parts[lane]; end > part.bytes.size()) {
      part.bytes.resize(end, 0xFF);
      part.undefined.resize(end);
    }
  }
  return true;
}

void Scratch::read(Wave &wave, Transfer &transfer) {
  if (!reach(wave, transfer))
    return;
  for (unsigned lane : LanesOf(transfer.lanes)) {
    size_t at = transfer.address[lane];
    copyBytes(&transfer.data[lane], &parts[lane].bytes[at], transfer.bytes);
    transfer.taint(lane, 0, transfer.bytes, origin, &parts[lane].undefined[at]);
  }
}

void Scratch::write(Wave &wave, const Transfer &transfer) {
  if (!reach(wave, transfer))
    return;
  if (transfer.origin)
    origin = transfer.origin;
  for (unsigned lane : LanesOf(transfer.lanes)) {
    size_t at = transfer.address[lane];
    Transfer::Data undefined =
        transfer.origin ? transfer.undefined[lane] : Transfer::Data();
    copyBytes(&parts[lane].bytes[at], &transfer.data[lane], transfer.bytes);
    copyBytes(&parts[lane].undefined[at], &undefined, transfer.bytes);
  }
}

} // namespace rocq::emulator
