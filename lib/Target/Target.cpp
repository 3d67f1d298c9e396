//===- Target.cpp - Chips, devices and their limits -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "rocq/Target/Target.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/StringExtras.h"

using namespace llvm;
using namespace rocq;

static constexpr Chip gfx942{
    .name = "gfx942",
    .features = {Feature::Mfma, Feature::FnuzFp8, Feature::PackedF32},
    .waveSize = 64,
    .maxWavesPerSimd = 8,
    .registersPerSimd = 512,
    .registerGranule = 8,
    .ldsBytesPerWorkgroup = 64 << 10,
    .ldsBytesPerUnit = 64 << 10,
    .ldsGranule = 512,
    .banks = {.count = 32, .wideReadLanes = {1, 2, 20}},
    .bufferFlags = 0x00027000,
    .bufferOffsetRange = 1 << 12,
    .nontemporalPolicy = 2,
    .coherentPolicy = 17,
    .atomicPolicies = {0, 0, 16},
    .links = {64, /*areShared=*/false},
    .bytesInFlight = 32 << 10,
    .reachableBandwidth = 0.84,
    .loadedClock = 0.55};

static constexpr Chip gfx950{
    .name = "gfx950",
    .features = {Feature::Mfma, Feature::WideMfma, Feature::OcpFp8,
                 Feature::ScaledConversions, Feature::PackedBf16Conversion,
                 Feature::PackedF32, Feature::Maximum3, Feature::WideLdsLoads},
    .waveSize = 64,
    .maxWavesPerSimd = 8,
    .registersPerSimd = 512,
    .registerGranule = 8,
    .ldsBytesPerWorkgroup = 160 << 10,
    .ldsBytesPerUnit = 160 << 10,
    .ldsGranule = 1280,
    .banks = {.count = 64, .wideReadLanes = {1, 2, 12, 20}},
    .bufferFlags = 0x00027000,
    .bufferOffsetRange = 1 << 12,
    .nontemporalPolicy = 2,
    .coherentPolicy = 17,
    .atomicPolicies = {0, 0, 16},
    .links = {76.8, /*areShared=*/false},
    .bytesInFlight = 32 << 10,
    .reachableBandwidth = 0.84,
    .loadedClock = 0.57};

static constexpr Chip gfx1201{
    .name = "gfx1201",
    .features = {Feature::Wmma, Feature::OcpFp8, Feature::SplitWaits},
    .waveSize = 32,
    .maxWavesPerSimd = 16,
    .registersPerSimd = 1536,
    .registerGranule = 24,
    .ldsBytesPerWorkgroup = 64 << 10,
    .ldsBytesPerUnit = 128 << 10,
    .ldsGranule = 512,
    .banks = {.count = 32, .wideReadLanes = {1, 2, 4}},
    .bufferFlags = 0x31027000,
    .bufferOffsetRange = 1 << 23,
    .nontemporalPolicy = 1,
    .coherentPolicy = 16,
    .atomicPolicies = {8, 16, 24},
    // 16 lanes of PCIe 5.
    .links = {64, /*areShared=*/true},
    .bytesInFlight = 64 << 10,
    .reachableBandwidth = 0.95,
    .loadedClock = 0.88};

// From a summary of arXiv 2602.10262, which names no interval for the stagger.
static constexpr int64_t mi300aFp8Tiles[] = {64, 128};
static constexpr StreamPolicy mi300aPolicy{.maxStreams = 4,
                                           .maxWavefronts = 10'000,
                                           .occupancyCeiling = 0.85,
                                           .staggerMicroseconds = 1,
                                           .preferredFp8Tiles = mi300aFp8Tiles};

ArrayRef<Target> rocq::getTargets() {
  // A chip's usual device comes first.
  static const Target targets[] = {
      {gfx942, {"mi300x", 304, 8, 2.1, 5.3, false, {}}},
      {gfx942, {"mi300a", 228, 6, 2.1, 5.3, false, mi300aPolicy}},
      {gfx942, {"mi325x", 304, 8, 2.1, 6.0, false, {}}},
      {gfx950, {"mi355x", 256, 8, 2.4, 8.0, true, {}}},
      {gfx950, {"mi350x", 256, 8, 2.2, 8.0, false, {}}},
      {gfx1201, {"r9700", 32, 1, 2.92, 0.64, false, {}}},
      {gfx1201, {"rx9070xt", 32, 1, 2.97, 0.64, false, {}}},
  };
  return targets;
}

Expected<const Target *> rocq::findTarget(StringRef name) {
  SmallVector<StringRef> words;
  name.trim().split(words, ':');
  // rocq's code objects run with either setting of these.
  for (StringRef suffix : drop_begin(words))
    if (!is_contained({"sramecc+", "sramecc-", "xnack+", "xnack-"},
                      suffix.lower()))
      return createStringError("unknown feature '" + suffix + "' in target '" +
                               name + "'");

  SetVector<StringRef> chips, devices;
  for (const Target &target : getTargets()) {
    if (words[0].equals_insensitive(target.device.name) ||
        words[0].equals_insensitive(target.chip.name))
      return &target;
    chips.insert(target.chip.name);
    devices.insert(target.device.name);
  }
  return createStringError("unknown target '" + name + "'; the chips are " +
                           join(chips, ", ") + ", and the devices are " +
                           join(devices, ", "));
}
