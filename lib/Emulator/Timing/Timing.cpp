//===- Timing.cpp - From one unit's cycles to a launch's time -------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Emulator/Timing/ComputeUnit.h"

#include <numeric>

using namespace llvm;

namespace rocq::emulator {

/// The clock at which a launch stays within the power limit. Power goes with
/// the share of all matrix cores that is busy, and with the cube of the clock,
/// since the voltage follows it.
static double clockUnderLoad(const Recording &recording,
                             const Calibration &calibration, double cycles) {
  const Device &device = recording.device;
  double use = recording.matrixCycles / (simdsPerUnit * device.units * cycles);
  return use ? std::min(device.gigahertz,
                        calibration.loadedGigahertz / std::cbrt(use))
             : device.gigahertz;
}

/// Spreads the launch's cycles over the instructions as the waves spent theirs.
static void attribute(const Replay &replayed, const Program &program,
                      Timing &timing) {
  double waveCycles = 0;
  for (const Replay::Instruction &sums : replayed.instructions)
    waveCycles += std::reduce(sums.cycles.begin(), sums.cycles.end());
  double scale = waveCycles ? replayed.cycles / waveCycles : 0;
  for (unsigned stall = 0; stall < stallCount; ++stall)
    timing.stalls[nameOf(Stall(stall)).str()] = 0;
  for (auto [instruction, sums] :
       zip(program.instructions, replayed.instructions)) {
    InstructionTiming &line = timing.instructions.emplace_back(
        instruction.address, instruction.text, scale * sums.executions,
        scale * std::reduce(sums.cycles.begin(), sums.cycles.end()),
        scale * sums.conflictCycles);
    timing.issueCycles += scale * sums.cycles.back();
    for (unsigned stall = 0; stall < stallCount; ++stall)
      if (double cycles = scale * sums.cycles[stall]) {
        std::string name = nameOf(Stall(stall)).str();
        timing.stalls[name] += line.stalls[name] = cycles;
      }
  }
}

static Timing simulate(const std::shared_ptr<const Recording> &recording,
                       const Calibration &calibration) {
  const Device &device = recording->device;
  Placement placement = place(*recording);
  double launchCycles =
      std::round(calibration.launchMicroseconds * 1000 * device.gigahertz);

  // Memory keeps its own time, so at a lower clock it takes fewer cycles.
  double gigahertz = device.gigahertz;
  Replay replayed = replay(*recording, placement, calibration, gigahertz);
  constexpr unsigned maxSteps = 4;
  constexpr double sameClock = 0.002;
  double lastClock = 0, lastExcess = 0;
  for (unsigned step = 0; step < maxSteps; ++step) {
    double excess = gigahertz - clockUnderLoad(*recording, calibration,
                                               replayed.cycles + launchCycles);
    if (std::abs(excess) < sameClock * gigahertz)
      break;
    // The secant method. Fewer cycles are more use, so the slope is at most 1.
    double slope = step ? (excess - lastExcess) / (gigahertz - lastClock) : 1;
    lastExcess = excess;
    lastClock = std::exchange(
        gigahertz,
        std::clamp(gigahertz - excess / std::clamp(slope, 0.25, 1.0),
                   std::min(calibration.loadedGigahertz, device.gigahertz),
                   device.gigahertz));
    replayed = replay(*recording, placement, calibration, gigahertz);
  }

  Timing timing{recording->program.info.name, device.name.str(), calibration};
  timing.recording = recording;
  timing.cycles = std::llround(replayed.cycles + launchCycles);
  timing.gigahertz = gigahertz;
  double microseconds = replayed.cycles / gigahertz / 1000;
  timing.microseconds = calibration.launchMicroseconds + microseconds;
  timing.stalls["launch"] = launchCycles;
  attribute(replayed, recording->program, timing);

  for (const RegionFlows &region : recording->regions) {
    timing.memoryBytes +=
        region.read.memoryBytes() + region.written.memoryBytes();
    if (region.name.empty())
      continue;
    if (region.steers)
      timing.steeringRegions.insert(region.name);
    if (region.written.high)
      timing.writtenRegions.insert(region.name);
  }
  if (microseconds) {
    timing.matrixUse =
        std::min(replayed.matrixCycles / simdsPerUnit / replayed.cycles, 1.0);
    timing.bandwidthUse = std::min(timing.memoryBytes / microseconds / 1e6 /
                                       device.terabytesPerSecond,
                                   1.0);
  }
  timing.units = device.units;
  timing.peakBytesPerCycle =
      device.terabytesPerSecond * 1000 / device.gigahertz;
  timing.deviceUse = placement.deviceUse;
  timing.workgroups = recording->workgroups;
  timing.surveyedWorkgroups = recording->surveyed.size();
  timing.occupancy = placement.occupancy;
  timing.rounds = double(timing.workgroups) / device.units / timing.occupancy;
  return timing;
}

Expected<Timing> profile(const Launch &launch, const Memory &memory,
                         const Options &options) {
  TimingOptions timing = options.timing.value_or(TimingOptions{.only = true});
  Expected<Device> device =
      findDevice(timing.device, launch.module.codeObject().chip());
  if (!device)
    return device.takeError();
  bool surveysAll = !timing.only && options.workgroups.empty();
  auto recording = survey(launch, memory, *device, surveysAll, options);
  if (!recording)
    return recording.takeError();
  return simulate(*recording, device->calibration);
}

Timing recalibrate(const Timing &timing, const Calibration &calibration) {
  return simulate(timing.recording, calibration);
}

} // namespace rocq::emulator
