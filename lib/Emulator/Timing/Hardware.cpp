//===- Hardware.cpp - The rates and sizes of chips and devices ------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// docs/profiler.md says which figures are published, fitted or assumed.
//
//===----------------------------------------------------------------------===//

#include "Emulator/Timing/Hardware.h"

#include "llvm/ADT/StringExtras.h"

using namespace llvm;

namespace rocq::emulator {

static constexpr UnitDesign cdna3 = {.chip = "gfx942",
                                     .slotCycles = 4,
                                     .slotLanes = 64,
                                     .transcendentalSlots = 4,
                                     .multiplySlots = 1,
                                     .doubleSlots = 1,
                                     .takenBranchCycles = 32,
                                     .wavesPerSimd = 8,
                                     .barriers = 16,
                                     .registersPerSimd = 512,
                                     .registerGranule = 8,
                                     .ldsBytes = 64 << 10,
                                     .ldsArrays = 1,
                                     .toLdsBytes = 64,
                                     .fromLdsBytes = 64,
                                     .l1Bytes = 32 << 10,
                                     .l1BytesPerCycle = 64,
                                     .l2Bytes = 4 << 20,
                                     .ldsLatency = 52,
                                     .scalarCacheLatency = 48,
                                     .l1Latency = 116,
                                     .l2Latency = 288};

static constexpr UnitDesign cdna4 = [] {
  UnitDesign unit = cdna3;
  unit.chip = "gfx950";
  unit.transcendentalSlots = 2;
  unit.ldsBytes = 160 << 10;
  unit.fromLdsBytes = 128;
  unit.ldsLatency = 48;
  unit.l1Latency = 112;
  unit.l2Latency = 256;
  return unit;
}();

static constexpr UnitDesign rdna4 = {.chip = "gfx1201",
                                     .slotCycles = 1,
                                     .slotLanes = 32,
                                     .transcendentalSlots = 4,
                                     .multiplySlots = 4,
                                     .doubleSlots = 32,
                                     .vectorLatency = 5,
                                     .scalarLatency = 2,
                                     .takenBranchCycles = 32,
                                     .wavesPerSimd = 16,
                                     .barriers = 32,
                                     .registersPerSimd = 1536,
                                     .registerGranule = 24,
                                     .ldsBytes = 128 << 10,
                                     .ldsArrays = 2,
                                     .toLdsBytes = 128,
                                     .fromLdsBytes = 128,
                                     .l1Bytes = 64 << 10,
                                     .l1BytesPerCycle = 128,
                                     .l2Bytes = 8 << 20,
                                     .ldsLatency = 48,
                                     .scalarCacheLatency = 48,
                                     .l1Latency = 112,
                                     .l2Latency = 256};

/// By bench/profiler_accuracy.py, to AMD's times of MXFP4 GEMMs on an MI355X.
static constexpr Calibration fitted = {.launchMicroseconds = 1.42,
                                       .missNanoseconds = 519,
                                       .queueNanoseconds = 256,
                                       .bandwidthShare = 0.84,
                                       .loadedGigahertz = 1.37};

static constexpr Calibration
borrowed(double loadedGigahertz,
         double bandwidthShare = fitted.bandwidthShare) {
  return {fitted.launchMicroseconds, fitted.missNanoseconds,
          fitted.queueNanoseconds, bandwidthShare, loadedGigahertz};
}

/// The first device of a chip is its usual one.
static constexpr Device devices[] = {
    {"mi300x", cdna3, 304, 8, 2.1, 5.3, borrowed(1.16)},
    {"mi300a", cdna3, 228, 6, 2.1, 5.3, borrowed(1.16)},
    {"mi325x", cdna3, 304, 8, 2.1, 6.0, borrowed(1.16)},
    {"mi355x", cdna4, 256, 8, 2.4, 8.0, fitted},
    {"mi350x", cdna4, 256, 8, 2.2, 8.0,
     borrowed(fitted.loadedGigahertz * 2.2 / 2.4)},
    {"r9700", rdna4, 32, 1, 2.92, 0.64, borrowed(2.57, 0.95)},
    {"rx9070xt", rdna4, 32, 1, 2.97, 0.64, borrowed(2.57, 0.95)}};

Expected<const Device &> findDevice(StringRef name, StringRef chip) {
  std::string wanted = (name.empty() ? chip : name).lower();
  const Device *found = find_if(devices, [&](const Device &device) {
    return device.name == wanted || device.unit.chip == wanted;
  });
  if (found != std::end(devices) && found->unit.chip == chip)
    return *found;
  SmallVector<StringRef> fitting;
  for (const Device &device : devices)
    if (device.unit.chip == chip)
      fitting.push_back(device.name);
  std::string cause = found == std::end(devices)
                          ? "the profiler knows no device '" + name.str() + "'"
                          : (found->name + " is a " + found->unit.chip).str();
  return createStringError(cause + "; the code object is for " + chip +
                           ", whose devices are " + join(fitting, ", "));
}

} // namespace rocq::emulator
