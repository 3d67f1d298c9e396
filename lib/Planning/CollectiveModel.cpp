//===- CollectiveModel.cpp - The fastest way to run a collective ----------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "rocq/Planning/Collective.h"

#include "llvm/ADT/STLExtras.h"

using namespace llvm;
using namespace rocq;

// A least-squares fit to the f16 and int4 latencies that QuickReduce publishes
// for the MI300X. Those all take two shots, so how the fixed time divides
// between the launch and the exchanges is an assumption.
constexpr double launchMicroseconds = 2.0;
constexpr double exchangeMicroseconds = 1.5;
constexpr double exchangeMicrosecondsPerRank = 0.62;
constexpr double codecMicroseconds = 11.8;
constexpr double linkEfficiency = 0.827;
/// Of one compute unit, to encode or decode one value.
constexpr double cyclesPerPass = 0.89;

/// The bytes that a rank can send to each other rank in a microsecond.
static double getLinkRate(const Target &target, int ranks) {
  const Links &links = target.chip.links;
  double peak = links.gigabytesPerSecond / (links.areShared ? ranks - 1 : 1);
  return peak * 1e3 * linkEfficiency;
}

static CollectiveVariant model(const Target &target,
                               const Collective &collective,
                               const WireCodec &codec, int shots) {
  double ranks = collective.ranks;
  // For each value of the operand: the values on one link, and those that are
  // encoded or decoded.
  double share = 1, passes = 0;
  if (collective.kind == CollectiveKind::AllGather) {
    passes = 1 + ranks;
  } else if (collective.kind == CollectiveKind::ReduceScatter) {
    share = 1 / ranks;
    passes = 2;
  } else if (shots == 1) {
    passes = 3 + ranks;
  } else {
    share = 2 / ranks;
    passes = 3 + 1 / ranks;
  }
  double linkBytes = share * codec.getBlockBytes() / WireCodec::blockValues;
  double cycleRate = target.device.computeUnits * target.device.gigahertz * 1e3;
  return {&codec, shots,
          launchMicroseconds + (codec.isLossy() ? codecMicroseconds : 0) +
              shots *
                  (exchangeMicroseconds + exchangeMicrosecondsPerRank * ranks),
          linkBytes / getLinkRate(target, collective.ranks) +
              passes * cyclesPerPass / cycleRate};
}

/// The narrowest codec within the bound, and of equals the most exact.
static const WireCodec &findNarrowest(const Collective &collective) {
  auto rank = [&](const WireCodec &codec) {
    return std::tuple(collective.getErrorBound(codec) > collective.maxError,
                      codec.getBlockBytes(), codec.roundingError);
  };
  return *min_element(getWireCodecs(),
                      [&](const WireCodec &a, const WireCodec &b) {
                        return rank(a) < rank(b);
                      });
}

SmallVector<CollectiveVariant>
rocq::planCollective(const Target &target, const Collective &collective) {
  SmallVector<const WireCodec *> codecs = {collective.codec};
  if (!collective.codec)
    codecs = {&getWireCodecs().front(), &findNarrowest(collective)};
  SmallVector<CollectiveVariant> candidates;
  int mostShots = collective.kind == CollectiveKind::AllReduce ? 2 : 1;
  for (const WireCodec *codec : codecs)
    for (int shots = 1; shots <= mostShots; ++shots)
      if (collective.shots == 0 || collective.shots == shots)
        candidates.push_back(model(target, collective, *codec, shots));

  // Each time is a line, and the first is the lowest at size 0. Follows the
  // lowest, from one crossing to the next.
  SmallVector<CollectiveVariant> fastest = {candidates.front()};
  while (true) {
    CollectiveVariant &last = fastest.back();
    std::optional<CollectiveVariant> next;
    for (CollectiveVariant other : candidates) {
      double gain = last.microsecondsPerValue - other.microsecondsPerValue;
      if (gain <= 0)
        continue;
      double crossing =
          (other.fixedMicroseconds - last.fixedMicroseconds) / gain;
      other.minValues = std::max(last.minValues, int64_t(crossing)) + 1;
      if (!next || other.minValues < next->minValues)
        next = other;
    }
    if (!next)
      return fastest;
    last.maxValues = next->minValues - 1;
    fastest.push_back(*next);
  }
}
