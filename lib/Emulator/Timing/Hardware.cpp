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

#include <numeric>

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

/// The other RDNA chips have the same rates, and other sizes.
static constexpr UnitDesign rdna(StringRef chip, unsigned l2Mebibytes,
                                 unsigned registers = rdna4.registersPerSimd,
                                 unsigned granule = rdna4.registerGranule) {
  UnitDesign unit = rdna4;
  unit.chip = chip;
  unit.l2Bytes = l2Mebibytes << 20;
  unit.registersPerSimd = registers;
  unit.registerGranule = granule;
  return unit;
}

static constexpr UnitDesign navi31 = rdna("gfx1100", 6),
                            navi32 = rdna("gfx1101", 4),
                            strixPoint = rdna("gfx1150", 2, 1024, 16),
                            strixHalo = rdna("gfx1151", 2),
                            navi44 = rdna("gfx1200", 4);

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

/// Under load it is taken to keep the same share of its clock as an R9700.
static constexpr Device radeon(StringRef name, const UnitDesign &unit,
                               unsigned computeUnits, double gigahertz,
                               double gigabytesPerSecond,
                               double bandwidthShare = 0.95) {
  return {name,
          unit,
          computeUnits / 2,
          1,
          gigahertz,
          gigabytesPerSecond / 1000,
          borrowed(gigahertz * 2.57 / 2.92, bandwidthShare)};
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
    {"rx9070xt", rdna4, 32, 1, 2.97, 0.64, borrowed(2.57, 0.95)},
    radeon("rx9060xt", navi44, 32, 3.13, 320),
    radeon("rx7900xtx", navi31, 96, 2.5, 960),
    radeon("w7900", navi31, 96, 2.5, 864),
    radeon("rx7800xt", navi32, 60, 2.43, 620),
    // These two share the host's memory. The 890M's is taken as LPDDR5X-7500.
    radeon("radeon890m", strixPoint, 16, 2.9, 120, fitted.bandwidthShare),
    radeon("radeon8060s", strixHalo, 40, 2.9, 256, fitted.bandwidthShare)};

Expected<Device> findDevice(StringRef name, StringRef chip) {
  constexpr unsigned mostUnits = 1024;
  auto [own, count] = name.split(":units=");
  unsigned units = 0;
  if (own != name &&
      (!to_integer(count, units, 10) || units == 0 || units > mostUnits))
    return createStringError("a device has from 1 to %u units", mostUnits);
  std::string wanted = (own.empty() ? chip : own).lower();
  const Device *found = find_if(devices, [&](const Device &device) {
    return device.name == wanted || device.unit.chip == wanted;
  });
  if (found != std::end(devices) && found->unit.chip == chip) {
    Device device = *found;
    if (units != 0) {
      // The units are dealt evenly to as few dies as hold them.
      device.dies = std::gcd(
          units, std::min<unsigned>(PowerOf2Ceil(divideCeil(units * device.dies,
                                                            device.units)),
                                    device.dies));
      device.units = units;
    }
    return device;
  }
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
