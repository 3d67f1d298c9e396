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

static constexpr Chip rdna4(llvm::StringRef name) {
  return {.name = name,
          .family = Family::Rdna4,
          .features = "+real-true16",
          .ldsBytes = 64 << 10,
          .ldsBanks = 32};
}

/// Its wide reads were measured on a gfx1100, and go as on CDNA3.
static constexpr Chip rdna3(llvm::StringRef name,
                            bool hasTranscendentalHazard) {
  Chip chip = rdna4(name);
  chip.family = Family::Rdna3;
  chip.wideReadPhases = cdna3Phases;
  chip.hasTranscendentalHazard = hasTranscendentalHazard;
  return chip;
}

static constexpr Chip table[] = {
    {.name = "gfx942",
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
    rdna3("gfx1100", /*hasTranscendentalHazard=*/true),
    rdna3("gfx1101", /*hasTranscendentalHazard=*/true),
    rdna3("gfx1150", /*hasTranscendentalHazard=*/false),
    rdna3("gfx1151", /*hasTranscendentalHazard=*/false),
    rdna4("gfx1200"),
    rdna4("gfx1201")};

llvm::ArrayRef<Chip> chips() { return table; }

} // namespace rocq::emulator
