//===- KernelCost.cpp - The time of a kernel's work -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "rocq/Planning/KernelCost.h"

#include "rocq/Planning/CostModel.h"

#include <cmath>

using namespace rocq;

/// Of device memory under load, and of L2.
static constexpr double missMicroseconds = 0.5, hitMicroseconds = 0.12;
/// The largest buffer that stays in L2 beside the others.
static constexpr double l2Bytes = 2 << 20;
/// The share of the published bandwidth that a stream reaches.
static constexpr double bandwidthShare = 0.75;
/// A unit's L1 holds the lines in flight, and takes in one in so many cycles.
static constexpr double linesInFlight = 256, cyclesPerLine = 2;

double rocq::estimateLaunch(const Target &target, const LaunchWork &work) {
  const Chip &chip = target.chip;
  const Device &device = target.device;
  double cycle = 1e-3 / device.gigahertz;
  // A SIMD of CDNA serves 16 lanes a cycle, and one of RDNA a whole wave. There
  // a wave that is alone waits for its own results instead.
  double slot = cycle * (chip.has(Feature::Mfma) ? 4 : 1), loneSlot = cycle * 4;
  auto getLifetime = [&](const WaveWork &wave) {
    return (wave.vectorSlots + wave.scalarSlots) * loneSlot +
           wave.latencies * missMicroseconds;
  };

  // The launch lasts as long as its fullest compute unit.
  const WaveWork &wave = work.typical;
  double waves =
      std::ceil(1.0 * work.workgroups / device.computeUnits) * work.waves;
  double wavesPerSimd = std::ceil(waves / Chip::simdsPerUnit);
  // The caches serve whatever is asked for twice, but only L2 is quick.
  double memoryBytes = 0, movedBytes = 0, missedBytes = 0;
  for (const BufferTraffic &buffer : work.buffers) {
    double once = std::min(buffer.bytes, buffer.movedBytes);
    memoryBytes += once;
    movedBytes += buffer.movedBytes;
    missedBytes += buffer.bytes <= l2Bytes ? once : buffer.movedBytes;
  }
  double lineLatency = std::lerp(hitMicroseconds, missMicroseconds,
                                 movedBytes ? missedBytes / movedBytes : 0);

  double issue =
      wavesPerSimd * std::max(wave.vectorSlots, wave.scalarSlots) * slot;
  double cache =
      waves * std::max({wave.touchedLines * cycle,
                        wave.movedLines * cyclesPerLine * cycle,
                        wave.movedLines * lineLatency / linesInFlight});
  double memory =
      memoryBytes / (bandwidthShare * device.terabytesPerSecond * 1e6);
  double rounds = std::ceil(wavesPerSimd / chip.maxWavesPerSimd);
  // The fitted cost of a launch includes one wait for memory.
  double latency = rounds * getLifetime(wave) - missMicroseconds;
  // A workgroup with extra duties may start last, and then ends alone.
  double tail = std::max(getLifetime(work.first) - getLifetime(wave), 0.0);
  return leastKernelMicroseconds +
         std::max({issue, cache, memory, latency, 0.0}) + tail;
}
