//===- Target.cpp - Chips, devices and their limits -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "rocq/Target/Target.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

#include <map>
#include <mutex>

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
    .features = {Feature::Wmma, Feature::SplitWmma, Feature::OcpFp8,
                 Feature::SplitWaits},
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

static constexpr Chip gfx1100{
    .name = "gfx1100",
    .features = {Feature::Wmma, Feature::RepeatedWmma, Feature::StoreWaits},
    .waveSize = 32,
    .maxWavesPerSimd = 16,
    .registersPerSimd = 1536,
    .registerGranule = 24,
    .ldsBytesPerWorkgroup = 64 << 10,
    .ldsBytesPerUnit = 128 << 10,
    .ldsGranule = 512,
    .banks = {.count = 32, .wideReadLanes = {1, 2, 20}},
    .bufferFlags = 0x31027000,
    .bufferOffsetRange = 1 << 12,
    .nontemporalPolicy = 2,
    .coherentPolicy = 1,
    .atomicPolicies = {0, 0, 0},
    // 16 lanes of PCIe 4.
    .links = {32, /*areShared=*/true},
    .bytesInFlight = 64 << 10,
    .reachableBandwidth = 0.95,
    .loadedClock = 0.88};

static constexpr Chip withName(Chip chip, StringRef name) {
  chip.name = name;
  return chip;
}

static constexpr Chip gfx1101 = withName(gfx1100, "gfx1101");
static constexpr Chip gfx1151 = withName(gfx1100, "gfx1151");
static constexpr Chip gfx1200 = withName(gfx1201, "gfx1200");
static constexpr Chip gfx1150 = [] {
  Chip chip = withName(gfx1100, "gfx1150");
  chip.registersPerSimd = 1024;
  chip.registerGranule = 16;
  return chip;
}();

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
      {gfx1100, {"rx7900xtx", 48, 1, 2.5, 0.96, false, {}}},
      {gfx1100, {"w7900", 48, 1, 2.5, 0.864, false, {}}},
      {gfx1101, {"rx7800xt", 30, 1, 2.43, 0.62, false, {}}},
      {gfx1150, {"radeon890m", 8, 1, 2.9, 0.12, false, {}}},
      {gfx1151, {"radeon8060s", 20, 1, 2.9, 0.256, false, {}}},
      {gfx1200, {"rx9060xt", 16, 1, 3.13, 0.32, false, {}}},
      {gfx1201, {"r9700", 32, 1, 2.92, 0.64, false, {}}},
      {gfx1201, {"rx9070xt", 32, 1, 2.97, 0.64, false, {}}},
  };
  return targets;
}

/// A device of that chip with so many units, or else one that is made like
/// `usual`.
static const Target *findWithUnits(const Target &usual, int units,
                                   bool mayBeAnother) {
  for (const Target &target : getTargets())
    if (target.device.computeUnits == units &&
        (mayBeAnother ? &target.chip == &usual.chip : &target == &usual))
      return &target;
  static std::mutex mutex;
  static std::map<std::string, Target> made;
  std::scoped_lock lock(mutex);
  auto [entry, isNew] = made.try_emplace(
      formatv("{0}:units={1}", usual.device.name, units), usual);
  if (Device &device = entry->second.device; isNew) {
    // Partitions and cut-down parts have a power of two of their dies.
    int dies =
        int(PowerOf2Ceil(divideCeil(units * device.xcds, device.computeUnits)));
    device.name = entry->first;
    device.computeUnits = units;
    device.xcds = std::min(dies, device.xcds);
    device.isCalibrated = false;
  }
  return &entry->second;
}

Expected<const Target *> rocq::findTarget(StringRef name) {
  constexpr int mostUnits = 1024;
  SmallVector<StringRef> words;
  name.trim().split(words, ':');
  int units = 0;
  for (StringRef suffix : drop_begin(words)) {
    if (suffix.consume_front_insensitive("units=")) {
      if (!to_integer(suffix, units, 10) || units < 1 || units > mostUnits)
        return createStringError(formatv(
            "target '{0}' must have from 1 to {1} units", name, mostUnits));
      continue;
    }
    // rocq's code objects run with either setting of these.
    if (!is_contained({"sramecc+", "sramecc-", "xnack+", "xnack-"},
                      suffix.lower()))
      return createStringError("unknown feature '" + suffix + "' in target '" +
                               name + "'");
  }

  SetVector<StringRef> chips, devices;
  for (const Target &target : getTargets()) {
    bool isChip = words[0].equals_insensitive(target.chip.name);
    if (isChip || words[0].equals_insensitive(target.device.name))
      return units ? findWithUnits(target, units, isChip) : &target;
    chips.insert(target.chip.name);
    devices.insert(target.device.name);
  }
  return createStringError("unknown target '" + name + "'; the chips are " +
                           join(chips, ", ") + ", and the devices are " +
                           join(devices, ", "));
}
