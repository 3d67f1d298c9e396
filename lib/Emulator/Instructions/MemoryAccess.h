//===- MemoryAccess.h - What scalar and vector accesses share ---*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef ROCQ_LIB_EMULATOR_INSTRUCTIONS_MEMORYACCESS_H
#define ROCQ_LIB_EMULATOR_INSTRUCTIONS_MEMORYACCESS_H

#include "Emulator/Instructions/Decoding.h"
#include "Emulator/Machine/GlobalMemory.h"
#include "Emulator/Machine/Wave.h"

namespace rocq::emulator {

/// The four scalar registers that describe a buffer.
struct Buffer {
  Buffer(const Wave &wave, const Operand &operand) {
    const uint32_t *words = &wave.scalars[operand.first];
    base = words[0] | uint64_t(words[1] & 0xFFFF) << 32;
    stride = words[1] >> 16 & 0x3FFF;
    records = words[2];
    isSwizzled = words[1] >> 31 || words[3] >> 23 & 1 ||
                 (!wave.chip.isCdna() && words[1] >> 30);
    check = Check(words[3] >> 28 & 3);
  }

  /// RDNA's OOB_SELECT.
  enum Check : uint8_t { IndexAndOffset, Index, NotEmpty, Bytes };

  uint64_t base;
  uint32_t stride, records;
  bool isSwizzled;
  Check check;
};

/// What the cache modifiers of an instruction mean to the emulator.
struct CachePolicy {
  Scope scope;
  /// Whether an atomic returns the old value.
  bool returns;

  static CachePolicy parse(const Decoding &decoding, AccessKind kind);
};

} // namespace rocq::emulator

#endif // ROCQ_LIB_EMULATOR_INSTRUCTIONS_MEMORYACCESS_H
