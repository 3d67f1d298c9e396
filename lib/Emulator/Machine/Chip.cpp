//===- Chip.cpp - What differs between the emulated chips -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Emulator/Machine/Chip.h"

namespace rocq::emulator {

static constexpr uint64_t lanes(unsigned first, unsigned last) {
  return (uint64_t(2) << last) - (uint64_t(1) << first);
}

static constexpr uint64_t cdna3Phases[] = {
    lanes(0, 3) | lanes(20, 23),   lanes(4, 7) | lanes(16, 19),
    lanes(8, 11) | lanes(28, 31),  lanes(12, 15) | lanes(24, 27),
    lanes(32, 35) | lanes(52, 55), lanes(36, 39) | lanes(48, 51),
    lanes(40, 43) | lanes(60, 63), lanes(44, 47) | lanes(56, 59)};

static constexpr uint64_t cdna4Phases[] = {
    lanes(0, 3) | lanes(12, 15) | lanes(20, 27),
    lanes(4, 11) | lanes(16, 19) | lanes(28, 31),
    lanes(32, 35) | lanes(44, 47) | lanes(52, 59),
    lanes(36, 43) | lanes(48, 51) | lanes(60, 63)};

static constexpr Chip table[] = {{.name = "gfx942",
                                  .family = Family::Cdna,
                                  .ldsBytes = 64 << 10,
                                  .ldsBanks = 32,
                                  .wideReadPhases = cdna3Phases,
                                  .hasFnuz = true,
                                  .overflowIsKnown = true},
                                 {.name = "gfx950",
                                  .family = Family::Cdna,
                                  .ldsBytes = 160 << 10,
                                  .ldsBanks = 64,
                                  .wideReadPhases = cdna4Phases,
                                  .overflowIsKnown = true,
                                  .extraMatrixWait = 1,
                                  .hasSlowF64Matrix = true},
                                 {.name = "gfx1201",
                                  .family = Family::Rdna,
                                  .features = "+real-true16",
                                  .ldsBytes = 64 << 10,
                                  .ldsBanks = 32}};

llvm::ArrayRef<Chip> chips() { return table; }

} // namespace rocq::emulator
