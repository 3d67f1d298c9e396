//===- Occupancy.cpp - How many workgroups share a compute unit -----------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "rocq/Planning/Occupancy.h"

#include "llvm/Support/MathExtras.h"

#include <algorithm>

using namespace llvm;
using namespace rocq;

Occupancy rocq::computeOccupancy(const Chip &chip, const Footprint &footprint) {
  int waves = std::max(footprint.waves, 1);
  auto workgroupsAt = [&](int wavesPerSimd) {
    return wavesPerSimd * Chip::simdsPerUnit / waves;
  };
  Occupancy occupancy{workgroupsAt(chip.maxWavesPerSimd), 0, "wave slots"};
  auto limitTo = [&](int workgroups, StringRef limit) {
    if (workgroups < occupancy.workgroupsPerUnit)
      occupancy = {workgroups, 0, limit};
  };

  int registers =
      alignTo(std::max(footprint.registers, 1), chip.registerGranule);
  limitTo(footprint.registers > chip.getMaxRegistersPerWave()
              ? 0
              : workgroupsAt(chip.registersPerSimd / registers),
          "registers");
  if (footprint.ldsBytes > 0)
    limitTo(footprint.ldsBytes > chip.ldsBytesPerWorkgroup
                ? 0
                : chip.ldsBytesPerUnit /
                      alignTo(footprint.ldsBytes, chip.ldsGranule),
            "LDS");
  occupancy.wavesPerSimd =
      divideCeil(occupancy.workgroupsPerUnit * waves, Chip::simdsPerUnit);
  return occupancy;
}
